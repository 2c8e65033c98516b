"""The frames to train on, from the directories that the user names."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from isal.isal_zlib import crc32

from loglin.acoustic.corpus import Corpus, folded
from loglin.acoustic.frames import FrameSet
from loglin.acoustic.front_end import front_end_files, with_warps
from loglin.acoustic.gaussians import pooled_moments
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.room import Room
from loglin.errors import InputError, LoglinError
from loglin.features.description import describe_features
from loglin.features.lda import estimate_lda
from loglin.features.pipeline import FeaturePipeline
from loglin.io.files import PathLike
from loglin.io.store import checksum
from loglin.kaldi.data import existing_directory
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.runtime.ranks import ALONE, Ranks


@dataclass(frozen=True)
class Sources:
    """Where the training data is. Without dev data, some of the training speakers are held out."""

    data: PathLike
    ali: PathLike
    dev_data: PathLike | None = None
    dev_ali: PathLike | None = None
    transform_dir: PathLike | None = None  # the dev data's fMLLR transforms, if dev_ali lacks them

    def __post_init__(self) -> None:
        if (self.dev_data is None) != (self.dev_ali is None):
            raise LoglinError("--dev-data and --dev-ali go together")
        if self.transform_dir is not None and self.dev_data is None:
            raise LoglinError("--transform-dir is for --dev-data; the training transforms are in ALI_DIR")
        for directory in (self.data, self.ali, self.dev_data, self.dev_ali):
            if directory is not None:
                existing_directory(directory)

    def directories(self) -> list[PathLike]:
        return [directory for directory in vars(self).values() if directory is not None]


@dataclass(frozen=True)
class Material:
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
            raise LoglinError("--lda-dim cannot change the features of an --initial model")
        transitions = (
            initial.transitions if initial else read_transition_model(Path(sources.ali, "final.mdl"))
        )
        front_end = describe_features(sources.data, options.mfcc_config)
        if initial:
            initial.pipeline.check_front_end(sources.data, options.mfcc_config)
            front_end, pipeline = front_end or initial.front_end, replace(initial.pipeline, front_end=None)
        else:
            pipeline = FeaturePipeline.from_directory(sources.ali, cmvn_only=bool(options.lda_dim))
        if options.lda_dim:  # only the CMVN is kept
            context, placeholder = options.lda_context, np.empty((0, 0), np.float32)
            pipeline = replace(
                pipeline, left_context=context, right_context=context, fmllr=False, matrix=placeholder
            )
        files = front_end_files(front_end)
        digests: dict[str, object] = {
            "the MFCC configuration": crc32(files.get("mfcc.conf", b"")),
            "the tree": transitions.fingerprint,
            "the feature pipeline": [
                json.dumps(pipeline.header()),
                *map(checksum, pipeline.arrays().values()),
            ],
            "the initial model": initial and list(map(checksum, initial.classifier.arrays().values())),
        }
        features = initial.classifier.feature_map.width if initial else None
        room = Room(options, transitions.num_pdfs, features, ranks, model_dir)

        def read(
            name: str, data: PathLike, ali: PathLike, transforms: PathLike | None = None, project: bool = True
        ) -> Corpus:
            corpus = Corpus.read(
                *(data, ali, pipeline, transitions, transforms),
                project=project,
                mixed=True,
                ranks=ranks,
                allocate=room,
            )
            digests[f"the {name} data"] = corpus.digests["features"]
            digests[f"the {name} alignment"] = corpus.digests["alignment"]
            return corpus

        corpus = read("training", sources.data, sources.ali, project=not options.lda_dim)
        if options.lda_dim:
            pipeline, corpus = _with_lda(pipeline, corpus, options.lda_dim, options.threads)
        pipeline = replace(pipeline, front_end=front_end)  # the dev data must match it
        held_out: FrameSet | None = None
        if sources.dev_data is None and options.early_stopping:
            train, held_out = corpus.hold_out(options.seed)
        else:
            train = corpus.frames
        if not all(ranks.gather(len(train))):
            raise InputError(sources.data, f"has too few utterances to give each of {ranks.size} ranks some")
        if initial:
            initial.check_dimension(train.dim, sources.data)
        if sources.dev_data is not None and sources.dev_ali is not None:
            held_out = read("dev", sources.dev_data, sources.dev_ali, sources.transform_dir).frames
            if held_out.stored_dim != train.stored_dim:
                cause = f"has {held_out.stored_dim} features a frame; {sources.data} has {train.stored_dim}"
                raise InputError(sources.dev_data, cause)
        if options.warps:
            train = with_warps(train, pipeline, sources.data, options.mfcc_config, options.seed)
        return cls(train, held_out, pipeline, transitions, digests, files)


def _with_lda(
    pipeline: FeaturePipeline, corpus: Corpus, dim: int, threads: int
) -> tuple[FeaturePipeline, Corpus]:
    spliced = corpus.frames
    if dim > spliced.dim:
        raise LoglinError(f"--lda-dim must be at most the {spliced.dim} dimensions of the spliced frames")
    matrix = estimate_lda(*pooled_moments(spliced, threads), dim)
    # Rounding decides an eigenvector's sign, and a run that resumes on other machines needs the same.
    matrix *= np.sign(np.take_along_axis(matrix, np.abs(matrix).argmax(axis=1, keepdims=True), 1))
    corpus.ranks.broadcast_array(matrix)
    return replace(pipeline, matrix=matrix), replace(
        corpus, projections=folded(matrix, [np.eye(spliced.dim)])
    )
