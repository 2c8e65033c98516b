"""Estimating interpolated modified Kneser-Ney models, in shards that wait on disk.

An n-gram has the same last word but one as its suffixes, as the n-grams that extend it to the left, and
as all others with its context. So a shard by that word holds all that its probabilities depend on, except
the discounts and the unigrams, which a first pass gathers. Only the backoff weight of an n-gram is found
elsewhere, in the shard of its last word, where the two are joined as the model is written.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from loglin.io.files import PathLike
from loglin.kernels.kneser_ney import count_grams, interpolate, log10
from loglin.kernels.ngram_rows import gather, join_backoffs, shared_words, sort_rows, windows
from loglin.lm.ngram.discounts import FALLBACK, MANY, count_counts, estimate_discounts
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.shards import plan_shards
from loglin.lm.ngram.tables import NOT_A_CONTEXT, Grams, Tables, flag_scores
from loglin.lm.scratch import Shelves
from loglin.lm.vocabulary import BEGIN_WORD, KENLM_UNKNOWNS, USUAL_UNKNOWNS, Vocabulary
from loglin.runtime.arrays import Bools, Floats, Ints, Longs
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

log = logging.getLogger(__name__)
Result = TypeVar("Result")

UNKNOWN, BEGIN, END = range(3)  # lmplz's word ids


class _Tally(NamedTuple):
    """What a shard adds to the figures of the whole text."""

    having: Longs  # for each order, how many n-grams have each adjusted count
    kept: Longs  # for each order, how many n-grams are not pruned
    followers: Ints  # the last word of each bigram
    last_window: tuple[int, ...]
    last_counts: list[tuple[int, int, int]]  # that window's suffixes: order, count, adjusted count


class Estimator:
    """Counts a text, given as blocks of ids with a vocabulary that has the text's counts."""

    def __init__(
        self,
        blocks: Iterable[Ints],
        vocabulary: Vocabulary,
        options: NgramOptions,
        directory: PathLike | None = None,
        words_held: int = 0,
    ) -> None:
        self._order, self._thresholds, self._directory = options.order, options.thresholds(), directory
        self._words, ids = _number_as_lmplz(vocabulary)
        self._unknown = int(ids[vocabulary.unknown_id])
        counts = np.zeros(len(self._words), np.int64)
        np.add.at(counts, ids, vocabulary.counts)
        counts[BEGIN] = counts[END]
        held = max(words_held, len(counts))
        self._shards = plan_shards(counts, held, self._order, options.memory_bytes(), options.threads)
        self.threads = self._shards.threads
        counts[BEGIN] = 0
        self._counts = counts.astype(np.int32)
        self._adjusted = self._counts
        having = np.array([count_counts(self._counts)])
        self.ngrams = np.zeros(self._order, np.int64)  # of each order above the first, after pruning
        if self._order > 1:
            having = self._count(self._distribute(ids.take(block) for block in blocks))
        estimates = [estimate_discounts(row) for row in having]
        self.fallback_orders = [order for order, found in enumerate(estimates, 1) if found is None]
        self.discounts = [FALLBACK if found is None else found for found in estimates]

    def _each_shard(self, work: Callable[[int], Result], doing: str) -> Iterator[Result]:
        results = ordered_map(work, range(len(self._shards)), self.threads)
        return iter(progress(results, total=len(self._shards), desc=doing, unit="shards"))

    def _distribute(self, blocks: Iterable[Ints]) -> Shelves:
        """Puts the window that ends at each token on the shelf of the word before that token."""
        shelves, shard_of = Shelves(self._order, self._directory), self._shards.of_words()
        history = np.full(self._order - 1, BEGIN, np.int32)
        for number, tokens in enumerate(blocks):
            rows = windows(tokens, history)
            shelves.put(number, *sort_rows(rows, shard_of.take(rows[:, 1]), len(self._shards)))
        return shelves

    def _count(self, unsorted: Shelves) -> Longs:
        """The first pass. Returns, for each order, how many n-grams have each adjusted count."""
        self._sorted = Shelves(self._order + 1, self._directory)
        self._context_shared = Shelves(1, self._directory)
        self._adjusted = np.zeros(len(self._words), np.int32)
        having = np.zeros((self._order, MANY + 1), np.int64)
        last_window: tuple[int, ...] = ()
        for tally in self._each_shard(partial(self._count_shard, unsorted), "counting"):
            having += tally.having
            self.ngrams += tally.kept
            np.add.at(self._adjusted, tally.followers, np.int32(1))
            if tally.last_window > last_window:
                last_window, last_counts = tally.last_window, tally.last_counts
        having[0] = count_counts(self._adjusted)
        # lmplz tallies the last n-gram of each order by its plain count. Doing so too moves a discount by
        # about one part in the number of n-grams, and makes the two models the same.
        word = last_window[0]
        for order, count, adjusted in [(1, self._counts[word], self._adjusted[word]), *last_counts]:
            having[order - 1, min(adjusted, MANY)] -= 1
            having[order - 1, min(count, MANY)] += 1
        return having

    def _sort_shard(self, unsorted: Shelves, shard: int) -> Ints:
        """Sorts the windows and shelves them again, with a column that tells their contexts apart."""
        rows, size = unsorted.take(shard), len(self._words)
        for column in reversed(range(1, self._order)):
            rows, _ = sort_rows(rows, rows[:, column], size)
        self._context_shared.put_whole(shard, shared_words(rows[:, 1:]).astype(np.int32))
        places = np.arange(len(rows), dtype=np.int32)
        rows = gather(rows, places, places)
        rows, _ = sort_rows(rows, rows[:, 0], size)
        self._sorted.put_whole(shard, rows)
        return rows[:, :-1]

    def _count_shard(self, unsorted: Shelves, shard: int) -> _Tally:
        rows = self._sort_shard(unsorted, shard)
        shared = shared_words(rows)
        having = np.zeros((self._order, MANY + 1), np.int64)
        kept, last_counts = np.zeros(self._order, np.int64), []
        for order in range(2, self._order + 1):
            first, counts, adjusted, suffixes = count_grams(rows, shared, order)
            having[order - 1] = count_counts(adjusted)
            kept[order - 1] = np.count_nonzero(counts > self._thresholds[order - 1])
            if order == 2:
                followers = suffixes.copy()
            if len(first) and first[-1] + counts[-1] == len(rows):
                last_counts.append((order, counts[-1], adjusted[-1]))
        return _Tally(having, kept, followers, tuple(rows[-1:].ravel().tolist()), last_counts)

    def tables(self) -> Tables:
        """The second pass: probabilities and backoff weights."""
        kept = (self._counts > self._thresholds[0]) | (self._thresholds[0] == 0)
        kept[[UNKNOWN, BEGIN, END, self._unknown]] = True
        self._final_ids = None if kept.all() else np.cumsum(kept, dtype=np.int32) - 1
        self._unigrams = np.full(len(kept), 1 / (kept.sum() - 1), np.float32)
        interpolate(self._adjusted, kept, np.zeros(len(kept), np.int32), 1, self._unigrams, self.discounts[0])
        self._unigrams[BEGIN] = 1
        self._is_suffix = np.zeros(len(kept), bool)
        self._backoffs = np.full(len(kept), NOT_A_CONTEXT)
        longer = range(2, self._order + 1)
        self._grams = {order: Shelves(order + 1, self._directory) for order in longer}
        self._contexts = {order: Shelves(order + 1, self._directory) for order in longer}
        if longer:
            for _ in self._each_shard(self._estimate_shard, "estimating"):
                pass
            del self._sorted, self._context_shared

        words = [word for word, keep in zip(self._words, kept.tolist(), strict=True) if keep]
        ids = np.arange(len(words), dtype=np.int32)[:, None]
        unigrams = Grams(ids, flag_scores(log10(self._unigrams), self._is_suffix)[kept], self._backoffs[kept])
        parts = [
            [partial(self._join, order, shard) for shard in range(len(self._shards))] for order in longer
        ]
        unknown = self._words[self._unknown]
        return Tables(
            words,
            [len(words), *(len(self._grams[order]) for order in longer)],
            [[lambda: unigrams], *parts],
            None if unknown in USUAL_UNKNOWNS else unknown,
        )

    def _estimate_shard(self, shard: int) -> None:
        rows = self._sorted.take(shard)
        if not len(rows):
            return
        words, shared = rows[:, :-1], shared_words(rows[:, :-1])
        context_shared = self._context_shared.take(shard).ravel().astype(np.uint8)
        probabilities, is_suffix = self._unigrams, self._is_suffix
        waiting = None  # n-grams are shelved once the next order has shown which are suffixes
        for order in range(2, self._order + 1):
            first, counts, adjusted, suffixes = count_grams(words, shared, order)
            kept = counts > self._thresholds[order - 1]
            chosen = slice(None) if kept.all() else kept
            is_suffix[suffixes[chosen]] = True
            if waiting:
                waiting()
            numbers = np.cumsum(context_shared < order - 1, dtype=np.int32) - 1
            contexts, size = numbers.take(rows[:, -1][first]), int(numbers[-1]) + 1
            del numbers
            probabilities, is_suffix = probabilities.take(suffixes), np.zeros(len(first), bool)
            backoffs = interpolate(adjusted, kept, contexts, size, probabilities, self.discounts[order - 1])
            first = first[chosen].copy()
            self._shelve_contexts(shard, words[:, 1:order], first, contexts[chosen], backoffs)
            waiting = partial(
                self._shelve_grams, shard, words[:, :order], first, chosen, probabilities, is_suffix
            )
            del counts, adjusted, suffixes, contexts, backoffs
        assert waiting
        waiting()

    def _shelve_contexts(
        self, shard: int, words: Ints, first: Ints, contexts: Ints, backoffs: Floats
    ) -> None:
        """Keeps the backoff weights of the contexts that still have an n-gram."""
        examples = np.full(len(backoffs), -1, np.int32)
        examples[contexts] = first
        used = examples >= 0
        examples, weights = examples[used], log10(backoffs[used])
        if words.shape[1] == 1:
            self._backoffs[words[examples, 0]] = weights
        else:
            self._contexts[words.shape[1]].put_whole(shard, gather(words, examples, weights.view(np.int32)))

    def _shelve_grams(
        self,
        shard: int,
        words: Ints,
        first: Ints,
        chosen: slice | Bools,
        probabilities: Floats,
        is_suffix: Bools,
    ) -> None:
        """Sends each n-gram to the shard of its last word."""
        scores = flag_scores(log10(probabilities[chosen]), is_suffix[chosen])
        grams = gather(words, first, scores.view(np.int32))
        self._grams[words.shape[1]].put(shard, grams, np.searchsorted(grams[:, 0], self._shards.bounds))

    def _join(self, order: int, shard: int) -> Grams:
        """The n-grams that end in a shard's words, in lmplz's order, with their backoff weights."""
        grams = self._grams[order].take(shard)
        start, stop = self._shards.bounds[shard : shard + 2].tolist()
        if stop - start > 1:
            grams, _ = sort_rows(grams, grams[:, 0] - start, stop - start)
        backoffs = np.full(len(grams), NOT_A_CONTEXT)
        join_backoffs(grams, self._contexts[order].take(shard), backoffs.view(np.int32))
        words = grams[:, :-1] if self._final_ids is None else self._final_ids[grams[:, :-1]]
        return Grams(words, grams[:, -1].view(np.float32), backoffs)


def _number_as_lmplz(vocabulary: Vocabulary) -> tuple[list[str], Ints]:
    """The words after <unk> and <s>, and each old id's new one. To KenLM, <UNK> is <unk> too."""
    spellings = [vocabulary.ids[word] for word in KENLM_UNKNOWNS if word in vocabulary]
    is_ordinary = np.ones(len(vocabulary), bool)
    is_ordinary[spellings] = False
    ids = np.where(is_ordinary, np.cumsum(is_ordinary) + BEGIN, UNKNOWN).astype(np.int32)
    commonest = max(spellings, key=lambda word: vocabulary.counts[word], default=None)
    unknown = KENLM_UNKNOWNS[0] if commonest is None else vocabulary.words[commonest]
    return [unknown, BEGIN_WORD, *(word for word in vocabulary.words if word not in KENLM_UNKNOWNS)], ids
