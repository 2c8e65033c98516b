"""Building decoding graphs: the grammar, the lexicon, phones in context and their HMMs."""
