"""Labelled frames in memory, kept as small as they came and transformed when a batch needs them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loglin.arrays import Bools, Floats, Ints, Longs
from loglin.errors import LoglinError
from loglin.kernels.simd import expansion
from loglin.optim.objective import Batch


@dataclass(frozen=True)
class Projections:
    """Affine maps of a window of stored frames. Each frame of a batch draws one, by the batch's seed."""

    matrices: Floats  # [maps, window + 1, dim padded]
    dim: int

    @classmethod
    def of(cls, matrices: Floats) -> Self:
        """From an array [maps, window + 1, dim], whose last rows are the offsets."""
        dim = matrices.shape[2]
        padding = ((0, 0), (0, 0), (0, -dim % expansion.COLUMN_MULTIPLE))
        return cls(np.ascontiguousarray(np.pad(matrices, padding), np.float32), dim)


@dataclass(frozen=True)
class Frames:
    """Frame i has the class labels[i]. It is rows[starts[i]], or a projection of the rows from there on."""

    rows: Floats
    starts: Longs
    labels: Ints
    classes: int
    projections: Projections | None = None

    def __post_init__(self) -> None:
        if not len(self.labels) or len(self.labels) != len(self.starts):
            raise LoglinError(f"{len(self.starts)} frames with {len(self.labels)} labels cannot be used")
        if self.labels.min() < 0 or self.labels.max() >= self.classes:
            raise LoglinError(f"labels must be from 0 to {self.classes - 1}")
        window = self.projections.matrices.shape[1] - 1 if self.projections else self.rows.shape[1]
        if self.starts.min() < 0 or self.starts.max() * self.rows.shape[1] + window > self.rows.size:
            raise LoglinError("a frame's window reaches beyond the stored rows")

    @classmethod
    def of(cls, rows: Floats, labels: Ints, classes: int) -> Self:
        return cls(rows, np.arange(len(rows)), labels, classes)

    @property
    def dim(self) -> int:
        return self.projections.dim if self.projections else int(self.rows.shape[1])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, batch: Batch) -> Floats:
        starts = self.starts[batch.indices]
        if self.projections is None:
            return self.rows[starts]
        out = np.empty((len(batch), self.dim), np.float32)
        offsets = starts * self.rows.shape[1]
        expansion.project(self.rows.reshape(-1), offsets, self.projections.matrices, batch.seed, out)
        return out

    def everything(self) -> Batch:
        return Batch(np.arange(len(self)))

    def sample(self, limit: int) -> Floats:
        return self[Batch.spread(len(self), limit)]

    def subset(self, chosen: Bools | Longs) -> Self:
        return replace(self, starts=self.starts[chosen], labels=self.labels[chosen])

    def counts(self) -> Longs:
        return np.bincount(self.labels, minlength=self.classes)
