"""A scorer whose memory stays small however long the sentence is."""

import numpy as np

from loglin.lm.protocol import Scorer
from loglin.runtime.arrays import Floats, Ints

REPLAYED_WORDS = 1000  # cut there, the default LSTM's log probabilities move by under 0.0001
ABSENT = -1
_HISTORY = np.dtype([("parent", "i4"), ("word", "i4"), ("length", "i4"), ("handle", "i4")])


class BoundedScorer:
    """Frees a scorer's states after every `capacity` scores, and keeps only 16 bytes of each history.

    The histories that are still in use are then read again, from REPLAYED_WORDS words back.
    """

    def __init__(self, scorer: Scorer, capacity: int) -> None:
        self._scorer, self._capacity = scorer, capacity
        self.clear()

    def clear(self) -> None:
        self._histories, self._size = np.zeros(1, _HISTORY), 1
        self._evict(first_length=0)

    def start(self) -> int:
        return 0

    def score(self, states: Ints, words: Ints) -> Floats:
        if self._scored + len(words) > self._capacity:
            self._evict(max(int(self._histories["length"][states].min()) - REPLAYED_WORDS, 0))
        self._scored += len(words)
        return self._scorer.score(self._handles(states), words)

    def advance(self, states: Ints, words: Ints) -> Ints:
        first, self._size = self._size, self._size + len(words)
        if self._size > len(self._histories):
            self._histories = np.resize(self._histories, 2 * self._size)
        new = self._histories[first : self._size]
        new["parent"], new["word"], new["length"] = states, words, self._histories["length"][states] + 1
        new["handle"] = self._scorer.advance(self._handles(states), words)
        return np.arange(first, self._size, dtype=np.int32)

    def _evict(self, first_length: int) -> None:
        """The histories of `first_length` words take the place of the sentence's start."""
        self._scorer.clear()
        self._scored = 0
        used = self._histories[: self._size]
        used["handle"] = np.where(np.isin(used["length"], (0, first_length)), self._scorer.start(), ABSENT)

    def _handles(self, states: Ints) -> Ints:
        parent, word, handle = (self._histories[name] for name in ("parent", "word", "handle"))
        generations, absent = [], states
        while len(absent := absent[handle[absent] == ABSENT]):
            generations.append(np.unique(absent))
            absent = parent[generations[-1]]
        for generation in reversed(generations):
            if len(due := generation[handle[generation] == ABSENT]):
                handle[due] = self._scorer.advance(handle[parent[due]], word[due])
        handles: Ints = handle[states]
        return handles
