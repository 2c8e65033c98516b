"""The order in which training reads its text, a block at a time from disk."""

from collections.abc import Iterator, Sequence

import numpy as np

from loglin.lm.corpus import TextCorpus
from loglin.lm.vocabulary import BOUNDARY
from loglin.runtime.arrays import Ints, Longs

BLOCKS = 1 << 14  # about how many a text is shuffled in
SMALLEST_BLOCK, LARGEST_BLOCK = 32, 2048
CHUNK_TOKENS = 1 << 16


class TrainingText:
    """A block is a row of (corpus, start, stop). The first corpus is subsampled.

    Blocks hold whole sentences, but for those longer than a chunk, as in a text that is all one line.
    """

    def __init__(self, corpora: Sequence[TextCorpus], subsample: float = 1.0, shuffle: bool = True) -> None:
        self.corpora, self._subsample, self._shuffle = corpora, subsample, shuffle
        self.tokens = sum(map(len, corpora))
        self.epoch_tokens = max(1, round(self.tokens - (1 - subsample) * len(corpora[0])))
        size = min(max(self.tokens // BLOCKS, SMALLEST_BLOCK), LARGEST_BLOCK)
        self._blocks = [self._cut(number, size) for number in range(len(corpora))]

    def _cut(self, number: int, size: int) -> Longs:
        cuts = [np.zeros(1, np.int64)]
        for ids in self.corpora[number].blocks():
            ends = np.flatnonzero(ids == BOUNDARY) + 1
            wanted = np.r_[np.arange(size, len(ids), size), len(ids)]
            cuts.append(cuts[-1][-1] + np.unique(ends[np.searchsorted(ends, wanted)]))
        bounds = np.concatenate(cuts)
        too_long = np.flatnonzero(np.diff(bounds) > CHUNK_TOKENS)
        inner = [np.arange(bounds[i], bounds[i + 1], LARGEST_BLOCK)[1:] for i in too_long]
        bounds = np.sort(np.concatenate([bounds, *inner]))
        return np.column_stack([np.full(len(bounds) - 1, number), bounds[:-1], bounds[1:]])

    def epoch(self, seed: int, number: int) -> Longs:
        random = np.random.default_rng([seed, number])
        general, *in_domain = self._blocks
        chosen = random.choice(len(general), max(1, round(self._subsample * len(general))), replace=False)
        blocks = np.concatenate([general[np.sort(chosen)], *in_domain])
        return random.permutation(blocks) if self._shuffle else blocks

    def read(self, blocks: Longs) -> Ints:
        return np.concatenate([self.corpora[text].read(start, stop) for text, start, stop in blocks.tolist()])

    def sample(self, tokens: int) -> Iterator[Ints]:
        """All of the text, or about this many tokens from all over it."""
        blocks = np.concatenate(self._blocks)
        return map(self.read, chunks(blocks[:: -(-self.tokens // tokens)], 1))


def tokens_in(blocks: Longs) -> int:
    return int((blocks[:, 2] - blocks[:, 1]).sum())


def chunks(blocks: Longs, threads: int, tokens: int = CHUNK_TOKENS, done: int = 0) -> list[Longs]:
    """What one thread reads at a time: equal runs of blocks, as many for each thread, from `done` on."""
    count = min(threads * -(-tokens_in(blocks) // (threads * tokens)), len(blocks))
    ends = np.cumsum([len(chunk) for chunk in np.array_split(blocks, count)])
    return np.split(blocks[done:], ends[ends > done][:-1] - done)
