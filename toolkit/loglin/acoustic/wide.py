"""Features that the alignments' own pipeline cannot take: wide ones, and those at another frame rate.

They get a pipeline that is estimated from a sample. Wide ones get a first-order model too.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from loglin.acoustic.alignments import Alignments, length_tolerance
from loglin.acoustic.options import TrainOptions
from loglin.errors import InputError, LoglinError
from loglin.features.discriminant import discriminant_bytes, discriminant_projection
from loglin.features.maps import FeatureMap
from loglin.features.pipeline import MAX_FRAME_RATIO, WIDE, FeaturePipeline
from loglin.features.transforms import resample_frames, splice
from loglin.io.files import PathLike
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir, job_files
from loglin.kaldi.transitions import TransitionModel
from loglin.linear.classifier import Classifier
from loglin.linear.frames import FrameSet
from loglin.linear.start import NORMALISATION_FRAMES, log_shares
from loglin.runtime.arrays import Doubles, Floats, Ints, Longs
from loglin.runtime.memory import memory_budget, memory_limit, require_memory
from loglin.runtime.parallel import single_threaded_blas

log = logging.getLogger(__name__)

PROBED_UTTERANCES = 16
LARGEST_DENOMINATOR = 5  # of a ratio of frame rates
# The frames spliced on either side, and the dimensions that are kept of them.
WIDE_CONTEXT, WIDE_DIM = 1, 384
NARROW_CONTEXT, NARROW_DIM = 2, 45
SAMPLE_FRAMES = 300_000
BLOCK = 4096
RATE = 1.5  # times SGD's natural one. Trials of rates choose more, which fits the noisy directions


def _probe(data: PathLike, ali_dir: PathLike) -> tuple[int, float]:
    """The dimension, and the aligned frames for each stored one. Faults are left to the reading proper."""
    with suppress(LoglinError):
        listed = set(DataDir(data).utterances)
        every = (each for path in job_files(ali_dir, "ali", ".gz") for each in read_alignments(path))
        known = ((key, len(ids)) for key, ids in every if key in listed and len(ids))
        aligned = dict(islice(known, PROBED_UTTERANCES))
        shapes = {key: each.shape for key, each in DataDir(data, only=aligned).features() if len(each)}
        if shapes:
            lengths = np.array([(shape[0], aligned[key]) for key, shape in shapes.items()])
            return min(dim for _, dim in shapes.values()), frame_ratio(*lengths.T)
    return 0, 1


def frame_ratio(stored: Longs, aligned: Longs) -> float:
    """The simplest fraction that turns most of the stored lengths into the aligned ones, or else 1."""
    median = float(np.median(aligned / stored))
    for ratio in 1, *(round(median * each) / each for each in range(1, LARGEST_DENOMINATOR + 1)):
        fitting = np.abs(np.rint(stored * ratio) - aligned) <= length_tolerance(ratio)
        if 1 / MAX_FRAME_RATIO <= ratio <= MAX_FRAME_RATIO and fitting.mean() >= 0.5:
            # Utterances of like lengths that all lack the same number of frames can pass for another rate.
            is_cut = _spread(aligned - stored) + 0.5 < _spread(aligned - stored * float(ratio))
            return 1 if is_cut else ratio
    return 1


def _spread(values: Longs | Doubles) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def own_pipeline(
    data: PathLike, ali_dir: PathLike, transitions: TransitionModel, options: TrainOptions
) -> FeaturePipeline | None:
    """None for features that are to go through the pipeline of `ali_dir`."""
    dim, ratio = _probe(data, ali_dir)
    if transitions.is_chain or (dim <= WIDE and ratio == 1):
        return None
    theirs = FeaturePipeline.from_directory(ali_dir, cmvn_only=True)
    if ratio == 1 and theirs.matrix is not None and len(theirs.matrix) <= WIDE and not options.lda_dim:
        with suppress(LoglinError):
            theirs.projection(dim)
            return None  # the GMM was trained on these very features
    context, kept = (WIDE_CONTEXT, WIDE_DIM) if dim > WIDE else (NARROW_CONTEXT, NARROW_DIM)
    context = context if options.lda_context == TrainOptions.lda_context else options.lda_context
    window = dim * (2 * context + 1)
    if (options.lda_dim or 0) > window:
        raise LoglinError(f"`lda_dim` must be at most the {window} dimensions of the spliced frames")
    pipeline = FeaturePipeline(
        norm_means=dim <= WIDE and theirs.norm_means,
        norm_vars=dim <= WIDE and theirs.norm_vars,
        left_context=context,
        right_context=context,
        frame_ratio=ratio,
    )
    needed = discriminant_bytes(window, transitions.num_pdfs)
    limit = memory_budget(options.memory) if options.memory else memory_limit()
    what = f"projecting {window:,} spliced features"
    require_memory(needed, what, "; raise `memory`, or lower `lda_context`", limit)
    sample = _sample(Alignments(DataDir(data), ali_dir, transitions, quiet=True), pipeline, dim)
    kept = options.lda_dim or min(kept, dim * (context + 1))
    with single_threaded_blas():
        matrix = discriminant_projection(sample, transitions.num_pdfs, kept)
    if matrix is None:
        cause = f"has too few utterances whose lengths fit those of {ali_dir}, at any one frame rate"
        raise InputError(data, cause)
    message = "a stored frame lasts %g alignment frames; each %d are projected to %d features"
    log.info(message, ratio, 2 * context + 1, kept)
    if is_wide := min(dim, kept) > WIDE:
        log.info("the model is first-order and starts from the priors; `lda_dim` up to %d allows more", WIDE)
    return replace(pipeline, matrix=matrix, stored_shift=DataDir(data).frame_shift(), is_wide=is_wide)


def _sample(alignments: Alignments, pipeline: FeaturePipeline, dim: int) -> Iterator[tuple[Floats, Ints]]:
    """About SAMPLE_FRAMES spliced frames with their labels, from utterances all through the data."""
    data, ratio, step = alignments.data.path, pipeline.frame_ratio, pipeline.training_step(alignments.frames)
    chosen = set(alignments.keys[:: alignments.frames // step // SAMPLE_FRAMES + 1])
    labels = {key: pdfs for key, pdfs in alignments.labels() if key in chosen}
    for key, features in pipeline.read_normalised(DataDir(data, only=chosen)):
        if len(features) and abs(round(len(features) * ratio) - len(labels[key])) <= length_tolerance(ratio):
            if features.shape[1] != dim:
                raise InputError(data, f"has {dim} and {features.shape[1]} features per frame", f"key {key}")
            spliced = splice(features, pipeline.left_context, pipeline.right_context)
            frames, pdfs = resample_frames(spliced, ratio / step), labels[key][::step]
            for first in range(0, length := min(len(frames), len(pdfs)), BLOCK):
                yield frames[first:length][:BLOCK], pdfs[first:length][:BLOCK]


def fit_options(options: TrainOptions, pipeline: FeaturePipeline) -> TrainOptions:
    """What the options come to for the frames of this pipeline."""
    return replace(options, order=1, start="zero") if pipeline.is_wide else options


def wide_start(
    frames: FrameSet, options: TrainOptions, initial: Classifier | None
) -> tuple[Classifier, TrainOptions]:
    """The log priors, on a map that keeps the ratios of the inputs' variances; and the options with a rate.

    A Gaussian for each state would be a worse start, since so many dimensions overfit its mean.
    """
    if initial is None:
        sample = frames.sample(NORMALISATION_FRAMES // 4)
        feature_map = FeatureMap.fit(sample, options.feature_terms(), options.normalise, options.seed)
        if options.normalise:
            variances = sample.var(axis=0, dtype=np.float64)
            feature_map.scale[: frames.dim] *= np.sqrt(variances / (variances.mean() or 1))
        counts = frames.counts.astype(np.float64)
        initial = Classifier(feature_map, np.zeros((frames.classes, feature_map.width), np.float32), counts)
        initial.parameters[:, -1] = log_shares(counts)
    if options.optimizer == "sgd" and options.rate is None and options.normalise:
        batch_size = min(options.batch_size, max(frames.total // 16, 1))
        options = replace(options, rate=RATE * batch_size / initial.feature_map.width)
    return initial, options
