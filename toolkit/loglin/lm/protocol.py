"""What every language model offers. Perplexity, rescoring, tuning and sampling are written over this."""

from collections.abc import Sequence
from typing import Protocol

from loglin.arrays import Floats, Ints

END = -1  # the word index of </s>


class Scorer(Protocol):
    """One thread's view of a model. A state is a handle to a history; a word indexes the caller's list."""

    def start(self) -> int:
        """The state at the start of a sentence."""

    def score(self, states: Ints, words: Ints) -> Floats:
        """The natural logarithm of P(word | state), for each pair."""

    def advance(self, states: Ints, words: Ints) -> Ints:
        """The state after each word."""

    def clear(self) -> None:
        """Frees all states, whose handles are then invalid."""


class LanguageModel(Protocol):
    """Immutable, and shared by threads."""

    @property
    def order(self) -> int | None:
        """The n of an n-gram; None where the history is unbounded."""

    def __contains__(self, word: str) -> bool: ...

    def scorer(self, words: Sequence[str]) -> Scorer:
        """A scorer for these words. Those that the model lacks stand for its unknown word."""
