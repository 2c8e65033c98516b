"""The two families of optimiser, and the plan of a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from loglin.optim.objective import Array, Batch, Objective


@dataclass(frozen=True)
class Plan:
    """A run's length and rates. A sweep is one pass over the samples: an iteration, for batch methods."""

    sweeps: float
    rate: float
    batch_size: int
    tau: float | None = None  # as a share of the run; None lets the rate fall linearly to zero
    seed: int = 0

    def rate_at(self, sweep: float) -> float:
        done = sweep / self.sweeps
        return self.rate * (1 - done if self.tau is None else self.tau / (self.tau + done))


class Optimizer(ABC):
    """Improves its own copy of the parameters."""

    precision: ClassVar[type[np.floating[Any]]]

    def __init__(self, objective: Objective, parameters: Array, plan: Plan) -> None:
        self.objective = objective
        self.parameters: Array = parameters.astype(self.precision)
        self.plan = plan

    @classmethod
    @abstractmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        """A rate of the right order of magnitude."""

    @abstractmethod
    def advance(self, start: float, stop: float) -> Iterator[float]:
        """Do the part of the plan between two sweeps, yielding the sweep reached after each step."""


class BatchOptimizer(Optimizer):
    """Steps on the exact gradient, summed in float64."""

    precision: ClassVar[type[np.floating[Any]]] = np.float64

    def advance(self, start: float, stop: float) -> Iterator[float]:
        for iteration in range(math.ceil(start), math.ceil(stop)):
            self.iterate()
            yield min(iteration + 1, stop)

    @abstractmethod
    def iterate(self) -> None: ...


class StochasticOptimizer(Optimizer):
    """Steps on mini-batches, in an order that depends only on the seed and the sweep."""

    precision = np.float32

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        return min(batch_size / objective.curvature, 0.5 / objective.alpha if objective.alpha else math.inf)

    def advance(self, start: float, stop: float) -> Iterator[float]:
        size, plan = self.objective.size, self.plan
        position, end = round(start * size), round(stop * size)
        while position < end:
            sweep, offset = divmod(position, size)
            count = min(plan.batch_size, end - position)
            indices = _shuffled(size, plan.seed, sweep)[offset : offset + count]
            # A short batch takes a short step, so that every sample has the same weight.
            rate = plan.rate_at(position / size) * len(indices) / plan.batch_size
            self.step(Batch(indices, plan.seed + position), rate)
            position += len(indices)
            yield position / size

    @abstractmethod
    def step(self, batch: Batch, rate: float) -> None: ...

    def move(self, direction: Array, rate: float) -> Array:
        """Step against `direction`, which is overwritten by the step taken and returned."""
        direction *= -rate * self.objective.relative_rates
        self.parameters += direction
        return direction


@lru_cache(maxsize=1)  # the trials of rates and the run itself share their first sweep's order
def _shuffled(size: int, seed: int, sweep: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, sweep]).permutation(size)
