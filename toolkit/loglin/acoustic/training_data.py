"""The frames to train on, from the directories that the user names."""

import json
import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from isal.isal_zlib import crc32

from loglin.acoustic.memory_plan import MemoryPlan
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.utterances import AlignedUtterances
from loglin.errors import InputError, LoglinError
from loglin.features.description import FrontEndDescription, describe_features
from loglin.features.pipeline import FeaturePipeline
from loglin.features.warps import simulated_speakers
from loglin.io.files import PathLike
from loglin.io.store import checksum
from loglin.kaldi.data import existing_directory
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.linear.frames import FrameSet, Projections
from loglin.linear.gaussians import estimate_lda
from loglin.runtime.ranks import ALONE, Ranks

log = logging.getLogger(__name__)

MFCC_CONFIG = "the MFCC configuration"  # among the digests; 0 if there is none
DEVIATION_FRAMES = 16384


@dataclass(frozen=True)
class Sources:
    """Where the training data is.

    Parameters
    ----------
    data : path
        A Kaldi data directory.
    ali : path
        Its alignment directory, which also gives the tree and the feature pipeline.
    dev_data, dev_ali : path, optional
        Held-out data and its alignments. Without them, some of the training speakers are held out.
    transform_dir : path, optional
        The dev data's fMLLR transforms, if `dev_ali` lacks them.

    Examples
    --------
    >>> import loglin
    >>> sources = loglin.Sources("data/train", "exp/tri2b_ali", "data/dev", "exp/tri2b_ali_dev")
    """

    data: PathLike
    ali: PathLike
    dev_data: PathLike | None = None
    dev_ali: PathLike | None = None
    transform_dir: PathLike | None = None

    def __post_init__(self) -> None:
        if (self.dev_data is None) != (self.dev_ali is None):
            raise LoglinError("`dev_data` and `dev_ali` go together")
        if self.transform_dir is not None and self.dev_data is None:
            raise LoglinError("`transform_dir` is for `dev_data`; those for training are in the alignments")
        for directory in self.directories():
            existing_directory(directory)

    def directories(self) -> list[PathLike]:
        return [directory for directory in vars(self).values() if directory is not None]


@dataclass(frozen=True)
class TrainingData:
    """The frames to train on, and the system that they come from."""

    train: FrameSet
    held_out: FrameSet | None
    pipeline: FeaturePipeline
    transitions: TransitionModel
    digests: dict[str, object]  # by the names that a message can use
    front_end_files: dict[str, bytes]

    @classmethod
    def read(
        cls,
        sources: Sources,
        options: TrainOptions,
        initial: AcousticModel | None = None,
        ranks: Ranks = ALONE,
        model_dir: Path | None = None,
    ) -> Self:
        if initial and options.lda_dim:
            raise LoglinError("`lda_dim` cannot change the features of an initial model")
        front_end = describe_features(sources.data, options.mfcc_config)
        if initial:
            initial.pipeline.check_front_end(sources.data, options.mfcc_config)
            front_end, pipeline = front_end or initial.front_end, replace(initial.pipeline, front_end=None)
            transitions, width = initial.transitions, initial.classifier.feature_map.width
        else:
            transitions, width = read_transition_model(Path(sources.ali, "final.mdl")), None
            pipeline = FeaturePipeline.from_directory(sources.ali, cmvn_only=bool(options.lda_dim))
        if options.lda_dim:  # only the CMVN is kept
            context, placeholder = options.lda_context, np.empty((0, 0), np.float32)
            pipeline = replace(
                pipeline, left_context=context, right_context=context, fmllr=False, matrix=placeholder
            )
        files = front_end_files(front_end)
        digests: dict[str, object] = {
            MFCC_CONFIG: crc32(files.get("mfcc.conf", b"")),
            "the tree": transitions.fingerprint,
            "the feature pipeline": [
                json.dumps(pipeline.header()),
                *map(checksum, pipeline.arrays().values()),
            ],
            "the initial model": initial and list(map(checksum, initial.classifier.arrays().values())),
        }
        plan = MemoryPlan(options, transitions.num_pdfs, width, ranks, model_dir)
        read = partial(AlignedUtterances.read, transitions=transitions, ranks=ranks, cache_for=plan.cache_for)
        utterances = read(sources.data, sources.ali, pipeline, project=not options.lda_dim)
        digests |= {f"the training {name}": digest for name, digest in utterances.digests.items()}
        if options.lda_dim:
            spliced = utterances.frames
            if options.lda_dim > spliced.dim:
                raise LoglinError(f"`lda_dim` must be at most the spliced frames' {spliced.dim} dimensions")
            lda = estimate_lda(spliced, options.lda_dim, options.threads)
            pipeline = replace(pipeline, matrix=lda)
            utterances = replace(utterances, projections=Projections.of(lda, [np.eye(spliced.dim)]))
            del spliced  # the memory plan allows for one index of the frames
        pipeline = replace(pipeline, front_end=front_end)  # the dev data must match it
        held_out: FrameSet | None = None
        if sources.dev_data is None and options.early_stopping:
            train, held_out = utterances.hold_out(options.seed)
        else:
            train = utterances.frames
        if not all(ranks.gather(len(train))):
            raise InputError(sources.data, f"has too few utterances to give each of {ranks.size} ranks some")
        if initial:
            initial.check_dimension(train.dim, sources.data)
        if sources.dev_data is not None and sources.dev_ali is not None:
            dev = read(sources.dev_data, sources.dev_ali, pipeline, transform_dir=sources.transform_dir)
            digests |= {f"the dev {name}": digest for name, digest in dev.digests.items()}
            held_out = dev.frames
            if held_out.stored_dim != train.stored_dim:
                cause = f"has {held_out.stored_dim} features a frame; {sources.data} has {train.stored_dim}"
                raise InputError(sources.dev_data, cause)
        return cls(train, held_out, pipeline, transitions, digests, files)

    def warped(self, options: TrainOptions) -> FrameSet:
        """The training frames as simulated speakers say them, if the features allow it.

        Whoever names a configuration wants warps, or an error.
        """
        frames, pipeline = self.train, self.pipeline
        if pipeline.front_end is None:
            log.info("no warps: the data is not known to hold MFCCs; if it does, name their `mfcc_config`")
            return frames
        if pipeline.fmllr or pipeline.norm_vars or not pipeline.norm_means:
            cause = "warps need features with normalised means alone, and no fMLLR"
            if options.mfcc_config:
                raise InputError(options.mfcc_config, cause)
            log.info("no warps: %s", cause)
            return frames
        log.info("warping the MFCCs that %s describes", pipeline.front_end.source)
        deviations = frames.with_projections(None).sample(DEVIATION_FRAMES).std(axis=0, dtype=float)
        span = sum(pipeline.context) + 1
        warps = simulated_speakers(pipeline.front_end.mfcc, deviations, span, options.seed)
        return frames.with_projections(Projections.of(pipeline.projection(frames.stored_dim), warps))


def front_end_files(front_end: FrontEndDescription | None) -> dict[str, bytes]:
    """The files with which a model can make its features from audio. A user's own stays as it was typed."""
    if front_end is None:
        return {}
    files = {"mfcc.conf": front_end.mfcc.config().encode()}
    if front_end.source and front_end.source.is_file():
        files["mfcc.conf"] = front_end.source.read_bytes()
    if front_end.vtln_model:
        files["vtln.model"] = front_end.vtln_model.read_bytes()
    return files
