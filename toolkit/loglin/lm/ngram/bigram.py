"""The perplexity of a Kneser-Ney bigram straight from counts, for when hundreds are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglin.lm.ngram.discounts import count_counts, estimate_discounts
from loglin.runtime.arrays import Ints, Longs


class BigramCounts(NamedTuple):
    keys: Longs  # sorted: the first word in the upper half, the second in the lower
    counts: Ints

    @staticmethod
    def of(ids: Ints, first_words: range | None = None) -> BigramCounts:
        """Counts whole sentences. As a first word, </s> stands for <s>."""
        first = np.roll(ids, 1)
        if first_words is not None:
            wanted = (first >= first_words.start) & (first < first_words.stop)
            first, ids = first[wanted], ids[wanted]
        keys, counts = np.unique(first.astype(np.int64) << 32 | ids, return_counts=True)
        return BigramCounts(keys, counts.astype(np.int32))

    @staticmethod
    def merge(parts: Sequence[BigramCounts]) -> BigramCounts:
        keys, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(keys, kind="stable")  # which merges sorted runs
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return BigramCounts(keys[starts], np.add.reduceat(counts[order], starts, dtype=np.int32))

    def words(self) -> tuple[Ints, Ints]:
        return (self.keys >> 32).astype(np.int32), self.keys.astype(np.int32)


@dataclass
class BigramStatistics:
    """All that a bigram's perplexity on a test text depends on. It adds up over ranges of first words."""

    predecessors: Longs  # how many distinct words come before each word
    counts_of_counts: Longs  # how many bigrams have each count
    counts: Longs  # of each test bigram
    totals: Longs  # the count of each test bigram's first word
    followers: Longs  # [test bigram, k]: the words that follow its first word 0, 1, 2, and 3 or more times

    @staticmethod
    def of(train: BigramCounts, test: BigramCounts, vocabulary_size: int) -> BigramStatistics:
        first, second = train.words()
        contexts, _ = test.words()
        places = np.searchsorted(train.keys, test.keys)
        found = np.r_[train.keys, -1][places] == test.keys
        kinds = 4 * first.astype(np.int64) + np.minimum(train.counts, 3)
        return BigramStatistics(
            np.bincount(second, minlength=vocabulary_size),
            count_counts(train.counts),
            np.r_[train.counts, 0][places] * found,
            np.bincount(first, train.counts, vocabulary_size)[contexts].astype(np.int64),
            np.bincount(kinds, minlength=4 * vocabulary_size).reshape(-1, 4)[contexts],
        )

    def __add__(self, other: BigramStatistics) -> BigramStatistics:
        return BigramStatistics(*map(np.add, vars(self).values(), vars(other).values(), strict=True))

    def perplexity(self, test: BigramCounts) -> float:
        adjusted = np.minimum(self.predecessors, 3)
        taken = estimate_discounts(count_counts(self.predecessors)).astype(np.float64)[adjusted]
        unigrams = (self.predecessors - taken + taken.mean()) / self.predecessors.sum()
        lower, discounts = (
            unigrams[test.words()[1]],
            estimate_discounts(self.counts_of_counts).astype(np.float64),
        )
        shares = self.counts - discounts[np.minimum(self.counts, 3)] + self.followers @ discounts * lower
        probabilities = np.divide(shares, self.totals, out=lower, where=self.totals > 0)
        return float(np.exp(-np.average(np.log(probabilities), weights=test.counts)))
