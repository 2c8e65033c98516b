"""Log-linear acoustic models, RNNME language models and lattice rescoring for Kaldi systems."""

__version__ = "0.1.0"
