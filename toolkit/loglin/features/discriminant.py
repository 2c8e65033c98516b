"""A projection of wide features on which a first-order model learns from little data."""

from collections.abc import Iterable

import numpy as np

from loglin.runtime.arrays import Floats, Ints

RIDGE = 1e-3  # of each input's variance, since normalised layers leave a direction with none


def discriminant_bytes(width: int, classes: int) -> int:
    return 8 * width * (7 * width + 2 * classes)


def discriminant_projection(blocks: Iterable[tuple[Floats, Ints]], classes: int, dim: int) -> Floats | None:
    """An affine matrix onto the `dim` directions that tell the classes apart best; None without frames.

    They are those of LDA: uncorrelated, which lets SGD converge in a sweep or two. Each is scaled so that its
    variance is the share of it that lies between the classes. Training then fits the telling directions first
    and the noisy ones last.
    """
    from scipy.linalg import eigh

    counts = np.zeros(classes)
    for frames, labels in blocks:
        if not counts.any():  # any point near the mean keeps the products precise
            origin, width = frames.mean(axis=0), frames.shape[1]
            scatter, sums = np.zeros((width, width)), np.zeros((classes, width))
        centred = frames - origin
        scatter += centred.T @ centred
        present, places = np.unique(labels, return_inverse=True)
        sums[present] += (places == np.arange(len(present))[:, None]).astype(np.float32) @ centred
        counts += np.bincount(labels, minlength=classes)
    if not (total := counts.sum()):
        return None
    mean = sums.sum(axis=0) / total
    covariance = scatter / total - np.outer(mean, mean)
    variances = np.diag(covariance)
    covariance += np.diag(RIDGE * np.where(variances > 0, variances, 1))
    weighted_means = (sums - np.outer(counts, mean)) / np.sqrt(np.maximum(counts, 1) * total)[:, None]
    shares, directions = eigh(weighted_means.T @ weighted_means, covariance)
    matrix = directions.T[::-1][:dim] * np.sqrt(np.maximum(shares[::-1][:dim, None], 1e-12))
    # Rounding decides an eigenvector's sign, and a run that resumes on other machines needs the same.
    matrix *= np.sign(np.take_along_axis(matrix, np.abs(matrix).argmax(axis=1, keepdims=True), 1))
    return np.column_stack([matrix, -matrix @ (origin + mean)]).astype(np.float32)
