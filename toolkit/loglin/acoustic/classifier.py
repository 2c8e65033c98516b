"""The log-linear model itself: p(class | x) = softmax(parameters @ features(x))."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loglin.acoustic.frames import FrameSet
from loglin.errors import LoglinError
from loglin.features.maps import FeatureMap
from loglin.io.store import Stored, checked_array
from loglin.kernels.simd import posteriors, quantised
from loglin.optim.objective import Batch
from loglin.runtime.arrays import Doubles, Floats, Ints
from loglin.runtime.parallel import ordered_map

BLOCK = 1024  # frames scored at once in float32: enough for BLAS to amortise its packing
QUANTISED_BLOCK = 96  # and in bytes: few enough for features and scores to stay in cache
ASSESSED_BLOCK = 4 * QUANTISED_BLOCK  # each thread holds the scores of so many
ROUNDING_LOSS = 0.02  # nats a frame that quantising may cost; on speech it costs a tenth of that


class Assessment(NamedTuple):
    cross_entropy: float  # nats a frame
    frame_error: float
    frames: int

    @classmethod
    def of(cls, tally: Doubles) -> "Assessment":
        loss, errors, frames = tally.tolist()
        return cls(loss / frames, errors / frames, int(frames))


@dataclass(frozen=True)
class Classifier:
    """Immutable, so threads may share it."""

    feature_map: FeatureMap
    parameters: Floats  # [classes, features]; the last column holds the biases
    counts: Doubles  # training frames of each class
    quantisable: bool = False  # whether 8-bit products were found to be accurate enough

    @property
    def classes(self) -> int:
        return len(self.parameters)

    def log_posteriors(self, frames: Floats, quick: bool = False) -> Floats:
        """[frames, classes]. `quick` allows 8-bit products, where they are faster and accurate."""
        if frames.ndim != 2 or (len(frames) and frames.shape[1] != self.feature_map.dim):
            raise LoglinError(
                f"the model takes {self.feature_map.dim} features a frame, not shape {frames.shape}"
            )
        return self._log_posteriors(frames, quick and self.quantisable and quantised.FAST)

    def _log_posteriors(self, frames: Floats, quick: bool) -> Floats:
        out = np.empty((len(frames), self.classes), np.float32)
        block = QUANTISED_BLOCK if quick else BLOCK
        room = quantised.Features(block, self._balance) if quick else None
        for at in range(0, len(frames), block):
            features, scores = self.feature_map(frames[at : at + block]), out[at : at + block]
            if room is None:
                np.matmul(features, self.parameters.T, out=scores)
            else:
                room.fill(features, 0)
                self._weights.score(room, 0, scores)
            posteriors.log_softmax(scores)
        return out

    def measured(self, frames: FrameSet) -> Self:
        """With `quantisable` set. Correlated inputs make large weights that cancel, and round badly."""
        sample = frames.sample(512)
        exact, rounded = (self._log_posteriors(sample, quick) for quick in (False, True))
        divergence = (np.exp(exact) * (exact - rounded)).sum(axis=1).mean()
        return replace(self, quantisable=frames.ranks.broadcast(bool(divergence <= ROUNDING_LOSS)))

    def assess(
        self, frames: FrameSet, threads: int, limit: int | None = None, quick: bool = False
    ) -> Assessment:
        """On all the frames, or on `limit` of them, evenly spaced."""

        batch = frames.spread(limit or frames.total)

        def totals(piece: Batch) -> Doubles:
            return self.tally(*frames.take(piece), quick)

        tally = sum(ordered_map(totals, batch.split(ASSESSED_BLOCK), threads), np.zeros(3))
        frames.ranks.sum(tally)
        return Assessment.of(tally)

    def tally(self, inputs: Floats, labels: Ints, quick: bool = False) -> Doubles:
        """The summed loss, the errors and the frames."""
        scores = self.log_posteriors(inputs, quick)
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
