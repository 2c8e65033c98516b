"""SGD with 8-bit products and sampled errors. Its steps have SGD's mean, at a fraction of the cost."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from loglin.kernels.simd import posteriors, quantised
from loglin.linear.classifier import BLOCK, INT8_BLOCK, column_balance
from loglin.linear.objective import BIAS_SHARE, CrossEntropy
from loglin.optim.base import Schedule, State, StochasticOptimizer
from loglin.optim.objective import Array, Batch
from loglin.runtime.arrays import Floats
from loglin.runtime.parallel import single_threaded_blas

DRAWS = 24  # from each frame's posteriors
SYNCS = 64  # averagings that a run must have, or 8 for each rank if that is fewer
LARGEST_BOOST = 2  # of a rank's own rate
LONGEST_MEMORY = SYNCS / 6  # of the momentum, in averagings


def parallel_schedule(ranks: int, schedule: Schedule, samples: int, sync_steps: int) -> Schedule:
    """Gives each rank a whole batch, and averages every `sync_steps` steps, if the run is long enough."""
    batches = schedule.sweeps * samples / schedule.batch_size / min(SYNCS, 8 * ranks)
    at_once = int(np.clip(batches, 1, ranks))
    return replace(
        schedule, batches_at_once=at_once, sync_steps=int(np.clip(batches / at_once, 1, sync_steps))
    )


class Int8Sgd(StochasticOptimizer):
    """Threads share out the frames to find the errors, then the classes to apply them.

    No sum depends on who does what, so the result is the same for any number of threads.

    A step is too short to send the model over a network, so ranks step by themselves and average their
    parameters now and then. With n batches at once that is 1/n of the steps. A higher rate makes up for a
    factor of two, and momentum from one average to the next for the rest.
    """

    objective: CrossEntropy
    state_names = "balance", "average"
    parameters: Floats

    def __init__(self, objective: CrossEntropy, parameters: Array, schedule: Schedule) -> None:
        super().__init__(objective, parameters, schedule)
        self._quantise(column_balance(self.parameters))
        self._boost = min(schedule.batches_at_once, LARGEST_BOOST)
        self._momentum = 1 - 1 / min(schedule.batches_at_once / self._boost, LONGEST_MEMORY)
        self.average = self.parameters.copy() if self._momentum else None
        self._classes = np.empty((schedule.batch_size, DRAWS + 1), np.int32)
        self._errors = np.empty((schedule.batch_size, DRAWS + 1), np.float32)

    def _quantise(self, balance: Floats) -> None:
        self.balance = balance
        self._weights = quantised.Weights(self.parameters, balance)
        self._features = quantised.Features(self.schedule.batch_size, balance)

    def restore(self, state: State) -> None:
        super().restore(state)
        self._quantise(self.balance)

    def advance(self, start: float, stop: float) -> Iterator[float]:
        # One pool for all the steps: they are too short to start threads for.
        with single_threaded_blas(), ThreadPoolExecutor(self.objective.threads) as self._pool:
            ranks, size = self.objective.ranks, self.objective.size
            self._agreed = self.parameters.copy() if ranks.size > 1 else self.parameters
            for steps, sweep in enumerate(super().advance(start, stop), 1):
                if ranks.size == 1:
                    yield sweep
                elif steps % self.schedule.sync_steps == 0 or round(sweep * size) == round(stop * size):
                    self._average_ranks(last=round(sweep * size) == round(self.schedule.sweeps * size))
                    yield sweep

    def _average_ranks(self, last: bool) -> None:
        """Only the changes are sent, since those bear rounding to bytes."""
        self.parameters -= self._agreed
        self.objective.ranks.rough_sum(self.parameters, exact=1)
        self.parameters /= self.objective.ranks.size
        self.parameters += self._agreed
        if self.average is not None and not last:
            earlier, self.average = self.average, self.parameters.copy()
            self.parameters += self._momentum * (self.average - earlier)
        self._agreed[:] = self.parameters
        self._quantise(self.balance)

    def step(self, batch: Batch, rate: float) -> None:
        objective, size = self.objective, len(batch)
        phases = np.random.default_rng(batch.seed).random(size, np.float32)
        block = INT8_BLOCK if quantised.FAST else BLOCK // 4
        pending = iter(enumerate(batch.split(block)))

        def find_errors(_: int) -> None:
            scores = np.empty((block, objective.frames.classes), np.float32)
            for number, piece in pending:
                first = number * block
                rows = slice(first, first + len(piece))
                inputs, labels = objective.frames.take(piece)
                features, out = objective.feature_map(inputs), scores[: len(piece)]
                self._features.fill(features, first)
                if quantised.FAST:
                    self._weights.score(self._features, first, out)
                else:
                    np.matmul(features, self.parameters.T, out=out)
                posteriors.sample_errors(out, labels, phases[rows], self._classes[rows], self._errors[rows])

        def descend(part: int) -> None:
            errors = self._features, self._classes[:size], self._errors[:size]
            step = self._boost * rate, BIAS_SHARE, objective.alpha
            self._weights.descend(self.parameters, objective.anchor, *errors, *step, part, objective.threads)

        self._on_all_threads(find_errors)
        self._on_all_threads(descend)

    def _on_all_threads(self, work: Callable[[int], None]) -> None:
        others = [self._pool.submit(work, part) for part in range(1, self.objective.threads)]
        work(0)
        for other in others:
            other.result()
