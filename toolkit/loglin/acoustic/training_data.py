"""The frames to train on, from the directories that the user names."""

import json
import logging
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from isal.isal_zlib import crc32

from loglin.acoustic.adaptation import SpeakerAdapter
from loglin.acoustic.adaptive_training import SpeakerFrames
from loglin.acoustic.memory_plan import MemoryPlan
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.utterances import AlignedUtterances
from loglin.acoustic.wide import fit_options, own_pipeline
from loglin.errors import InputError, LoglinError
from loglin.features.description import (
    Description,
    EncoderDescription,
    FrontEndDescription,
    describe_features,
)
from loglin.features.fmllr import MAX_DIM, speaker_differences
from loglin.features.mfcc_options import MfccOptions
from loglin.features.pipeline import FeaturePipeline, Transforms, read_fmllr
from loglin.features.warps import changes_after, simulated_speakers
from loglin.io.files import PathLike
from loglin.io.store import checksum
from loglin.kaldi.data import DataDir, existing_directory
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.linear.frames import FrameSet, Projections
from loglin.linear.gaussians import estimate_lda
from loglin.runtime.arrays import Doubles
from loglin.runtime.ranks import ALONE, Ranks

log = logging.getLogger(__name__)

MFCC_CONFIG = "the MFCC configuration"  # among the digests; 0 if there is none
DEVIATION_FRAMES = 16384
ADAPTED_WARP_SHARE = 0.7  # of a warp, beside the differences between real speakers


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
        The validation data and its alignments. Without them, some of the training speakers are held out.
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
            raise LoglinError("give both `dev_data` and `dev_ali`, or neither")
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
    fmllr: _Fmllr
    has_own_pipeline: bool  # not that of the alignments or the initial model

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
        front_end, own = describe_features(sources.data, options.mfcc_config), None
        if initial:
            initial.pipeline.check_front_end(sources.data, options.mfcc_config)
            front_end, pipeline = front_end or initial.front_end, replace(initial.pipeline, front_end=None)
            transitions, width = initial.transitions, initial.classifier.feature_map.width
        else:
            transitions, width = read_transition_model(Path(sources.ali, "final.mdl")), None
            own = own_pipeline(sources.data, sources.ali, transitions, options) if ranks.first else None
            if own := ranks.broadcast(own):
                options = replace(options, lda_dim=None)  # that is done
                if isinstance(front_end, FrontEndDescription) and own.frame_ratio != 1 and front_end.is_guess:
                    front_end = None  # the egs directory's configuration made the alignments' features
            pipeline = own or FeaturePipeline.from_directory(sources.ali, cmvn_only=bool(options.lda_dim))
        if options.lda_dim:  # only the CMVN is kept
            context, placeholder = options.lda_context, np.empty((0, 0), np.float32)
            pipeline = replace(
                pipeline,
                left_context=context,
                right_context=context,
                fmllr=False,
                fmllr_target=None,
                matrix=placeholder,
            )
        files = front_end_files(front_end)
        digests: dict[str, object] = {
            MFCC_CONFIG: crc32(files.get("mfcc.conf", b"")),
            "the tree": transitions.fingerprint,
            "the feature pipeline": [
                json.dumps(pipeline.header()),
                # The data stands for a matrix that is estimated from it, since CPUs round differently.
                *([] if own else map(checksum, pipeline.arrays().values())),
            ],
            "the initial model": initial and list(map(checksum, initial.classifier.arrays().values())),
        }
        estimated = estimates_transforms(options, initial)
        plan = MemoryPlan(
            fit_options(options, pipeline),
            transitions.num_pdfs,
            width,
            ranks,
            model_dir,
            estimated or pipeline.fmllr,
        )
        fmllr = _Fmllr(pipeline, dev=sources.transform_dir)
        if estimated and pipeline.takes_other_features:
            raise LoglinError("`adapt` is not for wide features, or for those at another frame rate")
        if plan.fmllr:
            fmllr = _Fmllr.estimate(sources, options, initial, pipeline, transitions, plan)
        pipeline = fmllr.pipeline
        read = partial(AlignedUtterances.read, transitions=transitions, ranks=ranks, cache_for=plan.cache_for)
        transforms = fmllr.training if estimated else None  # given ones are read again, for their digest
        utterances = read(
            sources.data, sources.ali, pipeline, transform_dir=transforms, project=not options.lda_dim
        )
        digests |= {f"the training {name}": digest for name, digest in utterances.digests.items()}
        if options.lda_dim and not estimated:
            pipeline, utterances = _with_lda(pipeline, utterances, options.lda_dim, options.threads)
        pipeline = replace(pipeline, front_end=front_end)  # the dev data must match it
        held_out: FrameSet | None = None
        if sources.dev_data is None and options.early_stopping:
            train, held_out = utterances.hold_out(options.seed)
        else:
            train = utterances.frames
        if not all(ranks.gather(len(train))):
            raise InputError(sources.data, f"has too few utterances for {ranks.size} ranks")
        if initial:
            initial.check_dimension(train.dim, sources.data)
        if sources.dev_data is not None and sources.dev_ali is not None:
            dev = read(sources.dev_data, sources.dev_ali, pipeline, transform_dir=fmllr.dev)
            digests |= {f"the dev {name}": digest for name, digest in dev.digests.items()}
            held_out = dev.frames
            if held_out.stored_dim != train.stored_dim:
                cause = f"has {held_out.stored_dim} features per frame; {sources.data} has {train.stored_dim}"
                raise InputError(sources.dev_data, cause)
        return cls(train, held_out, pipeline, transitions, digests, files, fmllr, bool(own))

    def warped(self, options: TrainOptions) -> FrameSet:
        """The training frames as simulated speakers say them, if the features allow it.

        Whoever names a configuration wants warps, or an error.
        """
        frames, pipeline, fmllr = self.train, self.pipeline, self.fmllr
        if pipeline.takes_other_features or isinstance(pipeline.front_end, EncoderDescription):
            return frames
        span = sum(pipeline.context) + 1
        if not pipeline.fmllr:
            if not (mfcc := self._warpable(options)):
                return frames
            deviations = frames.with_projections(None).sample(DEVIATION_FRAMES).std(axis=0, dtype=float)
            warps = simulated_speakers(mfcc, deviations, span, options.seed)
            return frames.with_projections(Projections.of(pipeline.projection(frames.stored_dim), warps))
        maps = np.array(
            list(speaker_differences([fmllr.training[name] for name in sorted(fmllr.training)], options.seed))
        )
        if fmllr.adapter and fmllr.window_moments is not None and (mfcc := self._warpable(options)):
            moments, stored_dim = fmllr.window_moments, len(fmllr.window_moments) // span
            projection = fmllr.adapter.unadapted[:, :-1] @ pipeline.projection(stored_dim)[:, : len(moments)]
            warps = simulated_speakers(mfcc, np.sqrt(moments.diagonal()[:stored_dim]), span, options.seed)
            maps[:, :, :-1] += ADAPTED_WARP_SHARE * np.array(list(changes_after(projection, moments, warps)))
        return frames.with_projections(Projections.affine(maps))

    def _warpable(self, options: TrainOptions) -> MfccOptions | None:
        pipeline = self.pipeline
        if not isinstance(pipeline.front_end, FrontEndDescription):
            log.info(
                "no frequency warps: the data is not known to hold MFCCs; "
                "if it does, name their `mfcc_config`"
            )
            return None
        if pipeline.norm_vars or not pipeline.norm_means:
            cause = "frequency warps need CMVN that normalises only the means"
            if options.mfcc_config:
                raise InputError(options.mfcc_config, cause)
            log.info("no frequency warps: %s", cause)
            return None
        log.info("simulating speakers by warping the MFCCs that %s describes", pipeline.front_end.source)
        return pipeline.front_end.mfcc


def estimates_transforms(options: TrainOptions, initial: AcousticModel | None) -> bool:
    """Whether training estimates fMLLR transforms of its own, whatever the alignments come with."""
    return bool(initial and initial.training.get("adapt")) if options.adapt is None else options.adapt


@dataclass(frozen=True)
class _Fmllr:
    """The speakers' transforms, and the means to estimate those of others."""

    pipeline: FeaturePipeline
    adapter: SpeakerAdapter | None = None
    training: Transforms = field(default_factory=dict)
    dev: PathLike | Transforms | None = None
    window_moments: Doubles | None = None

    @classmethod
    def estimate(
        cls,
        sources: Sources,
        options: TrainOptions,
        initial: AcousticModel | None,
        pipeline: FeaturePipeline,
        transitions: TransitionModel,
        plan: MemoryPlan,
    ) -> Self:
        """Reads the data without transforms. An initial model keeps its Gaussians, which its inputs fit."""

        def read(data: PathLike, ali: PathLike, project: bool = True) -> AlignedUtterances:
            unadapted, cache_for = replace(pipeline, fmllr=False), replace(plan).cache_for
            return AlignedUtterances.read(
                data,
                ali,
                unadapted,
                transitions,
                project=project,
                by_speaker=True,
                ranks=plan.ranks,
                cache_for=cache_for,
            )

        def for_all(data: PathLike, found: Transforms, adapter: SpeakerAdapter) -> Transforms:
            """Some speakers may have no utterance that is used."""
            return dict.fromkeys(DataDir(data).speakers.values(), adapter.unadapted) | found

        utterances = read(sources.data, sources.ali, project=not options.lda_dim)
        if options.lda_dim:
            pipeline, utterances = _with_lda(pipeline, utterances, options.lda_dim, options.threads)
        pipeline, frames = replace(pipeline, fmllr=True), SpeakerFrames(utterances, options.threads)
        adapter, dim = initial.adapter if initial else None, frames.dim
        if initial:
            initial.check_dimension(dim, sources.data)
        if not estimates_transforms(options, initial):
            if not Path(sources.ali, "trans.1").exists():
                cause = "holds no trans.1, and the initial model takes fMLLR features"
                raise InputError(sources.ali, f"{cause}; `adapt` estimates the transforms")
            stored = read_fmllr(sources.ali)
            given = {
                name: stored[name]
                for name in frames.speakers & stored.keys()
                if stored[name].shape == (dim, dim + 1) and np.linalg.slogdet(stored[name][:, :-1]).sign
            }
            if adapter is None and dim <= MAX_DIM and len(given) == len(frames.speakers):
                adapter, _ = frames.adapter(transitions, given)  # else the next reading names the fault
            return cls(pipeline, adapter, given, sources.transform_dir, frames.window_moments())
        if dim > MAX_DIM:
            raise LoglinError(
                f"`adapt` takes at most {MAX_DIM} dimensions, not {dim}; `lda_dim` reduces them"
            )
        log.info("estimating the fMLLR transforms of %d speakers", len(frames.speakers))
        adapter, transforms = (
            (adapter, frames.transforms(adapter)) if adapter else frames.adapter(transitions)
        )
        if not (initial and initial.adapter):
            pipeline = replace(pipeline, fmllr_target=str(checksum(adapter.gaussians.means)))
        found = cls(
            pipeline,
            adapter,
            for_all(sources.data, transforms, adapter),
            sources.transform_dir,
            frames.window_moments(),
        )
        if sources.dev_data is None or sources.dev_ali is None or sources.transform_dir is not None:
            return found
        del utterances, frames
        dev = SpeakerFrames(read(sources.dev_data, sources.dev_ali), options.threads)
        if dev.dim != dim:
            raise InputError(
                sources.dev_data, f"gives {dev.dim} features per frame; {sources.data} gives {dim}"
            )
        return replace(found, dev=for_all(sources.dev_data, dev.transforms(adapter), adapter))


def _with_lda(
    pipeline: FeaturePipeline, utterances: AlignedUtterances, dim: int, threads: int
) -> tuple[FeaturePipeline, AlignedUtterances]:
    spliced = utterances.frames
    if dim > spliced.dim:
        raise LoglinError(f"`lda_dim` must be at most the spliced frames' {spliced.dim} dimensions")
    lda = estimate_lda(spliced, dim, threads)
    projections = Projections.of(lda, [np.eye(spliced.dim)])
    return replace(pipeline, matrix=lda), replace(utterances, projections=projections)


def front_end_files(front_end: Description | None) -> dict[str, bytes]:
    """The files with which a model can make its features from audio. A user's own stays as it was typed."""
    if not isinstance(front_end, FrontEndDescription):
        return {}
    files = {"mfcc.conf": front_end.mfcc.config().encode()}
    if front_end.source and front_end.source.is_file():
        files["mfcc.conf"] = front_end.source.read_bytes()
    if front_end.vtln_model:
        files["vtln.model"] = front_end.vtln_model.read_bytes()
    return files
