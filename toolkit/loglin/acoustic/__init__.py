"""The log-linear acoustic model and its training."""
