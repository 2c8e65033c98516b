"""Reading text, safe outputs, locks, the stored container, checkpoints and arrays on disk."""
