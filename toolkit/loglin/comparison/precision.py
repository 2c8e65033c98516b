"""The paper's test of rounding errors: optimisers in another precision than their own."""

from collections.abc import Generator

import numpy as np

from loglin.kernels.simd import posteriors, running_sum
from loglin.linear.objective import CrossEntropy
from loglin.optim.base import BatchOptimizer, Optimizer
from loglin.optim.objective import Array, Batch, Evaluation
from loglin.optim.summation import LARGEST_PIECE


def in_precision(
    precision: str, method: type[Optimizer], objective: CrossEntropy
) -> tuple[type[Optimizer], CrossEntropy]:
    """The same method and objective, computed in "float32" or "float64" throughout."""
    types = dict.fromkeys(("precision", "secant_precision"), np.dtype(precision).type)
    kind = _FrameByFrame if precision == "float32" else _DoublePrecision
    same = objective.frames, objective.feature_map, objective.alpha, objective.threads, objective.anchor
    bases = (_InOneSum, method) if issubclass(method, BatchOptimizer) else (method,)
    return type(method.__name__, bases, types), kind(*same)


class _InOneSum(BatchOptimizer):
    """Stretches that are summed apart would round less than the paper's single total."""

    def evaluate(self, point: Array) -> Generator[float, None, Evaluation]:
        yield from ()
        return self.objective.evaluate(point)


class _FrameByFrame(CrossEntropy):
    """Adds each frame's gradient to one float32 total. It gives no diagonal."""

    def _means(self, parameters: Array, batch: Batch | None, derivatives: int) -> list[Array]:
        if not derivatives:
            return super()._means(parameters, batch, derivatives)
        batch = self.frames.consecutive(slice(0, len(self.frames))) if batch is None else batch
        loss, total = 0.0, np.zeros(parameters.shape, np.float32)
        for piece in batch.split(LARGEST_PIECE):
            inputs, labels = self.frames.take(piece)
            features = self.feature_map(inputs)
            errors = features @ parameters.astype(np.float32, copy=False).T
            loss += posteriors.errors(errors, labels)
            running_sum.add(errors, features, total)
        return [np.array(loss / len(batch)), total / len(batch)]


class _DoublePrecision(CrossEntropy):
    """Takes the products, the softmax and the sums of a mini-batch in float64."""

    def _means(self, parameters: Array, batch: Batch | None, derivatives: int) -> list[Array]:
        if batch is None or not derivatives:
            return super()._means(parameters, batch, derivatives)
        inputs, labels = self.frames.take(batch)
        features, own = self.feature_map(inputs).astype(np.float64), (np.arange(len(labels)), labels)
        scores = features @ parameters.T
        scores -= scores.max(axis=1, keepdims=True)
        shares = np.exp(scores)
        sums = shares.sum(axis=1)
        shares /= sums[:, None]
        diagonal = [(shares * (1 - shares)).T @ np.square(features)] if derivatives > 1 else []
        shares[own] -= 1
        totals = np.array(np.sum(np.log(sums) - scores[own])), shares.T @ features, *diagonal
        return [total / len(labels) for total in totals]
