"""Fixed maps from a frame to the features of the log-linear model. Being fixed, they keep training convex."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from loglin.io.store import checked_array
from loglin.kernels.simd import expansion, posteriors
from loglin.runtime.arrays import Floats

BLOCK = 512  # frames expanded at once while measuring
CONSTANT = 1e-4  # a feature with a smaller deviation, on standardised inputs, is left unscaled


class Term(Protocol):
    """A group of features."""

    name: ClassVar[str]

    def width(self, dim: int) -> int: ...

    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        """Writes the features to `out`, from `column` on."""


@dataclass(frozen=True)
class Linear:
    name: ClassVar[str] = "linear"

    def width(self, dim: int) -> int:
        return dim

    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        out[:, column : column + inputs.shape[1]] = inputs


@dataclass(frozen=True)
class Quadratic:
    """x[i] * x[j] for i <= j, in the order of `numpy.triu_indices`."""

    name: ClassVar[str] = "quadratic"

    def width(self, dim: int) -> int:
        return dim * (dim + 1) // 2

    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        expansion.products(inputs, out, column)


@dataclass(frozen=True)
class Clusters:
    """Soft assignments to k-means centres, with which a class can have several modes."""

    name: ClassVar[str] = "clusters"
    centres: Floats

    @classmethod
    def estimate(cls, inputs: Floats, count: int, random: "np.random.Generator", iterations: int = 5) -> Self:
        centres = random.choice(inputs, count, replace=count > len(inputs))
        for _ in range(iterations):
            nearest = cls(centres)._closeness(inputs).argmax(axis=1)
            sums = centres.copy()  # the old centre counts as a member, so no cluster is empty
            np.add.at(sums, nearest, inputs)
            centres = (sums / (1 + np.bincount(nearest, minlength=count))[:, None]).astype(np.float32)
        return cls(centres)

    def _closeness(self, inputs: Floats) -> Floats:
        """-|x - centre|^2 / 2, but for a constant of the frame."""
        closeness: Floats = inputs @ self.centres.T - np.square(self.centres).sum(axis=1) / 2
        return closeness

    def width(self, dim: int) -> int:
        return len(self.centres)

    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        scores = self._closeness(inputs)
        scores *= 0.5  # softer than unit Gaussians, so that neighbours overlap
        posteriors.log_softmax(scores)
        np.exp(scores.clip(min=-40), out=out[:, column : column + len(self.centres)])


TERMS: dict[str, Any] = {term.name: term for term in (Linear, Quadratic, Clusters)}
STATISTICS = ("input_mean", "input_scale", "mean", "scale")


@dataclass(frozen=True)
class FeatureMap:
    """x -> ([terms(z), 1] - mean) * scale, where z = (x - input_mean) * input_scale."""

    terms: tuple[Term, ...]
    input_mean: Floats
    input_scale: Floats
    mean: Floats
    scale: Floats

    @classmethod
    def estimate(
        cls, sample: Floats, order: int = 2, clusters: int = 0, normalise: bool = True, seed: int = 0
    ) -> "FeatureMap":
        """The map whose features have zero mean and unit variance on `sample`, if `normalise`."""
        dim = sample.shape[1]
        shift, factor = np.zeros(dim, np.float32), np.ones(dim, np.float32)
        if normalise:
            deviation = sample.std(axis=0, dtype=np.float64)
            shift[:] = sample.mean(axis=0, dtype=np.float64)
            np.divide(1, deviation, out=factor, where=deviation > 1e-6 * np.abs(shift))
        terms: tuple[Term, ...] = (Linear(), Quadratic())[:order]
        if clusters:
            terms += (Clusters.estimate((sample - shift) * factor, clusters, np.random.default_rng(seed)),)
        width = sum(term.width(dim) for term in terms) + 1
        plain = cls(terms, shift, factor, np.zeros(width, np.float32), np.ones(width, np.float32))
        return plain._normalised(sample) if normalise else plain

    def _normalised(self, sample: Floats) -> "FeatureMap":
        mean, power = np.zeros((2, self.width))
        for at in range(0, len(sample), BLOCK):
            features = self(sample[at : at + BLOCK])
            mean += features.sum(axis=0) / len(sample)
            power += np.einsum("nd,nd->d", features, features) / len(sample)
        deviation = np.sqrt(np.maximum(power - mean**2, 0))
        varies = deviation > np.maximum(CONSTANT, 0.01 * np.abs(mean))  # less is rounding
        mean[-1] = 0
        scale = 1 / np.where(varies, deviation, 1)
        return replace(self, mean=mean.astype(np.float32), scale=scale.astype(np.float32))

    @property
    def dim(self) -> int:
        return len(self.input_mean)

    @property
    def width(self) -> int:
        """The number of features, with the constant one."""
        return len(self.mean)

    @property
    def normalised(self) -> bool:
        return bool(self.mean.any() or (self.scale != 1).any() or (self.input_scale != 1).any())

    def standardised(self, frames: Floats) -> Floats:
        return np.ascontiguousarray((frames - self.input_mean) * self.input_scale, np.float32)

    def __call__(self, frames: Floats) -> Floats:
        inputs = self.standardised(frames)
        out = np.empty((len(inputs), self.width), np.float32)
        column = 0
        for term in self.terms:
            term.fill(inputs, out, column)
            column += term.width(self.dim)
        out[:, -1] = 1
        expansion.standardise(out, self.mean, self.scale)
        return out

    def header(self) -> list[str]:
        return [term.name for term in self.terms]

    def arrays(self) -> dict[str, Floats]:
        own = {f"map.{name}": getattr(self, name) for name in STATISTICS}
        return own | {
            f"map.{term.name}.{key}": value for term in self.terms for key, value in vars(term).items()
        }

    @classmethod
    def from_stored(cls, header: list[str], arrays: Mapping[str, NDArray[Any]]) -> Self:
        dim = len(checked_array(arrays, "map.input_mean", np.float32, None))

        def term(name: str) -> Any:
            if name == Clusters.name:
                return Clusters(checked_array(arrays, "map.clusters.centres", np.float32, None, dim))
            return TERMS[name]()

        terms = tuple(map(term, header))
        width = sum(term.width(dim) for term in terms) + 1
        sizes = zip(STATISTICS, (dim, dim, width, width), strict=True)
        return cls(terms, *(checked_array(arrays, f"map.{name}", np.float32, size) for name, size in sizes))
