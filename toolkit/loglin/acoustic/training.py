"""Training, evaluating and running an acoustic model on Kaldi's directories."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from loglin.acoustic.classifier import Assessment
from loglin.acoustic.corpus import Corpus, projected
from loglin.acoustic.fitting import Record, feature_settings, fit
from loglin.acoustic.frames import Frames
from loglin.acoustic.front_end import front_end_files, with_warps
from loglin.acoustic.gaussians import pooled_moments
from loglin.acoustic.model import AcousticModel, check_destination
from loglin.acoustic.options import ForwardOptions, TrainOptions
from loglin.arrays import Floats
from loglin.errors import InputError, LoglinError
from loglin.features.lda import estimate_lda
from loglin.features.pipeline import FeaturePipeline
from loglin.files import PathLike
from loglin.kaldi.data import DataDir, existing_directory
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.parallel import ordered_map

log = logging.getLogger(__name__)

HISTORY_FILE = "history.jsonl"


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


@dataclass(frozen=True)
class Material:
    """The frames to train on, and the system that they come from."""

    train: Frames
    held_out: Frames | None
    pipeline: FeaturePipeline
    transitions: TransitionModel

    @classmethod
    def read(cls, sources: Sources, options: TrainOptions, initial: AcousticModel | None = None) -> Self:
        if initial and options.lda_dim:
            raise LoglinError("--lda-dim cannot change the features of an --initial model")
        transitions = (
            initial.transitions if initial else read_transition_model(Path(sources.ali, "final.mdl"))
        )
        pipeline = initial.pipeline if initial else FeaturePipeline.from_directory(sources.ali)
        if options.lda_dim:
            pipeline, corpus = _with_lda(sources, pipeline, transitions, options)
        else:
            corpus = Corpus.read(sources.data, sources.ali, pipeline, transitions)
        train, held_out = corpus.frames, None
        if initial:
            initial.check_dimension(train.dim, sources.data)
        if sources.dev_data is not None and sources.dev_ali is not None:
            dev = Corpus.read(sources.dev_data, sources.dev_ali, pipeline, transitions, sources.transform_dir)
            held_out = dev.frames
            if held_out.rows.shape[1] != train.rows.shape[1]:
                cause = (
                    f"has {held_out.rows.shape[1]} features a frame; {sources.data} has {train.rows.shape[1]}"
                )
                raise InputError(sources.dev_data, cause)
        elif options.early_stopping:
            train, held_out = corpus.hold_out(options.seed)
        if options.warps:
            train = with_warps(train, pipeline, sources.data, options.mfcc_config, options.seed)
        return cls(train, held_out, pipeline, transitions)


def train(
    sources: Sources,
    model_dir: PathLike,
    options: TrainOptions | None = None,
    initial_dir: PathLike | None = None,
) -> tuple[AcousticModel, list[Record]]:
    """Trains a model, or continues the one in `initial_dir`, and saves it with its history."""
    options = options or TrainOptions()
    check_destination(model_dir)
    front_end = front_end_files(sources.data, options.mfcc_config)
    initial = None if initial_dir is None else AcousticModel.load(initial_dir)
    material = Material.read(sources, options, initial)
    classifier, history = fit(
        material.train, material.held_out, options, initial.classifier if initial else None
    )
    if unseen := np.count_nonzero(classifier.counts == 0):
        log.warning(
            "%d of %d states have no training frames, and get a very low score", unseen, classifier.classes
        )
    settings = json.loads(json.dumps(asdict(options), default=str)) | feature_settings(classifier.feature_map)
    settings["frames"] = len(material.train)
    del settings["threads"]
    system_dir = initial.system_dir if initial else Path(sources.ali)
    model = AcousticModel(classifier, material.pipeline, material.transitions, system_dir, settings)
    lines = "".join(json.dumps(record) + "\n" for record in history)
    model.save(model_dir, {HISTORY_FILE: lines.encode(), **front_end})
    return model, history


def evaluate(
    model: AcousticModel,
    data: PathLike,
    ali_dir: PathLike,
    threads: int,
    transform_dir: PathLike | None = None,
) -> Assessment:
    frames = Corpus.read(data, ali_dir, model.pipeline, model.transitions, transform_dir).frames
    model.check_dimension(frames.dim, data)
    return model.classifier.assess(frames, threads)


def forward(
    model: AcousticModel, data: DataDir, options: ForwardOptions, transform_dir: PathLike | None = None
) -> Iterator[tuple[str, Floats]]:
    """The log-likelihoods of each utterance, in order."""

    def score(utterance: tuple[str, Floats]) -> tuple[str, Floats]:
        key, features = utterance
        if len(features):
            model.check_dimension(features.shape[1], data.path)
        return key, model.log_likelihoods(features, options.quick)

    return ordered_map(score, model.pipeline.read(data, transform_dir), options.threads)


def _with_lda(
    sources: Sources, old: FeaturePipeline, transitions: TransitionModel, options: TrainOptions
) -> tuple[FeaturePipeline, Corpus]:
    """A pipeline that keeps only the CMVN of the old one, and the corpus under it."""
    context, placeholder = options.lda_context, np.empty((0, 0), np.float32)
    pipeline = replace(old, left_context=context, right_context=context, fmllr=False, matrix=placeholder)
    corpus = Corpus.read(sources.data, sources.ali, pipeline, transitions, project=False)
    spliced = corpus.frames.dim
    assert options.lda_dim is not None
    if options.lda_dim > spliced:
        raise LoglinError(f"--lda-dim must be at most the {spliced} dimensions of the spliced frames")
    matrix = estimate_lda(*pooled_moments(corpus.frames, options.threads), options.lda_dim)
    frames = projected(corpus.frames, matrix, [np.eye(spliced)])
    return replace(pipeline, matrix=matrix), replace(corpus, frames=frames)
