"""Fixed maps from a frame to the features of the log-linear model. Being fixed, they keep training convex."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from loglin.errors import LoglinError
from loglin.io.store import checked_array
from loglin.kernels.simd import expansion, posteriors
from loglin.runtime.arrays import Floats

BLOCK = 512  # frames expanded at once while measuring
CONSTANT = 1e-4  # a feature with a smaller deviation, on standardised inputs, is left unscaled
K_MEANS_ITERATIONS = 5
STATISTICS = ("input_mean", "input_scale", "mean", "scale")

TERMS: dict[str, type[Term]] = {}


class Term(ABC):
    """A group of features of the log-linear model.

    A new kind is a subclass with `name`, `width` and `fill`. Defining it registers it, so that
    `FitOptions.terms` can name it and models that have it can be loaded. One that learns from the data
    is a dataclass with a `fit`. Its fields have defaults, and are stored with the model as arrays.

    Examples
    --------
    >>> import loglin, numpy as np
    >>> class Magnitudes(loglin.Term):
    ...     name = "magnitudes"
    ...
    ...     def width(self, dim):
    ...         return dim
    ...
    ...     def fill(self, inputs, out, column):
    ...         out[:, column : column + inputs.shape[1]] = np.abs(inputs)
    >>> model = loglin.LogLinearClassifier(order=1, terms=("magnitudes",), optimizer="lbfgs")
    >>> model.fit([[-2], [0], [2]], ["far", "near", "far"]).predict([[-3], [0]]).tolist()
    ['far', 'near']
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        TERMS[cls.name] = cls

    @abstractmethod
    def width(self, dim: int) -> int:
        """The number of features, for inputs of this dimension. It is the same before and after `fit`."""

    @abstractmethod
    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        """Writes the features of these standardised inputs to `out`, from `column` on."""

    def fit(self, inputs: Floats, random: np.random.Generator) -> Self:
        """The term as learned from a sample of standardised inputs."""
        return self

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What is stored with a model."""
        return {key: np.asarray(value) for key, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], dim: int) -> Self:
        """The term again, from what `arrays` gave."""
        return cls(**{key: array if array.ndim else array.item() for key, array in arrays.items()})


class Linear(Term):
    name = "linear"

    def width(self, dim: int) -> int:
        return dim

    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        out[:, column : column + inputs.shape[1]] = inputs


class Quadratic(Term):
    """x[i] * x[j] for i <= j, in the order of `numpy.triu_indices`."""

    name = "quadratic"

    def width(self, dim: int) -> int:
        return dim * (dim + 1) // 2

    def fill(self, inputs: Floats, out: Floats, column: int) -> None:
        expansion.products(inputs, out, column)


@dataclass(frozen=True)
class Clusters(Term):
    """Soft assignments to k-means centres, with which a class can have several modes."""

    name = "clusters"
    centres: Floats  # before `fit`, only their number counts

    def fit(self, inputs: Floats, random: np.random.Generator) -> Self:
        count = len(self.centres)
        centres = random.choice(inputs, count, replace=count > len(inputs))
        for _ in range(K_MEANS_ITERATIONS):
            nearest = Clusters(centres)._closeness(inputs).argmax(axis=1)
            sums = centres.copy()  # the old centre counts as a member, so no cluster is empty
            np.add.at(sums, nearest, inputs)
            centres = (sums / (1 + np.bincount(nearest, minlength=count))[:, None]).astype(np.float32)
        return replace(self, centres=centres)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], dim: int) -> Self:
        return cls(checked_array(arrays, "centres", np.float32, None, dim))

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


def term_class(name: str) -> type[Term]:
    if name not in TERMS:
        raise LoglinError(f"the feature term '{name}' is not defined; import the module that has its class")
    return TERMS[name]


def total_width(terms: Sequence[Term], dim: int) -> int:
    """The number of features, with the constant one."""
    return sum(term.width(dim) for term in terms) + 1


@dataclass(frozen=True)
class FeatureMap:
    """x -> ([terms(z), 1] - mean) * scale, where z = (x - input_mean) * input_scale."""

    terms: tuple[Term, ...]
    input_mean: Floats
    input_scale: Floats
    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, sample: Floats, terms: Sequence[Term], normalise: bool = True, seed: int = 0) -> FeatureMap:
        """The map whose features have zero mean and unit variance on `sample`, if `normalise`."""
        dim = sample.shape[1]
        shift, factor = np.zeros(dim, np.float32), np.ones(dim, np.float32)
        if normalise:
            deviation = sample.std(axis=0, dtype=np.float64)
            shift[:] = sample.mean(axis=0, dtype=np.float64)
            np.divide(1, deviation, out=factor, where=deviation > 1e-6 * np.abs(shift))
        inputs, random = (sample - shift) * factor, np.random.default_rng(seed)
        terms, width = tuple(term.fit(inputs, random) for term in terms), total_width(terms, dim)
        plain = cls(terms, shift, factor, np.zeros(width, np.float32), np.ones(width, np.float32))
        return plain._normalised(sample) if normalise else plain

    def _normalised(self, sample: Floats) -> FeatureMap:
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

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {f"map.{name}": getattr(self, name) for name in STATISTICS}
        for term in self.terms:
            arrays |= {f"map.{term.name}.{key}": array for key, array in term.arrays().items()}
        return arrays

    @classmethod
    def from_stored(cls, header: list[str], arrays: Mapping[str, NDArray[Any]]) -> Self:
        dim, terms = len(checked_array(arrays, "map.input_mean", np.float32, None)), []
        for name in header:
            prefix = f"map.{name}."
            own = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
            terms.append(term_class(name).from_arrays(own, dim))
        width = total_width(terms, dim)
        sizes = zip(STATISTICS, (dim, dim, width, width), strict=True)
        return cls(
            tuple(terms), *(checked_array(arrays, f"map.{name}", np.float32, size) for name, size in sizes)
        )
