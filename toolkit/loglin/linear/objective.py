"""The training criterion, and the other measures of a classifier on labelled frames."""

from dataclasses import replace

import numpy as np

from loglin.features.maps import FeatureMap
from loglin.kernels.simd import posteriors
from loglin.linear.classifier import INT8_BLOCK, Classifier, FrameMetrics
from loglin.linear.frames import FrameSet
from loglin.linear.options import FitOptions
from loglin.optim.objective import Array, Batch, Evaluation
from loglin.optim.summation import mean_over
from loglin.runtime.arrays import Doubles, Floats, Longs
from loglin.runtime.parallel import ordered_map

BIAS_SHARE = 0.1  # of the rate
METRICS_BLOCK = 4 * INT8_BLOCK  # each thread holds the scores of so many frames
MAX_INT8_LOSS = 0.02  # nats per frame; on speech, quantising costs a tenth of that


def frame_metrics(model: Classifier, frames: FrameSet, limit: int, options: FitOptions) -> FrameMetrics:
    """On at most `limit` of the frames, evenly spaced."""

    def sums(piece: Batch) -> Doubles:
        return model.metric_sums(*frames.take(piece), int8=not options.exact)

    pieces = frames.evenly_spaced(limit).split(METRICS_BLOCK)
    totals = sum(ordered_map(sums, pieces, options.threads), np.zeros(3))
    frames.ranks.sum(totals)
    return FrameMetrics.of(totals)


def check_int8(model: Classifier, frames: FrameSet) -> Classifier:
    """With `quantisable` set. Correlated inputs make large weights that cancel, and round badly."""
    accurate = model.int8_loss(frames.sample(512)) <= MAX_INT8_LOSS
    return replace(model, quantisable=frames.ranks.broadcast(accurate))


class CrossEntropy:
    """F = -mean(log p(label | x)) + alpha/2 |weights - anchor|^2. The biases are not penalised."""

    def __init__(
        self,
        frames: FrameSet,
        feature_map: FeatureMap,
        alpha: float,
        threads: int,
        anchor: Floats | None = None,
    ) -> None:
        self.frames, self.feature_map, self.alpha, self.threads = frames, feature_map, alpha, threads
        self.size, self.ranks = frames.total, frames.ranks
        self.anchor = np.zeros((frames.classes, feature_map.width), np.float32) if anchor is None else anchor
        self.curvature = float(np.square(feature_map(frames.sample(1024))).sum(axis=1).mean())
        self.relative_rates: Array = np.ones(feature_map.width, np.float32)
        self.relative_rates[-1] = BIAS_SHARE

    def evenly_spaced(self, limit: int) -> Batch:
        return self.frames.evenly_spaced(limit)

    def stretch(self, number: int, count: int) -> Batch:
        length = len(self.frames)
        return self.frames.consecutive(slice(length * number // count, length * (number + 1) // count))

    def shuffled(self, seed: int, position: int, count: int) -> Longs:
        return self.frames.shuffled(seed, position, count)

    def value(self, parameters: Array, batch: Batch | None = None) -> float:
        (loss,) = self._means(parameters, batch, derivatives=0)
        return float(loss) + self._penalty(self._offset(parameters))

    def evaluate(self, parameters: Array, batch: Batch | None = None, diagonal: bool = False) -> Evaluation:
        loss, gradient, *curvature = self._means(parameters, batch, derivatives=2 if diagonal else 1)
        offset = self._offset(parameters)
        found = Evaluation(float(loss) + self._penalty(offset), gradient, *curvature)
        offset *= self.alpha
        found.gradient += offset
        if found.diagonal is not None:
            found.diagonal[:, :-1] += self.alpha
        return found

    def _offset(self, parameters: Array) -> Array:
        offset = parameters - self.anchor
        offset[:, -1] = 0
        return offset

    def _penalty(self, offset: Array) -> float:
        return self.alpha / 2 * float(np.vdot(offset, offset))

    def _means(self, parameters: Array, batch: Batch | None, derivatives: int) -> list[Array]:
        """The loss, then its gradient and its Hessian's diagonal, as far as asked."""
        weights = parameters.astype(np.float32, copy=False)

        def terms(piece: slice) -> list[Array]:
            inputs, labels = self.frames.take(
                self.frames.consecutive(piece) if batch is None else batch[piece]
            )
            features = self.feature_map(inputs)
            errors = features @ weights.T
            found: list[Array] = [np.array(posteriors.errors(errors, labels))]
            if derivatives > 0:
                found.append(errors.T @ features)
            if derivatives > 1:
                np.abs(errors, out=errors)  # p or 1 - p: either gives the variance p (1 - p)
                errors *= 1 - errors
                found.append(errors.T @ np.square(features, out=features))
            return found

        count = len(self.frames if batch is None else batch)
        return mean_over(count, terms, self.threads, self.ranks, parameters.dtype)
