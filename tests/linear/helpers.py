"""Small problems, and a float64 reference for them."""

import numpy as np
from scipy.special import log_softmax

from loglin.features.maps import FeatureMap
from loglin.linear.frames import Frames
from loglin.linear.objective import CrossEntropy
from loglin.linear.options import FitOptions


def blobs(samples=600, dim=3, classes=4, seed=0):
    """Overlapping classes, each with its own mean and shape."""
    shapes = np.random.default_rng(1)
    means, factors = (
        shapes.normal(size=(classes, dim)),
        np.eye(dim) + 0.4 * shapes.normal(size=(classes, dim, dim)),
    )
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=samples).astype(np.int32)
    rows = means[labels] + np.einsum("nij,nj->ni", factors[labels], random.normal(size=(samples, dim)))
    return rows.astype(np.float32), labels


def fitted_map(rows, normalise=True, **options):
    return FeatureMap.fit(rows, FitOptions(**options).feature_terms(), normalise)


def problem(alpha=0.02, threads=1, classes=4, **shape):
    rows, labels = blobs(classes=classes, **shape)
    return CrossEntropy(Frames.of(rows, labels, classes), fitted_map(rows), alpha, threads)


def reference_value(objective, parameters):
    features = objective.feature_map(objective.frames.rows).astype(np.float64)
    scores = log_softmax(features @ parameters.T, axis=1)
    penalty = objective.alpha / 2 * np.square(parameters - objective.anchor)[:, :-1].sum()
    return penalty - scores[np.arange(len(scores)), objective.frames.labels].mean()
