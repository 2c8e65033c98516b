"""Dividing a vocabulary, sorted by frequency after </s>, into classes."""

from collections.abc import Iterable

import numpy as np

from loglin.kernels.simd import clustering
from loglin.lm.ngram.bigram import BigramCounts
from loglin.lm.rnnme.architecture import padded
from loglin.runtime.arrays import Floats, Ints, Longs

PASSES = 12
CONVERGED = 0.01  # the share of words that may still move when clustering stops
LARGEST_CLASS = 3  # times the mean size: a word costs as much as its class is large


def frequency_starts(counts: Longs, classes: int, square_root: bool = True) -> Ints:
    """Where each class starts, by rnnlm's rule of equal shares of the counts or of their square roots."""
    shares = counts / counts.sum()
    if square_root:
        shares = np.sqrt(shares) / np.cumsum(np.sqrt(shares))[-1]
    wanted = np.searchsorted(np.cumsum(shares), np.arange(1, classes) / classes, side="right") + 1
    steps = np.arange(1, classes)
    starts = np.maximum.accumulate(wanted - steps) + steps  # a word ends at most one class
    return np.concatenate([[0], np.minimum(starts, len(counts)), [len(counts)]]).astype(np.int32)


def by_frequency(counts: Longs, classes: int) -> Ints:
    """The class of each word. There are fewer classes than asked for if the rule would leave any empty."""
    while not (sizes := np.diff(frequency_starts(counts, classes))).all():
        classes -= 1
    return np.repeat(np.arange(classes, dtype=np.int32), sizes)


def by_clustering(text: Iterable[Ints], words: int, classes: int) -> Ints:
    """The class of each word, such that a bigram of classes fits the text well."""
    if classes < 3:
        return np.minimum(np.arange(words, dtype=np.int32), classes - 1)
    word_class = np.r_[0, 1 + np.arange(words - 1) % (classes - 1)].astype(np.int32)
    bigrams = BigramCounts.merge([BigramCounts.of(ids) for ids in text])
    first, second = bigrams.words()
    differ = first != second  # a word's repeats of itself say nothing of where it belongs
    first, second, counts = first[differ], second[differ], bigrams.counts[differ].astype(np.float32)
    pairs = np.zeros((classes, padded(classes)), np.float32)
    np.add.at(pairs, (word_class[first], word_class[second]), counts)
    reverse = np.zeros_like(pairs)
    reverse[:, :classes] = pairs[:, :classes].T
    following = _side(first, second, counts, words, reverse)
    preceding = _side(second, first, counts, words, pairs)
    totals = pairs.sum(axis=0) + reverse.sum(axis=0)
    sizes = np.bincount(word_class).astype(np.int32)
    largest = LARGEST_CLASS * words // classes
    for _ in range(PASSES):
        moved = clustering.exchange(following, preceding, totals, word_class, sizes, largest)
        if moved <= CONVERGED * words:
            break
    return word_class


def _side(own: Ints, neighbours: Ints, counts: Floats, words: int, pairs: Floats) -> clustering.Side:
    order = np.argsort(own, kind="stable")
    start = np.r_[0, np.cumsum(np.bincount(own, minlength=words))]
    return clustering.Side(start, neighbours[order], counts[order], pairs)
