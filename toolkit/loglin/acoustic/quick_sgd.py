"""SGD with 8-bit products and sampled errors. Its steps have SGD's mean, at a fraction of the cost."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from loglin.acoustic.classifier import BLOCK, QUANTISED_BLOCK, column_balance
from loglin.acoustic.objective import BIAS_SHARE, CrossEntropy
from loglin.arrays import Floats
from loglin.kernels.simd import posteriors, quantised
from loglin.optim.base import Plan, State, StochasticOptimizer
from loglin.optim.objective import Array, Batch, Objective
from loglin.parallel import single_threaded_blas

DRAWS = 24  # from each frame's posteriors


class QuickSgd(StochasticOptimizer):
    """Threads share out the frames to find the errors, then the classes to apply them.

    No sum depends on who does what, so the result is the same for any number of threads.
    A step is too short to send the model over a network, so each rank takes whole batches of its own, and
    the ranks average their parameters every few steps.
    """

    objective: CrossEntropy

    def __init__(self, objective: CrossEntropy, parameters: Array, plan: Plan) -> None:
        super().__init__(objective, parameters, plan)
        self._quantise(column_balance(self.parameters))
        self._classes = np.empty((plan.batch_size, DRAWS + 1), np.int32)
        self._errors = np.empty((plan.batch_size, DRAWS + 1), np.float32)

    def _quantise(self, balance: Floats) -> None:
        self._balance = balance
        self._weights = quantised.Weights(self.parameters, balance)
        self._features = quantised.Features(self.plan.batch_size, balance)

    @classmethod
    def batches_at_once(cls, objective: Objective) -> int:
        return objective.ranks.size

    def state(self) -> State:
        return super().state() | {"balance": self._balance}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._quantise(state["balance"])

    def advance(self, start: float, stop: float) -> Iterator[float]:
        # One pool for all the steps: they are too short to start threads for.
        with single_threaded_blas(), ThreadPoolExecutor(self.objective.threads) as self._pool:
            ranks, size = self.objective.ranks, self.objective.size
            for steps, sweep in enumerate(super().advance(start, stop), 1):
                if ranks.size > 1:
                    if steps % self.plan.sync_steps and round(sweep * size) < round(stop * size):
                        continue
                    ranks.sum(self.parameters)
                    self.parameters /= ranks.size
                    self._quantise(self._balance)
                yield sweep

    def step(self, batch: Batch, rate: float) -> None:
        objective, size = self.objective, len(batch)
        phases = np.random.default_rng(batch.seed).random(size, np.float32)
        block = QUANTISED_BLOCK if quantised.FAST else BLOCK // 4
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
            step = rate, BIAS_SHARE, objective.alpha
            self._weights.descend(self.parameters, objective.anchor, *errors, *step, part, objective.threads)

        self._on_all_threads(find_errors)
        self._on_all_threads(descend)

    def _on_all_threads(self, work: Callable[[int], None]) -> None:
        others = [self._pool.submit(work, part) for part in range(1, self.objective.threads)]
        work(0)
        for other in others:
            other.result()
