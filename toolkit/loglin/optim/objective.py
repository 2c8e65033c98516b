"""What an optimiser may ask of the function that it minimises."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from loglin.runtime.ranks import Ranks

Array = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Batch:
    """Some samples, and the seed of whatever is random about them: a batch is one fixed function."""

    indices: NDArray[np.int64]
    seed: int = 0

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, place: slice) -> Batch:
        """A sample keeps its own seed: the batch's, plus its position."""
        return Batch(self.indices[place], self.seed + place.start)

    def split(self, size: int) -> list[Batch]:
        return [self[at : at + size] for at in range(0, len(self), size)]

    @classmethod
    def evenly_spaced(cls, total: int, limit: int) -> Batch:
        """At most `limit` of `total` samples, evenly spaced."""
        count = min(total, limit)
        return cls(np.arange(count, dtype=np.int64) * total // max(count, 1))


@dataclass
class Evaluation:
    value: float
    gradient: Array
    diagonal: Array | None = None  # of the Hessian, when asked for


class Objective(Protocol):
    """F(w) = the mean loss of `size` samples + alpha/2 |w - anchor|^2.

    The ranks share out the samples. Each gives its own part of a batch, and all get the result for the whole.
    """

    size: int
    ranks: Ranks
    alpha: float
    curvature: float  # roughly the largest curvature of one sample's loss: it sets the scale of rates
    relative_rates: Array  # each parameter's share of the rate; broadcasts against the parameters

    def evenly_spaced(self, limit: int) -> Batch:
        """This rank's part of at most `limit` evenly spaced samples."""

    def stretch(self, number: int, count: int) -> Batch:
        """This rank's part of one of `count` batches, which together have each sample once."""

    def shuffled(self, seed: int, position: int, count: int) -> NDArray[np.int64]:
        """Some places of an endless order of this rank's samples, which has each once in each sweep."""

    def value(self, parameters: Array, batch: Batch | None = None) -> float:
        """F on a batch, or on all samples."""

    def evaluate(self, parameters: Array, batch: Batch | None = None, diagonal: bool = False) -> Evaluation:
        """F and its derivatives, in new arrays that have the precision of `parameters`."""
