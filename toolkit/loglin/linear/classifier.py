"""The log-linear model itself: p(class | x) = softmax(parameters @ features(x))."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loglin.errors import LoglinError
from loglin.features.maps import FeatureMap
from loglin.io.store import Stored, checked_array
from loglin.kernels.simd import posteriors, quantised
from loglin.runtime.arrays import Doubles, Floats, Ints

BLOCK = 1024  # frames scored at once in float32: enough for BLAS to amortise its packing
INT8_BLOCK = 96  # and in bytes: few enough for features and scores to stay in cache


class FrameMetrics(NamedTuple):
    """The cross-entropy in nats per frame, the share of frames that are wrong, and the number of frames."""

    cross_entropy: float
    frame_error: float
    frames: int

    @classmethod
    def of(cls, totals: Doubles) -> FrameMetrics:
        loss, errors, frames = totals.tolist()
        return cls(loss / frames, errors / frames, int(frames))


@dataclass(frozen=True)
class Classifier:
    """Immutable, so threads may share it."""

    feature_map: FeatureMap
    parameters: Floats  # [classes, features]; the last column holds the biases
    counts: Doubles  # training frames of each class
    quantisable: bool = False  # whether 8-bit products were found to be accurate enough

    def __repr__(self) -> str:
        return f"<Classifier: {self.classes:,} classes, {self.feature_map.width - 1:,} features>"

    @property
    def classes(self) -> int:
        return len(self.parameters)

    def log_posteriors(self, frames: Floats, int8: bool = False) -> Floats:
        """[frames, classes]. `int8` allows 8-bit products, where they are faster and accurate."""
        if frames.ndim != 2 or (len(frames) and frames.shape[1] != self.feature_map.dim):
            raise LoglinError(
                f"the model takes {self.feature_map.dim} features per frame, not the shape {frames.shape}"
            )
        return self._log_posteriors(frames, int8 and self.quantisable and quantised.FAST)

    def _log_posteriors(self, frames: Floats, int8: bool) -> Floats:
        out = np.empty((len(frames), self.classes), np.float32)
        block = INT8_BLOCK if int8 else BLOCK
        rounded = quantised.Features(block, self._balance) if int8 else None
        for at in range(0, len(frames), block):
            features, scores = self.feature_map(frames[at : at + block]), out[at : at + block]
            if rounded is None:
                np.matmul(features, self.parameters.T, out=scores)
            else:
                rounded.fill(features, 0)
                self._weights.score(rounded, 0, scores)
            posteriors.log_softmax(scores)
        return out

    def int8_loss(self, frames: Floats) -> float:
        """The mean divergence, in nats, of the posteriors by 8-bit products from the exact ones."""
        exact, rounded = (self._log_posteriors(frames, int8) for int8 in (False, True))
        return float((np.exp(exact) * (exact - rounded)).sum(axis=1).mean())

    def metric_sums(self, inputs: Floats, labels: Ints, int8: bool = False) -> Doubles:
        """The summed loss, the errors and the frames, for `FrameMetrics.of`."""
        scores = self.log_posteriors(inputs, int8)
        loss = -scores[np.arange(len(labels)), labels].sum(dtype=np.float64)
        return np.array([loss, np.count_nonzero(scores.argmax(axis=1) != labels), len(labels)])

    @cached_property
    def _balance(self) -> Floats:
        return column_balance(self.parameters)

    @cached_property
    def _weights(self) -> quantised.Weights:
        return quantised.Weights(self.parameters, self._balance)

    def header(self) -> dict[str, Any]:
        return {"terms": self.feature_map.header(), "quantisable": self.quantisable}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"parameters": self.parameters, "counts": self.counts, **self.feature_map.arrays()}

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        feature_map = FeatureMap.from_stored(stored.header["terms"], stored.arrays)
        parameters = checked_array(stored.arrays, "parameters", np.float32, None, feature_map.width)
        counts = checked_array(stored.arrays, "counts", stored.arrays["counts"].dtype, len(parameters))
        if counts.min() < 0:
            raise LoglinError("a class has a negative count")
        return cls(feature_map, parameters, counts, bool(stored.header.get("quantisable")))


def column_balance(parameters: Floats) -> Floats:
    """Factors that split each column's size evenly between its weights and its feature, for quantising."""
    weights = parameters[:, :-1]
    power = np.einsum("cd,cd->d", weights, weights)
    typical = float(power.mean())
    balance: Floats = (power / typical + 0.1) ** 0.25 if typical > 0 else np.ones_like(power)
    return balance
