"""Class-based neural language models with hashed n-gram features."""

from loglin.lm.rnnme.model import Rnnme

__all__ = ["Rnnme"]
