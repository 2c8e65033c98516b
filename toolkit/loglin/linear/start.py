"""The classifier that training starts from: zero, a Gaussian for each class, or an earlier model."""

from dataclasses import replace

import numpy as np

from loglin.errors import LoglinError
from loglin.features.maps import FeatureMap, total_width
from loglin.linear.classifier import Classifier
from loglin.linear.frames import FrameSet
from loglin.linear.gaussians import gaussian_scores, gaussian_scores_bytes
from loglin.linear.objective import check_int8, frame_metrics
from loglin.linear.options import FitOptions, feature_settings
from loglin.optim.tuning import line_search
from loglin.runtime.arrays import Doubles, Floats

NORMALISATION_FRAMES = 65536
CHOICE_FRAMES = 8192  # for choosing a single number
GAUSSIAN_SCALE = 0.4
OLD_FRAMES_A_CLASS = 10  # the most that an initial model's counts weigh in the new priors, on average
MAX_PARAMETERS = 2**28


def log_shares(counts: Doubles) -> Floats:
    """Centred log priors, finite for classes that were not seen."""
    logs = np.log(counts + 0.5)
    return np.asarray(logs - logs.mean(), np.float32)


def feature_count(dim: int, classes: int, options: FitOptions) -> int:
    """With the constant one."""
    terms = options.feature_terms()
    width, polynomials = total_width(terms, dim) - 1, total_width(terms[: options.order], dim) - 1
    if width * classes > MAX_PARAMETERS or polynomials > 2**15:
        raise LoglinError(
            f"{dim} dimensions give {width:,} features for each of {classes:,} classes, "
            "which is too many; reduce the dimension, or give `order=1`"
        )
    return width + 1


def start_bytes(frames: int, dim: int, classes: int, width: int, options: FitOptions) -> int:
    """The peak memory of `fresh_start`: first the sample for the feature map, then the Gaussians."""
    sample = min(frames, NORMALISATION_FRAMES) * (20 * dim + 8 * options.clusters)
    if options.start == "zero":
        return sample
    gaussians = gaussian_scores_bytes(dim, classes, options.order == 2, options.threads)
    return max(sample, gaussians + 3 * 4 * classes * width)


def fresh_start(train: FrameSet, held_out: FrameSet | None, options: FitOptions) -> Classifier:
    feature_count(train.dim, train.classes, options)
    terms = options.feature_terms()
    feature_map = FeatureMap.fit(train.sample(NORMALISATION_FRAMES), terms, options.normalise, options.seed)
    zeros = np.zeros((train.classes, feature_map.width), np.float32)
    zero = Classifier(feature_map, zeros, train.counts.astype(np.float64))
    if options.start == "zero":
        return zero
    gaussians = gaussian_scores(train, feature_map, options.threads)

    def scaled(scale: float) -> Classifier:
        parameters = scale * gaussians
        parameters[:, -1] += log_shares(zero.counts)
        return replace(zero, parameters=parameters)

    # Gaussians are overconfident, by a factor that depends on the features.
    validation = train if held_out is None else held_out

    def loss(scale: float) -> float:
        return frame_metrics(scaled(scale), validation, CHOICE_FRAMES, options).cross_entropy

    zero = replace(zero, quantisable=check_int8(scaled(GAUSSIAN_SCALE), train).quantisable)
    return scaled(line_search(loss, GAUSSIAN_SCALE, 1.25, moves=4))


def continued_start(initial: Classifier, train: FrameSet, options: FitOptions) -> Classifier:
    """The same likelihoods under the new data's priors. Classes that only the old data had stay seen."""
    dim = train.dim
    if (dim, train.classes) != (initial.feature_map.dim, initial.classes):
        raise LoglinError(
            f"the initial model has {initial.feature_map.dim} inputs and {initial.classes} classes, "
            f"but the data has {dim} and {train.classes}"
        )
    for name, own in feature_settings(initial.feature_map).items():
        if (given := getattr(options, name)) not in (own, getattr(FitOptions, name)):
            raise LoglinError(
                f"`{name}={given}` cannot change the features of the initial model, which has `{name}={own}`"
            )
    kept = min(1, OLD_FRAMES_A_CLASS * initial.classes / initial.counts.sum())
    counts: Doubles = initial.counts * kept + train.counts
    parameters = initial.parameters.copy()
    parameters[:, -1] += log_shares(counts) - log_shares(initial.counts)
    return Classifier(initial.feature_map, parameters, counts)
