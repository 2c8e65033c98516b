"""The second pass of estimation: interpolated modified Kneser-Ney probabilities, a shard at a time.

Only the backoff weight of an n-gram is found outside its shard, in that of its last word. The n-gram is sent
there, and the two are joined as the model is written.
"""

from functools import partial

import numpy as np

from loglin.io.scratch import ShardedArray
from loglin.kernels.kneser_ney import count_grams, interpolate, log10
from loglin.kernels.ngram_rows import gather, join_backoffs, shared_words, sort_rows
from loglin.lm.ngram.counting import BEGIN, END, UNKNOWN, NgramCounts
from loglin.lm.ngram.discounts import FALLBACK, estimate_discounts
from loglin.lm.ngram.tables import NOT_A_CONTEXT, Grams, Tables, flag_scores
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.runtime.arrays import Bools, Floats, Ints


class KneserNey:
    """The discounts and the unigrams are found at once, and the longer n-grams by `estimate`."""

    def __init__(self, counts: NgramCounts) -> None:
        self._counts, size = counts, len(counts.words)
        self.discounts = [estimate_discounts(row) for row in counts.counts_of_counts]
        self.fallback_orders = [order for order, found in enumerate(self.discounts, 1) if found is FALLBACK]

        self._is_kept = kept = (counts.unigrams > counts.thresholds[0]) | (counts.thresholds[0] == 0)
        kept[[UNKNOWN, BEGIN, END, counts.unknown_id]] = True
        self._final_ids = None if kept.all() else np.cumsum(kept, dtype=np.int32) - 1
        self._unigrams = np.full(size, 1 / (kept.sum() - 1), np.float32)
        one_context = np.zeros(size, np.int32)
        interpolate(counts.adjusted_unigrams, kept, one_context, 1, self._unigrams, self.discounts[0])
        self._unigrams[BEGIN] = 1
        self._unigram_is_suffix, self._unigram_backoffs = np.zeros(size, bool), np.full(size, NOT_A_CONTEXT)

        # By order, rows of words and a value: a log probability, and a backoff weight.
        self._orders = range(2, counts.order + 1)
        self._grams = {order: ShardedArray(counts.directory, order + 1) for order in self._orders}
        self._contexts = {order: ShardedArray(counts.directory, order + 1) for order in self._orders}

    def estimate(self) -> Tables:
        """Uses up the counts, to free their disk."""
        counts, kept = self._counts, self._is_kept
        list(counts.map_shards(self._estimate_shard, "estimating"))
        del counts.windows, counts.context_overlap

        words = [word for word, keep in zip(counts.words, kept.tolist(), strict=True) if keep]
        scores = flag_scores(log10(self._unigrams), self._unigram_is_suffix)
        unigrams = Grams(
            np.arange(len(words), dtype=np.int32)[:, None], scores[kept], self._unigram_backoffs[kept]
        )
        parts = [[partial(self._join, order, shard) for shard in counts.shards] for order in self._orders]
        sizes, unknown = [len(words), *map(len, self._grams.values())], counts.words[counts.unknown_id]
        return Tables(
            words, sizes, [[lambda: unigrams], *parts], None if unknown in USUAL_UNKNOWNS else unknown
        )

    def _estimate_shard(self, shard: int) -> None:
        rows = self._counts.windows.read(shard)
        if not len(rows):
            return
        words, context_ranks = rows[:, :-1], rows[:, -1]
        overlap = shared_words(words)
        context_overlap = self._counts.context_overlap.read(shard).ravel().astype(np.uint8)
        probabilities, is_suffix = self._unigrams, self._unigram_is_suffix
        write_shorter = None  # n-grams are written once the next order has shown which are suffixes
        for order in self._orders:
            first_rows, counts, adjusted, suffixes = count_grams(words, overlap, order)
            is_kept = counts > self._counts.thresholds[order - 1]
            kept = slice(None) if is_kept.all() else is_kept
            is_suffix[suffixes[kept]] = True
            if write_shorter:
                write_shorter()
            context_ids = np.cumsum(context_overlap < order - 1, dtype=np.int32) - 1
            contexts, size = context_ids.take(context_ranks[first_rows]), int(context_ids[-1]) + 1
            del context_ids
            probabilities, is_suffix = probabilities.take(suffixes), np.zeros(len(first_rows), bool)
            backoffs = interpolate(
                adjusted, is_kept, contexts, size, probabilities, self.discounts[order - 1]
            )
            first_rows = first_rows[kept].copy()
            self._write_backoffs(shard, words[:, 1:order], first_rows, contexts[kept], backoffs)
            write_shorter = partial(
                self._write_grams, shard, words[:, :order], first_rows, kept, probabilities, is_suffix
            )
            del counts, adjusted, suffixes, contexts, backoffs
        assert write_shorter
        write_shorter()

    def _write_backoffs(self, shard: int, words: Ints, rows: Ints, contexts: Ints, backoffs: Floats) -> None:
        """Keeps the backoff weights of the contexts that still have an n-gram."""
        examples = np.full(len(backoffs), -1, np.int32)
        examples[contexts] = rows
        used = examples >= 0
        examples, weights = examples[used], log10(backoffs[used])
        if words.shape[1] == 1:
            self._unigram_backoffs[words[examples, 0]] = weights
        else:
            self._contexts[words.shape[1]].write(shard, gather(words, examples, weights.view(np.int32)))

    def _write_grams(
        self,
        shard: int,
        words: Ints,
        rows: Ints,
        kept: slice | Bools,
        probabilities: Floats,
        is_suffix: Bools,
    ) -> None:
        """Sends each n-gram to the shard of its last word."""
        scores = flag_scores(log10(probabilities[kept]), is_suffix[kept])
        grams = gather(words, rows, scores.view(np.int32))
        bounds = np.searchsorted(grams[:, 0], self._counts.shard_bounds)
        self._grams[words.shape[1]].scatter(shard, grams, bounds)

    def _join(self, order: int, shard: int) -> Grams:
        """The n-grams that end in a shard's words, in lmplz's order, with their backoff weights."""
        grams = self._grams[order].read(shard)
        start, stop = self._counts.shard_bounds[shard : shard + 2].tolist()
        if stop - start > 1:
            grams, _ = sort_rows(grams, grams[:, 0] - start, stop - start)
        backoffs = np.full(len(grams), NOT_A_CONTEXT)
        join_backoffs(grams, self._contexts[order].read(shard), backoffs.view(np.int32))
        words = grams[:, :-1] if self._final_ids is None else self._final_ids[grams[:, :-1]]
        return Grams(words, grams[:, -1].view(np.float32), backoffs)
