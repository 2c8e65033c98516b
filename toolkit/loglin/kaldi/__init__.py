"""Kaldi's files, read and written with no Kaldi installed."""
