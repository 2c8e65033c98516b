"""Optimisers. They know an objective, and nothing of speech."""
