"""Kaldi's steps from stored features to a model's input, each on one utterance's frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loglin.runtime.arrays import Doubles, Floats

VARIANCE_FLOOR = 1e-20
SPLICED_AT_ONCE = 8192  # frames


def cmvn_statistics(features: Floats) -> Doubles:
    """In Kaldi's layout: the sums and then the count; below them, the sums of squares."""
    exact = features.astype(np.float64)
    statistics = np.zeros((2, features.shape[1] + 1))
    statistics[0] = *(np.ones(len(exact)) @ exact), len(exact)
    statistics[1, :-1] = np.einsum("ij,ij->j", exact, exact)
    return statistics


def normalise(features: Floats, statistics: Doubles, variances: bool = False) -> Floats:
    """CMVN, by statistics as `cmvn_statistics` gives them."""
    count = statistics[0, -1]
    mean = statistics[0, :-1] / count
    centred: Floats = features - mean.astype(np.float32)
    if variances:
        centred /= np.sqrt(np.maximum(statistics[1, :-1] / count - mean**2, VARIANCE_FLOOR))
    return centred


def splice(features: Floats, left: int, right: int) -> Floats:
    """Joins each frame with its neighbours, earliest first. The first and last frames are repeated."""
    frames, dimension = features.shape
    width = (left + 1 + right) * dimension
    if not frames:
        return np.empty((0, width), np.float32)
    padded = features.take(np.arange(-left, frames + right), axis=0, mode="clip")
    return sliding_window_view(padded.reshape(-1), width)[::dimension].copy()


def transform_spliced(features: Floats, left: int, right: int, matrix: Floats) -> Floats:
    """By blocks, since spliced frames are several times as large as the result."""
    result = np.empty((len(features), len(matrix)), np.float32)
    for first in range(0, len(features), SPLICED_AT_ONCE):
        before, last = min(first, left), first + SPLICED_AT_ONCE
        spliced = splice(features[first - before : last + right], left, right)
        result[first:last] = transform(spliced[before : before + SPLICED_AT_ONCE], matrix)
    return result


def resample_frames(features: Floats, ratio: float) -> Floats:
    """`ratio` times as many frames, by linear interpolation. The first frame stays where it is."""
    if ratio == 1:
        return features
    places = np.arange(max(round(len(features) * ratio), 1)) / ratio
    before = places.astype(np.intp)
    result: Floats = features.take(before, axis=0, mode="clip")
    change = features.take(before + 1, axis=0, mode="clip")
    change -= result
    change *= (places - before).astype(np.float32)[:, None]
    result += change
    return result


def delta_matrix(dimension: int, order: int, window: int) -> Floats:
    """Kaldi's deltas, as a matrix over frames spliced with a context of `order * window` on each side."""
    slope = np.arange(-window, window + 1, dtype=np.float64)
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], slope / (slope @ slope)))
    centred = [np.pad(taps, order * window - len(taps) // 2) for taps in filters]
    return np.kron(centred, np.eye(dimension)).astype(np.float32)


def transform(features: Floats, matrix: Floats) -> Floats:
    """A linear map or, if the matrix has one more column than the features, an affine one."""
    dimension = features.shape[1]
    mapped: Floats = features @ matrix[:, :dimension].T
    if matrix.shape[1] > dimension:
        mapped += matrix[:, dimension]
    return mapped
