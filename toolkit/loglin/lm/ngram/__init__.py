"""N-gram models: estimation, ARPA files, KenLM's binary format, and scoring through KenLM."""
