"""What a Gaussian for each class gives in closed form: an LDA, and a second-order log-linear model."""

from collections.abc import Callable
from functools import partial

import numpy as np

from loglin.features.maps import FeatureMap, Quadratic
from loglin.kernels.simd import moments
from loglin.linear.frames import FrameSet
from loglin.runtime.arrays import Doubles, Floats, Ints
from loglin.runtime.parallel import ordered_map

POOLED_WEIGHT = 300.0  # frames that the pooled covariance counts for in each class's own
RIDGE = 1e-3  # keeps constant or repeated inputs from making the covariance singular
LDA_RIDGE = 1e-6
CLASSES_AT_ONCE = 64
BLOCK = 65536  # frames sorted by class at once
PIECE = 4096
PARTS = 16  # sets of classes that threads share out; fixed, so that their number changes no sum


def _moments(
    frames: FrameSet, prepare: Callable[[Floats], Floats], slots: int, threads: int
) -> tuple[Doubles, Doubles, Doubles]:
    """Of `prepare(frames)`: each class's mean, the upper triangles of `slots` sums of outer products that
    the classes take in turn, and the covariance within the classes."""
    sums, squares = np.zeros((frames.classes, frames.dim)), np.zeros((slots, frames.dim, frames.dim))
    block = np.empty((min(len(frames), BLOCK), frames.dim), np.float32)

    def fill(at: int) -> Ints:
        inputs, labels = frames.take(frames.consecutive(slice(at, min(at + PIECE, len(frames)))))
        block[at % BLOCK :][: len(inputs)] = prepare(inputs)
        return labels

    for first in range(0, len(frames), BLOCK):
        pieces = range(first, min(first + BLOCK, len(frames)), PIECE)
        labels = np.concatenate(list(ordered_map(fill, pieces, threads)))
        # NumPy sorts 16-bit keys by radix, several times faster.
        order = np.argsort(labels.astype(np.min_scalar_type(frames.classes)), kind="stable")
        bounds = np.cumsum(np.bincount(labels + 1, minlength=frames.classes + 1))
        add = partial(moments.add, block, order, bounds, sums, squares, parts=PARTS)
        list(ordered_map(add, range(PARTS), threads))
    frames.ranks.sum(sums)
    frames.ranks.sum(squares)
    means = sums / np.maximum(frames.counts, 1)[:, None]
    return means, squares, (_symmetric(squares.sum(axis=0)) - means.T @ sums) / frames.total


def _symmetric(upper: Doubles) -> Doubles:
    return upper + np.triu(upper, 1).swapaxes(-1, -2)


def lda_bytes(dim: int, classes: int) -> int:
    """The peak memory of `estimate_lda`, on frames of this dimension."""
    return dim * (8 * dim * (PARTS + 8) + 4 * BLOCK + 24 * classes)


def estimate_lda(frames: FrameSet, dim: int, threads: int) -> Floats:
    """The `dim` directions that best separate the class means, as rows, best first.

    They make the covariance within the classes the identity.
    """
    means, _, within = _moments(frames, lambda inputs: inputs, min(PARTS, frames.classes), threads)
    shares = frames.counts / frames.total
    centred = means - shares @ means
    between = centred.T @ (shares[:, None] * centred)
    ridge = LDA_RIDGE * (np.diag(within) + LDA_RIDGE * np.trace(within) + LDA_RIDGE)
    whitening = np.linalg.inv(np.linalg.cholesky(within + np.diag(ridge)))
    directions = np.linalg.eigh(whitening @ between @ whitening.T).eigenvectors[:, ::-1]
    matrix = np.ascontiguousarray(directions[:, :dim].T @ whitening, np.float32)
    # Rounding decides an eigenvector's sign, and a run that resumes on other machines needs the same.
    matrix *= np.sign(np.take_along_axis(matrix, np.abs(matrix).argmax(axis=1, keepdims=True), 1))
    frames.ranks.broadcast_array(matrix)
    return matrix


def gaussian_scores_bytes(dim: int, classes: int, quadratic: bool, threads: int) -> int:
    """The peak memory of `gaussian_scores`, beside the parameters: its sums, and each thread's inverses."""
    matrices = classes + threads * 6 * CLASSES_AT_ONCE if quadratic else PARTS + threads * 6
    return 8 * dim * dim * matrices + 4 * dim * BLOCK


def gaussian_scores(frames: FrameSet, feature_map: FeatureMap, threads: int) -> Floats:
    """Parameters whose scores are log N(x; mean, covariance) of each class, but for a constant of the frame.

    With the precision P and the mean m, that is -x'Px / 2 + (Pm)'x + (log |P| - m'Pm) / 2.
    Without quadratic features, all classes have the pooled covariance.
    """
    dim, quadratic = feature_map.dim, Quadratic.name in feature_map.header()
    slots = frames.classes if quadratic else min(PARTS, frames.classes)
    all_means, squares, pooled = _moments(frames, feature_map.standardised, slots, threads)
    ridge = RIDGE * np.diag(np.diag(pooled) + RIDGE**2)
    counts = frames.counts[:, None, None]
    rows, columns = np.triu_indices(dim)
    parameters = np.zeros((frames.classes, feature_map.width))  # for features that are not yet normalised
    linear, products, bias = parameters[:, :dim], parameters[:, dim : dim + len(rows)], parameters[:, -1]

    def solve(at: int) -> None:
        some = slice(at, at + CLASSES_AT_ONCE)
        means, covariances = all_means[some], pooled[None]
        if quadratic:
            scatters = _symmetric(squares[some]) - counts[some] * means[:, :, None] * means[:, None, :]
            covariances = (scatters + POOLED_WEIGHT * pooled) / (counts[some] + POOLED_WEIGHT)
        precisions = np.linalg.inv(covariances + ridge)
        linear[some] = (precisions @ means[:, :, None])[:, :, 0]
        bias[some] = (np.linalg.slogdet(precisions).logabsdet - (linear[some] * means).sum(axis=1)) / 2
        if quadratic:  # x_i x_j stands for x_j x_i too
            products[some] = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)

    list(ordered_map(solve, range(0, frames.classes, CLASSES_AT_ONCE), threads))
    bias += parameters @ feature_map.mean
    parameters /= feature_map.scale
    parameters -= parameters.mean(axis=0)  # the softmax ignores this, and the weights quantise better
    return parameters.astype(np.float32)
