"""SGD with 8-bit products and sampled errors. Its steps have SGD's mean, at a fraction of the cost."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from loglin.acoustic.classifier import BLOCK, QUANTISED_BLOCK, column_balance
from loglin.acoustic.objective import BIAS_SHARE, CrossEntropy
from loglin.kernels.simd import posteriors, quantised
from loglin.optim.base import Plan, StochasticOptimizer
from loglin.optim.objective import Array, Batch
from loglin.parallel import single_threaded_blas

DRAWS = 24  # from each frame's posteriors


class QuickSgd(StochasticOptimizer):
    """Threads share out the frames to find the errors, then the classes to apply them.

    No sum depends on who does what, so the result is the same for any number of threads.
    """

    objective: CrossEntropy

    def __init__(self, objective: CrossEntropy, parameters: Array, plan: Plan) -> None:
        super().__init__(objective, parameters, plan)
        self._balance = column_balance(self.parameters)
        self._weights = quantised.Weights(self.parameters, self._balance)
        self._features = quantised.Features(plan.batch_size, self._balance)
        self._classes = np.empty((plan.batch_size, DRAWS + 1), np.int32)
        self._errors = np.empty((plan.batch_size, DRAWS + 1), np.float32)

    def advance(self, start: float, stop: float) -> Iterator[float]:
        # One pool for all the steps: they are too short to start threads for.
        with single_threaded_blas(), ThreadPoolExecutor(self.objective.threads) as self._pool:
            yield from super().advance(start, stop)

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
                features, out = objective.feature_map(objective.frames[piece]), scores[: len(piece)]
                self._features.fill(features, first)
                if quantised.FAST:
                    self._weights.score(self._features, first, out)
                else:
                    np.matmul(features, self.parameters.T, out=out)
                labels = objective.frames.labels[piece.indices]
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
