"""The perplexity of a Kneser-Ney bigram straight from counts, for when hundreds are compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loglin.arrays import Floats, Ints, Longs
from loglin.kernels.kneser_ney import interpolate
from loglin.lm.ngram.discounts import FALLBACK, count_counts, estimate_discounts


class BigramCounts(NamedTuple):
    keys: Longs  # sorted: the first word in the upper half, the second in the lower
    counts: Ints

    @staticmethod
    def of(ids: Ints) -> "BigramCounts":
        """Counts whole sentences. As a first word, </s> stands for <s>."""
        keys, counts = np.unique(np.roll(ids, 1).astype(np.int64) << 32 | ids, return_counts=True)
        return BigramCounts(keys, counts.astype(np.int32))

    @staticmethod
    def merge(parts: Sequence["BigramCounts"]) -> "BigramCounts":
        if not parts:
            return BigramCounts(np.empty(0, np.int64), np.empty(0, np.int32))
        keys, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(keys, kind="stable")  # which merges sorted runs
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return BigramCounts(keys[starts], np.add.reduceat(counts[order], starts, dtype=np.int32))

    def words(self) -> tuple[Ints, Ints]:
        return (self.keys >> 32).astype(np.int32), self.keys.astype(np.int32)


def bigram_perplexity(train: BigramCounts, test: BigramCounts, vocabulary_size: int) -> float:
    first, second = train.words()
    unigrams = np.full(vocabulary_size, 1 / vocabulary_size, np.float32)
    adjusted = np.bincount(second, minlength=vocabulary_size).astype(np.int32)
    _smooth(adjusted, np.zeros(vocabulary_size, np.int32), 1, unigrams)
    bigrams = unigrams.take(second)
    backoffs = np.nan_to_num(_smooth(train.counts, first, vocabulary_size, bigrams), nan=1)  # unseen contexts

    first, second = test.words()
    places = np.searchsorted(train.keys, test.keys).clip(max=len(train.keys) - 1)
    probabilities = np.where(
        train.keys[places] == test.keys, bigrams[places], backoffs[first] * unigrams[second]
    )
    return float(np.exp(-np.average(np.log(probabilities, dtype=np.float64), weights=test.counts)))


def _smooth(counts: Ints, contexts: Ints, context_count: int, probabilities: Floats) -> Floats:
    discounts = estimate_discounts(count_counts(counts))
    kept = np.ones(len(counts), bool)
    return interpolate(
        counts, kept, contexts, context_count, probabilities, FALLBACK if discounts is None else discounts
    )
