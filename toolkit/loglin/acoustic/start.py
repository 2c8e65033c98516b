"""The classifier that training starts from: zero, a Gaussian for each class, or an earlier model."""

from dataclasses import replace
from typing import Any

import numpy as np

from loglin.acoustic.classifier import Classifier
from loglin.acoustic.frames import FrameSet
from loglin.acoustic.gaussians import gaussian_scores
from loglin.acoustic.options import FitOptions
from loglin.errors import LoglinError
from loglin.features.maps import Clusters, FeatureMap, Quadratic
from loglin.optim.tuning import descend
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import flag

NORMALISATION_FRAMES = 65536
CHOICE_FRAMES = 8192  # for choosing a single number
GAUSSIAN_SCALE = 0.4
OLD_FRAMES_A_CLASS = 10  # the most that an initial model's counts weigh in the new priors, on average
MAX_PARAMETERS = 2**28


def _log_shares(counts: Doubles) -> Floats:
    """Centred log priors, finite for classes that were not seen."""
    logs = np.log(counts + 0.5)
    return np.asarray(logs - logs.mean(), np.float32)


def feature_count(dim: int, classes: int, options: FitOptions) -> int:
    """With the constant one."""
    width = dim * (dim + 3) // 2 if options.order == 2 else dim
    if (width + options.clusters) * classes > MAX_PARAMETERS or width > 2**15:
        raise LoglinError(
            f"{dim} dimensions give {width:,} features for each of {classes:,} classes, "
            "which is too many; reduce the dimension, or use order 1"
        )
    return width + options.clusters + 1


def fresh_start(train: FrameSet, judge: FrameSet, options: FitOptions) -> Classifier:
    feature_count(train.dim, train.classes, options)
    feature_map = FeatureMap.estimate(
        train.sample(NORMALISATION_FRAMES), options.order, options.clusters, options.normalise, options.seed
    )
    zero = Classifier(
        feature_map,
        np.zeros((train.classes, feature_map.width), np.float32),
        train.counts().astype(np.float64),
    )
    if options.start == "zero":
        return zero
    gaussians = gaussian_scores(train, feature_map, options.threads)

    def scaled(scale: float) -> Classifier:
        parameters = scale * gaussians
        parameters[:, -1] += _log_shares(zero.counts)
        return replace(zero, parameters=parameters)

    # Gaussians are overconfident, by a factor that depends on the features.
    def loss(scale: float) -> float:
        found = scaled(scale).assess(judge, options.threads, CHOICE_FRAMES, quick=not options.exact)
        return found.cross_entropy

    zero = replace(zero, quantisable=scaled(GAUSSIAN_SCALE).measured(train).quantisable)
    return scaled(descend(loss, GAUSSIAN_SCALE, 1.25, moves=4))


def feature_settings(feature_map: FeatureMap) -> dict[str, Any]:
    """The options that made this map."""
    widths = {term.name: term.width(feature_map.dim) for term in feature_map.terms}
    order, clusters = 2 if Quadratic.name in widths else 1, widths.get(Clusters.name, 0)
    return {"order": order, "clusters": clusters, "normalise": feature_map.normalised}


def continued_start(initial: Classifier, train: FrameSet, options: FitOptions) -> Classifier:
    """The same likelihoods under the new data's priors. Classes that only the old data had stay seen."""
    dim = train.dim
    if (dim, train.classes) != (initial.feature_map.dim, initial.classes):
        raise LoglinError(
            f"the initial model has {initial.feature_map.dim} inputs and {initial.classes} classes, "
            f"but the data has {dim} and {train.classes}"
        )
    for name, own in feature_settings(initial.feature_map).items():
        if getattr(options, name) not in (own, getattr(FitOptions, name)):
            given, has = (flag(f"no_{name}"), "normalised ones") if own is True else (flag(name), own)
            raise LoglinError(f"{given} cannot change the features of the initial model, which has {has}")
    kept = min(1, OLD_FRAMES_A_CLASS * initial.classes / initial.counts.sum())
    counts: Doubles = initial.counts * kept + train.counts()
    parameters = initial.parameters.copy()
    parameters[:, -1] += _log_shares(counts) - _log_shares(initial.counts)
    return Classifier(initial.feature_map, parameters, counts)
