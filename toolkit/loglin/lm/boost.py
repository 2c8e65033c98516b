"""Favouring listed words and phrases, as a model whose scores are bonuses."""

import logging
import re
from collections.abc import Container, Mapping, Sequence

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_lines, split
from loglin.lm.protocol import LanguageModel, Scorer
from loglin.runtime.arrays import Floats, Ints

log = logging.getLogger(__name__)

MAX_WEIGHT = 100
MAX_WORDS = 100  # of a phrase: building the automaton takes the cube of that
_WEIGHT = re.compile(r":[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)")

Phrase = tuple[str, ...]


class PhraseBoost(LanguageModel):
    """Each occurrence of a phrase scores its weight for each of its words. Nothing else scores.

    A phrase is paid for as it goes, so that a pruned search keeps it, and what is paid for one that stays
    unfinished is taken back.
    """

    unknown, merge_order = "", 2

    def __init__(self, weights: Mapping[Phrase, float]) -> None:
        self.weights, self.order = weights, max(map(len, weights))

    @classmethod
    def read(cls, path: PathLike, weight: float, vocabulary: Container[str]) -> PhraseBoost:
        """One phrase per line, perhaps with a weight of its own, as in `NEW YORK :2.5`."""
        weights, strangers = {}, []
        for number, line in read_lines(path):
            words = split(line)
            own = float(words.pop()[1:]) if _WEIGHT.fullmatch(words[-1]) else weight
            if not words or abs(own) > MAX_WEIGHT:
                cause = f"expected a phrase, and optionally a weight from :-{MAX_WEIGHT} to :{MAX_WEIGHT}"
                raise InputError(path, cause, f"line {number}")
            if len(words) > MAX_WORDS:
                cause = f"has {len(words):,} words, and a phrase may have {MAX_WORDS}; give each its own line"
                raise InputError(path, cause, f"line {number}")
            if lacking := [word for word in words if word not in vocabulary]:
                strangers.append(lacking[0])
            else:
                weights[tuple(words)] = own
        examples = ", ".join(strangers[:3])
        if not weights:
            cause = (
                f"each phrase has a word, such as {examples}, that no lattice can hold; is the case the same?"
            )
            raise InputError(path, cause if strangers else "has no phrases")
        if strangers:
            cause = "have a word that no lattice can hold, such as %s; it needs a new graph"
            log.warning(f"%d phrases of %s {cause}", len(strangers), path, examples)
        return cls(weights)

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(word for phrase in self.weights for word in phrase))

    def __contains__(self, word: str) -> bool:
        return True

    def scorer(self, words: Sequence[str]) -> Scorer:
        return _Automaton(self.weights, words)


class _Automaton:
    """Aho and Corasick's. A state is the longest end of the history that starts a longer phrase.

    Nearly every hypothesis is in state 0, the empty one, whose arcs are a table by word. Another state lists
    only the arcs that continue a phrase, and takes the rest from that table.
    """

    def __init__(self, weights: Mapping[Phrase, float], words: Sequence[str]) -> None:
        credits: dict[Phrase, float] = {(): 0}  # what has been paid in each state
        following: dict[Phrase, set[str]] = {}
        for phrase, weight in weights.items():
            for length, word in enumerate(phrase):
                credits[phrase[:length]] = max(credits.get(phrase[:length], 0), length * weight)
                following.setdefault(phrase[:length], set()).add(word)
        numbers = {state: number for number, state in enumerate(credits)}

        def arc(history: Phrase) -> tuple[int, float]:
            """Its target, and the bonuses that are due there, with its credit."""
            ends = [history[start:] for start in range(len(history) + 1)]
            target = next(end for end in ends if end in numbers)
            return numbers[target], credits[target] + sum(len(end) * weights.get(end, 0) for end in ends)

        # Words are numbered from 1 among those of the phrases. Any other is 0, as is END.
        own = {word: number for number, word in enumerate(set().union(*following.values()), 1)}
        self._own_ids = np.array([*(own.get(word, 0) for word in words), 0], np.int32)
        self._width = len(own) + 1
        arcs = {0: (0, 0.0)} | {number: arc((word,)) for word, number in own.items()}
        for state, number in numbers.items():
            for word in set().union(*(following.get(state[start:], ()) for start in range(len(state)))):
                arcs[number * self._width + own[word]] = arc((*state, word))
        self._keys = np.array(sorted(arcs))
        targets, gains = zip(*map(arcs.__getitem__, self._keys.tolist()), strict=True)
        self._targets, self._gains = np.array(targets, np.int32), np.array(gains, np.float32)
        self._credits = np.array(list(credits.values()), np.float32)

    def start(self) -> int:
        return 0

    def _arcs(self, states: Ints, words: Ints) -> Ints:
        arcs: Ints = self._own_ids.take(words)
        if len(inner := np.flatnonzero(states)):
            keys = states[inner].astype(np.int64) * self._width + arcs[inner]
            places = np.searchsorted(self._keys, keys, "right") - 1
            listed = self._keys[places] == keys
            arcs[inner[listed]] = places[listed]
        return arcs

    def score(self, states: Ints, words: Ints) -> Floats:
        return self._gains.take(self._arcs(states, words)) - self._credits.take(states)

    def advance(self, states: Ints, words: Ints) -> Ints:
        return self._targets.take(self._arcs(states, words))

    def clear(self) -> None:
        pass
