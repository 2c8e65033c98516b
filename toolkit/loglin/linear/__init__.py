"""The log-linear classifier and its training, on any labelled frames. It knows nothing of speech."""
