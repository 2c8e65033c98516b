"""Language models: n-grams, the RNNME and their mixtures."""
