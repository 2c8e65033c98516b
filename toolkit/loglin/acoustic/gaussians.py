"""A closed-form start: a Gaussian for each class is a second-order log-linear model."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from loglin.acoustic.frames import Frames
from loglin.arrays import Doubles, Floats
from loglin.features.maps import FeatureMap, Quadratic
from loglin.optim.objective import Batch
from loglin.parallel import ordered_map

POOLED_WEIGHT = 300.0  # frames that the pooled covariance counts for in each class's own
RIDGE = 1e-3  # keeps constant or repeated inputs from making the covariance singular
FRAMES_OF_A_CLASS = 8192  # more would not change its moments
CLASSES_AT_ONCE = 64


def _class_moments(
    frames: Frames, prepare: Callable[[Floats], Floats], threads: int
) -> Iterator[tuple[Doubles, Doubles]]:
    """For each class, the mean of `prepare(frames)` and the sum of outer products about it."""
    counts = frames.counts()
    # NumPy sorts 16-bit keys by radix, several times faster.
    order = np.argsort(frames.labels.astype(np.min_scalar_type(frames.classes)), kind="stable")
    firsts = np.cumsum(counts) - counts

    def measure(label: int) -> tuple[Doubles, Doubles]:
        members = order[firsts[label] + Batch.spread(counts[label], FRAMES_OF_A_CLASS).indices]
        inputs = prepare(frames[Batch(members, int(firsts[label]))])
        share = 1 / max(len(inputs), 1)
        mean = np.full(len(inputs), share, np.float32) @ inputs
        inputs -= mean
        return mean.astype(np.float64), (inputs.T @ inputs).astype(np.float64) * counts[label] * share

    groups = np.array_split(np.arange(frames.classes), -(-frames.classes // CLASSES_AT_ONCE))
    return chain.from_iterable(ordered_map(lambda labels: list(map(measure, labels)), groups, threads))


def pooled_moments(frames: Frames, threads: int) -> tuple[Doubles, Doubles, Doubles]:
    """The classes' counts and means, and the covariance within them."""
    means, within = [], np.zeros(())
    for mean, scatter in _class_moments(frames, lambda inputs: inputs, threads):
        means.append(mean)
        within = within + scatter / len(frames)
    return frames.counts().astype(np.float64), np.array(means), within


def gaussian_scores(frames: Frames, feature_map: FeatureMap, threads: int) -> Floats:
    """Parameters whose scores are log N(x; mean, covariance) of each class, but for a constant of the frame.

    Without quadratic features, all classes have the pooled covariance.
    """
    dim, quadratic = feature_map.dim, Quadratic.name in feature_map.header()
    if quadratic:
        moments = _class_moments(frames, feature_map.standardised, threads)
        all_means, all_scatters = map(np.array, zip(*moments, strict=True))
        pooled = all_scatters.sum(axis=0) / len(frames)
    else:
        _, all_means, pooled = pooled_moments(frames, threads)
        all_means = (all_means - feature_map.input_mean) * feature_map.input_scale
        pooled = pooled * np.outer(feature_map.input_scale, feature_map.input_scale)
    ridge = RIDGE * np.diag(np.diag(pooled) + RIDGE**2)
    counts = frames.counts()
    rows, columns = np.triu_indices(dim)
    raw = np.zeros((frames.classes, feature_map.width))
    for at in range(0, frames.classes, CLASSES_AT_ONCE):
        some = slice(at, at + CLASSES_AT_ONCE)
        own, means, covariances = raw[some], all_means[some], pooled[None]
        if quadratic:
            covariances = (all_scatters[some] + POOLED_WEIGHT * pooled) / (
                counts[some, None, None] + POOLED_WEIGHT
            )
        precisions = np.linalg.inv(covariances + ridge)
        own[:, :dim] = (precisions @ means[:, :, None])[:, :, 0]
        own[:, -1] = (np.linalg.slogdet(precisions).logabsdet - (own[:, :dim] * means).sum(axis=1)) / 2
        if quadratic:
            own[:, dim : dim + len(rows)] = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
    raw[:, -1] += raw @ feature_map.mean
    raw /= feature_map.scale
    raw -= raw.mean(axis=0)  # the softmax ignores this, and the weights quantise better
    return raw.astype(np.float32)
