"""Labelled frames, kept as small as they came and transformed when a batch needs them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from loglin.errors import LoglinError
from loglin.kernels.simd import expansion
from loglin.optim.objective import Batch
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints, Longs
from loglin.runtime.ranks import ALONE, Ranks

SAMPLED_AT_ONCE = 8192
FRAME_BYTES = 36  # of a frame in memory, beside its row: two labels, a start, its place in two sweeps' orders


@dataclass(frozen=True)
class Projections:
    """Affine maps of a window of stored frames. Each frame of a batch draws one, by the batch's seed."""

    matrices: Floats  # [maps, window + 1, dim padded]; the last rows are the offsets
    dim: int

    @classmethod
    def of(cls, transform: Floats, variations: Iterable[Doubles]) -> Self:
        """A linear or affine transform, laid out as Kaldi's, after each of these linear maps of a window."""

        def composed(variation: Doubles) -> Floats:
            window = len(variation)
            offset = transform[:, window] if transform.shape[1] > window else np.zeros(len(transform))
            return np.column_stack([transform[:, :window] @ variation, offset]).astype(np.float32)

        return cls.affine(map(composed, variations))

    @classmethod
    def affine(cls, transforms: Iterable[Floats]) -> Self:
        """From transforms [A b]."""
        matrices = np.array([transform.T for transform in transforms])
        dim = matrices.shape[2]
        padding = ((0, 0), (0, 0), (0, -dim % expansion.COLUMN_MULTIPLE))
        return cls(np.ascontiguousarray(np.pad(matrices, padding)), dim)


class FrameSet(ABC):
    """One rank's share of some frames. Its length and its indices are the share's own.

    The shares follow one another, and a frame's place in the whole decides which samples it is in and which
    projection it has there. So sums over all ranks do not depend on how many there are.
    """

    def __init__(
        self, length: int, stored_dim: int, classes: int, projections: Projections | None, ranks: Ranks
    ) -> None:
        self.stored_dim, self.classes, self.projections, self.ranks = stored_dim, classes, projections, ranks
        lengths = ranks.gather(length)
        self._length, self._first, self.total = length, sum(lengths[: ranks.rank]), sum(lengths)

    @abstractmethod
    def take(self, batch: Batch) -> tuple[Floats, Ints]:
        """The inputs and labels of these frames. Threads may call it at once."""

    @abstractmethod
    def subset(self, chosen: Longs) -> Frames:
        """Some of this rank's frames, in memory."""

    @abstractmethod
    def _own_counts(self) -> Longs: ...

    @abstractmethod
    def _in_order(self, seed: int, sweep: int, offset: int, count: int) -> Longs:
        """From one to `count` indices, from this offset in a sweep's order on."""

    def __len__(self) -> int:
        return self._length

    @property
    def dim(self) -> int:
        return self.projections.dim if self.projections else self.stored_dim

    def with_projections(self, projections: Projections | None) -> Self:
        """The same frames, whose windows must hold what these projections take."""
        frames = copy(self)
        frames.projections = projections
        return frames

    def consecutive(self, place: slice) -> Batch:
        return Batch(np.arange(place.start, place.stop), self._first + place.start)

    def evenly_spaced(self, limit: int) -> Batch:
        """This rank's part of at most `limit` evenly spaced frames of the whole."""
        indices = Batch.evenly_spaced(self.total, limit).indices - self._first
        start, stop = np.searchsorted(indices, [0, len(self)])
        return Batch(indices[start:stop], int(start))

    def shuffled(self, seed: int, position: int, count: int) -> Longs:
        """The indices at these places of an endless order, which has each frame once in each sweep."""
        parts, end = [np.empty(0, np.int64)], position + count
        while position < end:
            parts.append(self._in_order(seed, *divmod(position, len(self)), end - position))
            position += len(parts[-1])
        return np.concatenate(parts)

    def sample(self, limit: int) -> Floats:
        """The inputs of at most `limit` evenly spaced frames of the whole, on every rank."""
        pieces = [self.take(piece)[0] for piece in self.evenly_spaced(limit).split(SAMPLED_AT_ONCE)]
        return self.ranks.concatenate(np.concatenate([np.empty((0, self.dim), np.float32), *pieces]))

    @cached_property
    def counts(self) -> Longs:
        """The frames of each class in the whole."""
        counts = self._own_counts()
        self.ranks.sum(counts)
        return counts


class Frames(FrameSet):
    """Frame i has the class labels[i]. It is rows[starts[i]], or a projection of the rows from there on."""

    def __init__(
        self,
        rows: Floats,
        starts: Longs,
        labels: Ints,
        classes: int,
        projections: Projections | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        if len(labels) != len(starts):
            raise LoglinError(f"{len(starts)} frames with {len(labels)} labels cannot be used")
        if labels.min(initial=0) < 0 or labels.max(initial=0) >= classes:
            raise LoglinError(f"labels must be from 0 to {classes - 1}")
        self.rows, self.starts, self.labels = rows, starts, labels
        self._check_windows(projections)
        super().__init__(len(labels), rows.shape[1], classes, projections, ranks)

    def _check_windows(self, projections: Projections | None) -> None:
        rows, starts = self.rows, self.starts
        window = projections.matrices.shape[1] - 1 if projections else rows.shape[1]
        if len(starts) and (starts.min() < 0 or starts.max() * rows.shape[1] + window > rows.size):
            raise LoglinError("a frame's window reaches beyond the stored rows")

    @classmethod
    def of(cls, rows: Floats, labels: Ints, classes: int) -> Self:
        return cls(rows, np.arange(len(rows)), labels, classes)

    def with_projections(self, projections: Projections | None) -> Self:
        self._check_windows(projections)
        return super().with_projections(projections)

    def take(self, batch: Batch) -> tuple[Floats, Ints]:
        starts, labels = self.starts[batch.indices], self.labels[batch.indices]
        if self.projections is None:
            return self.rows[starts], labels
        out = np.empty((len(batch), self.dim), np.float32)
        offsets = starts * self.stored_dim
        expansion.project(self.rows.reshape(-1), offsets, self.projections.matrices, batch.seed, out)
        return out, labels

    def subset(self, chosen: Bools | Longs) -> Frames:
        return Frames(self.rows, self.starts[chosen], self.labels[chosen], self.classes, self.projections)

    def _own_counts(self) -> Longs:
        return np.bincount(self.labels, minlength=self.classes)

    def _in_order(self, seed: int, sweep: int, offset: int, count: int) -> Longs:
        return _permutation(len(self), seed, sweep, self.ranks.rank)[offset : offset + count]


@lru_cache(maxsize=1)  # the trials of rates and the run itself share their first sweep's order
def _permutation(size: int, *seeds: int) -> Longs:
    return np.random.default_rng(seeds).permutation(size)
