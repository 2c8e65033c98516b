"""A backoff model in memory, with the links between its orders that merging and pruning follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.ngram.closure import close_model
from loglin.lm.ngram.tables import Grams, Tables
from loglin.lm.vocabulary import BEGIN_WORD, USUAL_UNKNOWNS
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints

LEAST_MASS = 1e-7  # that a history leaves for backing off: below it, float32 probabilities cannot tell
LOG_ZERO = -99


@dataclass(frozen=True, eq=False)
class Level:
    """The n-grams of one order. Of an n-gram `v h w`, the prefix is `v h` and the suffix `h w`."""

    words: Ints  # [n, order], the last word first
    prefix: Ints  # its row in the level below; the unigrams have the empty history, row 0
    suffix: Ints
    probabilities: Floats
    backoffs: Floats  # of the n-gram as a history

    def __len__(self) -> int:
        return len(self.words)


def sums(rows: Ints, values: Floats | Doubles, size: int) -> Doubles:
    """The sum of the values of each row."""
    return np.bincount(rows, values, size).astype(np.float64, copy=False)


def linked(words: Sequence[Ints]) -> list[Level]:
    """Levels with no probabilities yet. Each n-gram's prefix and suffix must be there, the unigrams by id."""
    levels: list[Level] = []
    for grams in words:
        prefix = suffix = np.zeros(len(grams), np.int32)
        if levels:
            index = KeyIndex(gram_keys(levels[-1].words))
            prefix, suffix = (
                index.find(gram_keys(half)).astype(np.int32) for half in (grams[:, 1:], grams[:, :-1])
            )
        levels.append(Level(grams, prefix, suffix, *np.ones((2, len(grams)), np.float32)))
    return levels


@dataclass(frozen=True, eq=False)
class BackoffModel:
    words: list[str]
    levels: list[Level]
    unknown: str

    @classmethod
    def from_tables(cls, tables: Tables) -> Self:
        sections = [
            Grams(*map(np.concatenate, zip(*(part() for part in parts), strict=True)))
            for parts, count in zip(tables.parts, tables.counts, strict=True)
            if count
        ]
        levels = linked([section.words for section in sections])
        for level, section in zip(levels, sections, strict=True):
            np.power(np.float32(10), -np.abs(section.scores), out=level.probabilities)
            np.power(np.float32(10), section.backoffs, out=level.backoffs)
        unigrams = levels[0].probabilities
        unigrams[tables.words.index(BEGIN_WORD)] = 0  # lmplz writes log 1, though it is never predicted
        usual = [word for word in USUAL_UNKNOWNS if word in tables.words]
        unknown = tables.unknown or max(usual, key=lambda word: unigrams[tables.words.index(word)])
        return cls(tables.words, levels, unknown)

    def tables(self) -> Tables:
        def log(values: Floats) -> Floats:
            return np.log10(values, out=np.full_like(values, LOG_ZERO), where=values > 0)

        sections = [Grams(each.words, log(each.probabilities), log(each.backoffs)) for each in self.levels]
        return close_model(self.words, sections, None if self.unknown in USUAL_UNKNOWNS else self.unknown)

    def unused_mass(self, order: int) -> Doubles:
        """For each history of `order` words, what the order below gives the words that it does not list."""
        histories, grams = self.levels[order - 1 : order + 1]
        used = sums(grams.prefix, histories.probabilities[grams.suffix], len(histories))
        return np.maximum(1 - used, LEAST_MASS)

    def normalise(self) -> None:
        """Sets the backoff weights so that each history's probabilities sum to one."""
        self.levels[0].probabilities[:] /= self.levels[0].probabilities.sum(dtype=np.float64)
        for order, (histories, grams) in enumerate(zip(self.levels, self.levels[1:], strict=False), 1):
            left = np.maximum(1 - sums(grams.prefix, grams.probabilities, len(histories)), LEAST_MASS)
            histories.backoffs[:] = left / self.unused_mass(order)
        self.levels[-1].backoffs[:] = 1

    def only(self, kept: Sequence[Bools]) -> Self:
        """The model with these n-grams, which must include their prefixes and suffixes."""
        levels, rows = [], np.zeros(1, np.int32)
        for level, keep in zip(self.levels, kept, strict=True):
            if len(chosen := np.flatnonzero(keep)):
                words, prefix, suffix, *values = (array[chosen] for array in vars(level).values())
                levels.append(Level(words, rows[prefix], rows[suffix], *values))
                rows = np.cumsum(keep, dtype=np.int32) - 1
        return replace(self, levels=levels)
