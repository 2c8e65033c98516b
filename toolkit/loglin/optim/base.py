"""The two families of optimiser, and the schedule of a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from loglin.optim.objective import Array, Batch, Evaluation, Objective

State = dict[str, Any]  # JSON, but for arrays at any depth

STRETCH = 1 << 20  # of each rank's samples, between the places in an iteration where it can be saved
PROBE = 256  # samples whose gradient tells one order of the samples from another


@dataclass(frozen=True)
class Schedule:
    """A run's length and rates. A sweep is one pass over the samples: an iteration, for batch methods."""

    sweeps: float
    rate: float
    batch_size: int
    tau: float | None = None  # as a share of the run; None lets the rate fall linearly to zero
    seed: int = 0
    # For a method whose ranks step by themselves: the batches that they take between them in one step,
    # and the steps after which they average their parameters.
    batches_at_once: int = 1
    sync_steps: int = 1

    def rate_at(self, sweep: float) -> float:
        done = sweep / self.sweeps
        return self.rate * (1 - done if self.tau is None else self.tau / (self.tau + done))


class Optimizer(ABC):
    """Improves its own copy of the parameters."""

    precision: ClassVar[type[np.floating[Any]]]
    # The attributes that later steps depend on, beside the parameters. Checkpoints have these names.
    state_names: ClassVar[tuple[str, ...]] = ()
    # Memory, in copies of the parameters.
    state_copies: ClassVar[int] = 0  # between steps, in float32
    scratch_copies: ClassVar[int] = 2  # within a step, in `precision`
    derivatives: ClassVar[int] = 1  # that each piece of a batch yields: the gradient, perhaps the diagonal

    def __init__(self, objective: Objective, parameters: Array, schedule: Schedule) -> None:
        self.objective = objective
        self.parameters: Array = parameters.astype(self.precision)
        self.schedule = schedule

    @classmethod
    @abstractmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        """A rate of the right order of magnitude."""

    @abstractmethod
    def advance(self, start: float, stop: float) -> Iterator[float]:
        """Runs from one sweep to another, yielding the sweep reached wherever the ranks agree."""

    def state(self) -> State:
        """All that later steps depend on. The arrays are not copies."""
        return {name: getattr(self, name) for name in ("parameters", *self.state_names)}

    def restore(self, state: State) -> None:
        """What a checkpoint of an earlier release lacks keeps its first value."""
        for name in state.keys() & {"parameters", *self.state_names}:
            setattr(self, name, state[name])


class BatchOptimizer(Optimizer):
    """Steps on the exact gradient, summed in float64."""

    precision: ClassVar[type[np.floating[Any]]] = np.float64
    unfinished: State | None = None  # the sums of an evaluation that is under way

    def advance(self, start: float, stop: float) -> Iterator[float]:
        for iteration in range(math.floor(start) if self.unfinished else math.ceil(start), math.ceil(stop)):
            end = min(iteration + 1, stop)
            for share in self.iterate():
                yield iteration + share * (end - iteration)
            yield end

    @abstractmethod
    def iterate(self) -> Iterator[float]:
        """Passes on what `evaluate` yields. It goes on from there if the state of that moment is restored."""

    def evaluate(self, point: Array) -> Generator[float, None, Evaluation]:
        """The objective on all samples, a stretch at a time. Yields the share done between the stretches."""
        objective, ranks = self.objective, self.objective.ranks
        stretches = math.ceil(objective.size / ranks.size / STRETCH)
        if stretches == 1 and not self.unfinished:
            return objective.evaluate(point)
        # Other ranks or another memory limit put other samples in each stretch, and then the sums start anew.
        probe = np.linalg.norm(objective.evaluate(point, objective.evenly_spaced(PROBE)).gradient)
        order = ranks.broadcast([ranks.size, stretches, float(probe)])
        if not self.unfinished or self.unfinished["order"] != order:
            self.unfinished = {"order": order, "done": 0, "value": 0.0, "gradient": np.zeros_like(point)}
        sums = self.unfinished
        while True:
            batch = objective.stretch(sums["done"], stretches)
            found, weight = objective.evaluate(point, batch), sum(ranks.gather(len(batch))) / objective.size
            found.gradient *= weight
            sums["gradient"] += found.gradient
            sums["value"] += weight * found.value
            sums["done"] += 1
            if sums["done"] == stretches:
                self.unfinished = None
                return Evaluation(sums["value"], sums["gradient"])
            del found
            yield sums["done"] / stretches


class StochasticOptimizer(Optimizer):
    """Steps on mini-batches, in an order that depends only on the seed and the sweep.

    Ranks share out each batch, and so keep one state between them.
    """

    precision = np.float32

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        return min(batch_size / objective.curvature, 0.5 / objective.alpha if objective.alpha else math.inf)

    def advance(self, start: float, stop: float) -> Iterator[float]:
        size, schedule, ranks = self.objective.size, self.schedule, self.objective.ranks
        position, end = round(start * size), round(stop * size)
        full = schedule.batch_size * schedule.batches_at_once
        while position < end:
            count = min(full, end - position)
            first, last = ((at + ranks.rank) // ranks.size for at in (position, position + count))
            indices = self.objective.shuffled(schedule.seed, first, last - first)
            # A short batch takes a short step, so that every sample has the same weight.
            rate = schedule.rate_at(position / size) * count / full
            self.step(Batch(indices, schedule.seed + position + ranks.share(count).start), rate)
            position += count
            yield position / size

    @abstractmethod
    def step(self, batch: Batch, rate: float) -> None: ...

    def move(self, direction: Array, rate: float) -> Array:
        """Step against `direction`, which is overwritten by the step taken and returned."""
        direction *= -rate * self.objective.relative_rates
        self.parameters += direction
        return direction
