"""Frames that do not fit in memory: a cache on disk, read and shuffled a window at a time."""

from dataclasses import dataclass

import numpy as np

from loglin.io.scratch import ScratchArray
from loglin.linear.frames import Frames, FrameSet, Projections
from loglin.optim.objective import Batch
from loglin.runtime.arrays import Floats, Ints, Longs, ranges
from loglin.runtime.ranks import Ranks

CHUNKS = 2048  # runs of consecutive frames in a window
SMALLEST_WINDOW, LARGEST_WINDOW = 1 << 17, 1 << 21  # frames; more would not shuffle better
MOST_PASSES = 4


@dataclass(frozen=True)
class Cache:
    """A row and a label for each stored frame, and how many frames may be in memory at once."""

    rows: ScratchArray
    labels: ScratchArray
    span: int  # rows that make a frame
    window: int


def window_frame_bytes(stored_dim: int, span: int) -> float:
    """The memory of a frame in a window: its row, its indices, and its share of each chunk's last context."""
    return 4 * stored_dim * (1 + span * CHUNKS / SMALLEST_WINDOW) + 52


@dataclass(frozen=True)
class _SweepOrder:
    key: tuple[int, int]  # the seed and the sweep
    windows: list[tuple[int, Longs]]  # the pass and the chunks of each
    begins: Longs  # where in the sweep each begins


@dataclass(frozen=True)
class _Window:
    key: tuple[int, int, int]  # the seed, the sweep, and the window's number in it
    frames: Frames
    shifts: Longs  # for each chunk, what to add to an index to find it in `frames`; far too little if absent
    order: Longs


class CachedFrames(FrameSet):
    """A pass assigns the chunks of consecutive frames to windows at random, and shuffles each window.

    Neighbouring frames are nearly the same, and a small window would bring them all within a few steps.
    A sweep is then several passes, each of which takes every so-manyth frame.
    """

    def __init__(
        self,
        cache: Cache,
        firsts: Longs,
        lengths: Longs,
        classes: int,
        projections: Projections | None,
        ranks: Ranks,
    ) -> None:
        """Each utterance has its first row and its number of frames."""
        super().__init__(int(lengths.sum()), cache.rows.shape[1], classes, projections, ranks)
        self._cache, self._span, self._firsts, self._lengths = cache, cache.span, firsts, lengths
        self._ends = np.cumsum(lengths)
        self._shifts = firsts - (self._ends - lengths)
        self._passes = min(LARGEST_WINDOW // cache.window, MOST_PASSES)
        self._chunk = cache.window // CHUNKS  # a multiple of the passes
        self._order: _SweepOrder | None = None
        self._window: _Window | None = None

    def with_projections(self, projections: Projections | None) -> CachedFrames:
        frames = super().with_projections(projections)
        frames._window = None
        return frames

    def take(self, batch: Batch) -> tuple[Floats, Ints]:
        if window := self._window:
            places = batch.indices + window.shifts[batch.indices // self._chunk]
            if places.min(initial=0) >= 0:
                return window.frames.take(Batch(places, batch.seed))
        indices, places = np.unique(batch.indices, return_inverse=True)
        return self.subset(indices).take(Batch(places, batch.seed))

    def subset(self, chosen: Longs) -> Frames:
        """The indices must increase."""
        starts = self._shifts[np.searchsorted(self._ends, chosen, "right")]
        starts += chosen
        # Frames whose rows touch are read as one run.
        heads = np.flatnonzero(np.diff(starts, prepend=-self._span - 1) > self._span)
        counts, firsts = np.diff(heads, append=len(starts)), starts[heads]
        lengths = starts[heads + counts - 1] + self._span - firsts
        starts -= np.repeat(firsts - (np.cumsum(lengths) - lengths), counts)
        rows, labels = (table.gather(firsts, lengths) for table in (self._cache.rows, self._cache.labels))
        return Frames(rows, starts, labels[starts], self.classes, self.projections)

    def _own_counts(self) -> Longs:
        counts = np.zeros(self.classes, np.int64)
        for some in np.array_split(np.arange(len(self._firsts)), len(self) // (1 << 18) + 1):
            labels = self._cache.labels.gather(self._firsts[some], self._lengths[some])
            counts += np.bincount(labels, minlength=self.classes)
        return counts

    @property
    def _chunks(self) -> int:
        return -(-len(self) // self._chunk)

    def _sizes(self, chunks: Longs) -> Longs:
        return np.minimum(len(self) - chunks * self._chunk, self._chunk)

    def _in_order(self, seed: int, sweep: int, offset: int, count: int) -> Longs:
        if not self._order or self._order.key != (seed, sweep):
            self._order = self._sweep_order(seed, sweep)
        begins = self._order.begins
        number = int(np.searchsorted(begins, offset, "right")) - 1
        if not self._window or self._window.key != (seed, sweep, number):
            self._window = None  # memory holds only one
            self._window = self._load((seed, sweep, number), *self._order.windows[number])
        return self._window.order[offset - begins[number] :][:count].copy()

    def _sweep_order(self, seed: int, sweep: int) -> _SweepOrder:
        random = np.random.default_rng([seed, sweep, self.ranks.rank])
        windows = [
            (phase, np.sort(chunks))
            for phase in random.permutation(self._passes).tolist()
            for chunks in np.array_split(
                random.permutation(self._chunks), -(-len(self) // self._cache.window)
            )
        ]
        sizes = (-((phase - self._sizes(chunks)) // self._passes).sum() for phase, chunks in windows)
        return _SweepOrder((seed, sweep), windows, np.cumsum([0, *sizes]))

    def _load(self, key: tuple[int, int, int], phase: int, chunks: Longs) -> _Window:
        indices = ranges(chunks * self._chunk, self._sizes(chunks))
        frames = self.subset(indices)
        shifts = np.full(self._chunks, -len(self))
        shifts[chunks] = (np.arange(len(chunks)) - chunks) * self._chunk
        order = indices[indices % self._passes == phase]
        np.random.default_rng([*key, self.ranks.rank, 1]).shuffle(order)
        return _Window(key, frames, shifts, order)
