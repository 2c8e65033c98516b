"""The first pass of estimation: sorting a text's n-grams into shards on disk, and finding the discounts.

An n-gram has the same last word but one as its suffixes, as the n-grams that extend it to the left, and
as all others with its context. So a shard by that word holds all that its probabilities depend on, except
the discounts and the unigrams, which this pass gathers.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from loglin.io.files import PathLike
from loglin.io.scratch import ShardedArray
from loglin.kernels.kneser_ney import count_grams
from loglin.kernels.ngram_rows import gather, shared_words, sort_rows, windows
from loglin.lm.ngram.discounts import MANY, count_counts
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.resources import plan_shards
from loglin.lm.vocabulary import BEGIN_WORD, KENLM_UNKNOWNS, Vocabulary
from loglin.runtime.arrays import Ints, Longs
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

UNKNOWN, BEGIN, END = range(3)  # lmplz's word ids


class _ShardCounts(NamedTuple):
    """What a shard adds to the figures of the whole text."""

    counts_of_counts: Longs  # for each order
    kept: Longs  # for each order, how many n-grams are not pruned
    followers: Ints  # the last word of each bigram
    last_window: tuple[int, ...]
    last_counts: list[tuple[int, int, int]]  # that window's suffixes: order, count, adjusted count


class NgramCounts:
    """Counts a text, given as blocks of ids with a vocabulary that has the text's counts.

    A window is the `order` tokens that end at one token, the last first. `windows` has each shard's, sorted,
    with one more column: a window's rank when they are sorted by context alone. In that second order,
    `context_overlap` has how many words a context shares with the one before it.
    """

    def __init__(
        self,
        blocks: Iterable[Ints],
        vocabulary: Vocabulary,
        options: NgramOptions,
        directory: PathLike | None = None,
        words_in_memory: int = 0,
    ) -> None:
        self.order, self.thresholds, self.directory = options.order, options.thresholds(), directory
        self.words, new_ids = _number_as_lmplz(vocabulary)
        self.unknown_id = int(new_ids[vocabulary.unknown_id])
        counts = np.bincount(new_ids, vocabulary.counts, len(self.words)).astype(np.int64)
        counts[BEGIN] = counts[END]  # as a context
        self.shard_bounds, self.threads = plan_shards(counts, max(words_in_memory, len(counts)), options)
        self.shards = range(len(self.shard_bounds) - 1)
        counts[BEGIN] = 0
        self.unigrams = self.adjusted_unigrams = counts.astype(np.int32)
        self.counts_of_counts = np.zeros((self.order, MANY + 1), np.int64)  # of the adjusted counts
        self.ngrams = np.zeros(self.order, np.int64)  # of each order above the first, after pruning
        self.windows = ShardedArray(directory, self.order + 1)
        self.context_overlap = ShardedArray(directory, 1)
        if self.order > 1:
            self._count(self._distribute(new_ids.take(block) for block in blocks))
        self.counts_of_counts[0] += count_counts(self.adjusted_unigrams)

    def map_shards[Result](self, work: Callable[[int], Result], description: str) -> Iterator[Result]:
        results = ordered_map(work, self.shards, self.threads)
        return iter(progress(results, total=len(self.shards), desc=description, unit="shards"))

    def _distribute(self, blocks: Iterable[Ints]) -> ShardedArray:
        """Puts the window that ends at each token in the shard of the word before that token."""
        unsorted = ShardedArray(self.directory, self.order)
        shard_of_word = np.repeat(np.array(self.shards, np.int32), np.diff(self.shard_bounds))
        history = np.full(self.order - 1, BEGIN, np.int32)
        for number, tokens in enumerate(blocks):
            rows = windows(tokens, history)
            unsorted.scatter(number, *sort_rows(rows, shard_of_word.take(rows[:, 1]), len(self.shards)))
        return unsorted

    def _count(self, unsorted: ShardedArray) -> None:
        self.adjusted_unigrams = np.zeros(len(self.words), np.int32)
        last_window: tuple[int, ...] = ()
        for shard in self.map_shards(partial(self._count_shard, unsorted), "counting"):
            self.counts_of_counts += shard.counts_of_counts
            self.ngrams += shard.kept
            np.add.at(self.adjusted_unigrams, shard.followers, np.int32(1))
            if shard.last_window > last_window:
                last_window, last_counts = shard.last_window, shard.last_counts
        # lmplz tallies the last n-gram of each order by its plain count. Doing so too moves a discount by
        # about one part in the number of n-grams, and makes the two models the same.
        word = last_window[0]
        unigram = 1, int(self.unigrams[word]), int(self.adjusted_unigrams[word])
        for order, count, adjusted in [unigram, *last_counts]:
            self.counts_of_counts[order - 1, min(adjusted, MANY)] -= 1
            self.counts_of_counts[order - 1, min(count, MANY)] += 1

    def _sort_shard(self, unsorted: ShardedArray, shard: int) -> Ints:
        """A radix sort, a word at a time. Before the last word's turn, the rows are in order of context."""
        rows = unsorted.read(shard)
        for column in reversed(range(1, self.order)):
            rows, _ = sort_rows(rows, rows[:, column], len(self.words))
        self.context_overlap.write(shard, shared_words(rows[:, 1:]).astype(np.int32))
        ranks = np.arange(len(rows), dtype=np.int32)
        rows = gather(rows, ranks, ranks)
        rows, _ = sort_rows(rows, rows[:, 0], len(self.words))
        self.windows.write(shard, rows)
        return rows[:, :-1]

    def _count_shard(self, unsorted: ShardedArray, shard: int) -> _ShardCounts:
        rows = self._sort_shard(unsorted, shard)
        overlap = shared_words(rows)
        counts_of_counts, kept = np.zeros_like(self.counts_of_counts), np.zeros_like(self.ngrams)
        last_counts = []
        for order in range(2, self.order + 1):
            first_rows, counts, adjusted, suffixes = count_grams(rows, overlap, order)
            counts_of_counts[order - 1] = count_counts(adjusted)
            kept[order - 1] = np.count_nonzero(counts > self.thresholds[order - 1])
            if order == 2:
                followers = suffixes.copy()
            if len(first_rows) and first_rows[-1] + counts[-1] == len(rows):
                last_counts.append((order, counts[-1], adjusted[-1]))
        return _ShardCounts(counts_of_counts, kept, followers, tuple(rows[-1:].ravel().tolist()), last_counts)


def _number_as_lmplz(vocabulary: Vocabulary) -> tuple[list[str], Ints]:
    """The words after <unk> and <s>, and each old id's new one. To KenLM, <UNK> is <unk> too."""
    spellings = [vocabulary.ids[word] for word in KENLM_UNKNOWNS if word in vocabulary]
    is_ordinary = np.ones(len(vocabulary), bool)
    is_ordinary[spellings] = False
    ids = np.where(is_ordinary, np.cumsum(is_ordinary) + BEGIN, UNKNOWN).astype(np.int32)
    commonest = max(spellings, key=lambda word: vocabulary.counts[word], default=None)
    unknown = KENLM_UNKNOWNS[0] if commonest is None else vocabulary.words[commonest]
    return [unknown, BEGIN_WORD, *(word for word in vocabulary.words if word not in KENLM_UNKNOWNS)], ids
