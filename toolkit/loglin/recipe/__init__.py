"""The whole job as numbered stages, each a list of `loglin` commands."""
