"""Search over decoding graphs."""
