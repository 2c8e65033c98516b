"""The hybrid acoustic model: a classifier of HMM states, with the Kaldi system that it belongs to."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from loglin.acoustic.adaptation import SpeakerAdapter
from loglin.errors import InputError
from loglin.features.description import (
    Description,
    EncoderDescription,
    FrontEndDescription,
    describe_unrecorded_model,
)
from loglin.features.pipeline import NEWER_FIELDS, FeaturePipeline
from loglin.io import store
from loglin.io.files import PathLike, atomic_file
from loglin.kaldi.data import existing_directory
from loglin.kaldi.model_file import ModelFile
from loglin.kaldi.outputs import MODEL, new_directory
from loglin.kaldi.record import Record, read_record
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.linear.classifier import Classifier
from loglin.runtime.arrays import Floats, Ints

# Version 2 adds the encoder and the pipeline's NEWER_FIELDS. A model that has none is written as version 1.
KIND, VERSION = "acoustic", 2
MODEL_FILE = "final.loglin"
GMM_FILE = "gmm.mdl"  # not final.mdl, with which Kaldi's scripts would decode in this model's name
FRONT_END_FILES = ("mfcc.conf", "vtln.model")
UNSEEN_PENALTY = 100.0  # nats, in place of the prior of a state that had no training frames


@dataclass(frozen=True, eq=False)
class ClassifierScorer:
    """The `AcousticScorer` of a hybrid model: log p(pdf | frame) - log p(pdf)."""

    classifier: Classifier
    log_priors: Floats
    int8: bool

    def __call__(self, frames: Floats) -> Floats:
        scores = self.classifier.log_posteriors(frames, self.int8)
        scores -= self.log_priors
        return scores

    def subset(self, pdfs: Ints) -> ClassifierScorer:
        whole = self.classifier
        part = replace(whole, parameters=whole.parameters[pdfs], counts=whole.counts[pdfs])
        return ClassifierScorer(part, self.log_priors[pdfs], self.int8)


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """A log-linear classifier of HMM states, with its Kaldi system and its features.

    `AcousticModel.load` reads a model directory. A model is immutable, so threads may share it.

    Parameters
    ----------
    classifier : Classifier
        Gives the posterior of each pdf.
    pipeline : FeaturePipeline
        Makes its input from the features of a data directory.
    transitions : TransitionModel
        The HMMs that the pdfs belong to.
    system_dir : path
        Holds `final.mdl`, `tree` and `phones.txt`.
    training : dict
        How it was made, for the record.
    front_end : FrontEndDescription or EncoderDescription, optional
        How the features that it was trained on were made from audio.
    adapter : SpeakerAdapter, optional
        For a model that was trained on fMLLR features: `pipeline` estimates speakers' transforms with it.

    Examples
    --------
    >>> import loglin
    >>> model = loglin.AcousticModel.load("exp/loglin")
    >>> key, features = next(model.pipeline.read(loglin.DataDir("data/dev")))
    >>> model.log_likelihoods(features).shape == (len(features), model.transitions.num_pdfs)
    True
    """

    classifier: Classifier
    pipeline: FeaturePipeline
    transitions: TransitionModel
    system_dir: Path
    training: dict[str, Any] = field(default_factory=dict)
    front_end: Description | None = None
    adapter: SpeakerAdapter | None = None

    def __post_init__(self) -> None:
        if self.adapter:
            estimator = partial(self.adapter.from_speech, scorer=self.scorer(int8=True))
            object.__setattr__(self, "pipeline", replace(self.pipeline, estimator=estimator))

    def __repr__(self) -> str:
        features = self.classifier.feature_map.width - 1  # without the bias
        return f"AcousticModel({self.classifier.classes} pdfs, {features} features)"

    @cached_property
    def log_priors(self) -> Floats:
        counts = self.classifier.counts
        log_priors = np.full(len(counts), UNSEEN_PENALTY, np.float32)
        return np.log(counts / counts.sum(), out=log_priors, where=counts > 0)

    def scorer(self, int8: bool = False) -> ClassifierScorer:
        return ClassifierScorer(self.classifier, self.log_priors, int8)

    def log_likelihoods(self, features: Floats, int8: bool = False) -> Floats:
        """log p(pdf | frame) - log p(pdf) as [frames, pdfs], for features from `pipeline`.

        `int8` allows 8-bit products: they are faster, and a score is typically off by 0.1.
        """
        return self.scorer(int8)(features)

    def _arrays(self) -> dict[str, Any]:
        return (
            self.classifier.arrays()
            | self.pipeline.arrays()
            | (self.adapter.arrays() if self.adapter else {})
        )

    def digest(self) -> object:
        return [self.pipeline.header(), *map(store.checksum, self._arrays().values())]

    def files(self) -> list[Path]:
        """The files of its directory that no output may replace."""
        return [self.system_dir / name for name in MODEL.files]

    def record(self) -> Record:
        """What holds for its own directory, and for those that it makes."""
        front_end = self.front_end
        return Record(
            front_end=front_end.to_json() if front_end else None,
            tree=self.transitions.fingerprint,
            fmllr_target=self.pipeline.fmllr_target,
            frame_shift=self.pipeline.graph_shift(front_end.frame_shift if front_end else None),
        )

    def system_files(self) -> dict[str, bytes]:
        """The tree, the phones, the transition model, and the GMM if that takes this model's features."""
        return system_files(self.system_dir, with_gmm=not self.training.get("lda_dim"))

    def alignment_files(self) -> dict[str, bytes]:
        pipeline = self.pipeline
        if pipeline.takes_other_features:  # its matrix would mislead whatever trains on these alignments
            pipeline = (
                FeaturePipeline()
                if pipeline.is_wide
                else FeaturePipeline(pipeline.norm_means, pipeline.norm_vars)
            )
        files = self.system_files() | pipeline.kaldi_files()
        files["final.mdl"] = files.pop(GMM_FILE, files["final.mdl"])  # steps/train_sat.sh starts from the GMM
        return files

    def check_dimension(self, dim: int, source: object) -> None:
        if dim != (own := self.classifier.feature_map.dim):
            raise InputError(
                source, f"gives {dim} features per frame after the pipeline; the model takes {own}"
            )

    @classmethod
    def load(cls, model_dir: PathLike) -> Self:
        directory = existing_directory(model_dir)
        if not (directory / MODEL_FILE).exists():
            raise InputError(directory, _instead_of_a_model(directory))
        with store.opened(directory / MODEL_FILE, KIND, VERSION) as stored:
            transitions = read_transition_model(directory / "final.mdl")
            if transitions.fingerprint != stored.header["tree"]:
                raise InputError(
                    directory / "final.mdl", f"is from another tree than {MODEL_FILE} was trained on"
                )
            classifier = Classifier.from_stored(stored)
            if classifier.classes != transitions.num_pdfs:
                raise ValueError(f"it has {classifier.classes} states for {transitions.num_pdfs} pdfs")
            pipeline = FeaturePipeline.from_stored(stored.header["pipeline"], stored.arrays)
            training = dict(stored.header["training"])
            adapter = SpeakerAdapter.from_stored(
                stored.arrays, classifier.classes, classifier.feature_map.dim
            )
            encoder = stored.header.get("encoder")
        record = read_record(directory)
        front_end: Description | None = None
        if encoder:
            front_end = EncoderDescription.from_json(encoder, directory)
        elif record.front_end and record.lists(directory, "mfcc.conf"):  # else the user has put it right
            front_end = FrontEndDescription.from_json(record.front_end, directory)
        stored_dim = pipeline.stored_dim(classifier.feature_map.dim)
        pipeline = replace(pipeline, front_end=front_end or describe_unrecorded_model(directory, stored_dim))
        return cls(classifier, pipeline, transitions, directory, training, front_end, adapter)

    @classmethod
    def of(cls, model: AcousticModel | PathLike) -> AcousticModel:
        """The model itself, or the one in this directory."""
        return model if isinstance(model, AcousticModel) else cls.load(model)

    def save(self, model_dir: PathLike, files: dict[str, bytes] | None = None) -> None:
        """Writes the model, and beside it the files in which Kaldi's scripts look for the system.

        `files` are written in place of those of `system_dir`.
        """
        header = self.classifier.header() | {
            "tree": self.transitions.fingerprint,
            "pipeline": self.pipeline.header(),
            "training": self.training,
        }
        if isinstance(self.front_end, EncoderDescription):
            header["encoder"] = self.front_end.to_json()
        version = VERSION if "encoder" in header or NEWER_FIELDS.intersection(header["pipeline"]) else 1
        if files is None:
            own = (self.system_dir / MODEL_FILE).exists()
            files = self.system_files() | _files_in(self.system_dir, FRONT_END_FILES if own else ())
        with new_directory(model_dir, MODEL, self.record()) as scratch:
            store.save(scratch / MODEL_FILE, KIND, version, header, self._arrays())
            for name, contents in (files | self.pipeline.kaldi_files()).items():
                with atomic_file(scratch / name) as file:
                    file.write(contents)


def _files_in(directory: Path, names: tuple[str, ...]) -> dict[str, bytes]:
    """The contents of those that exist."""
    return {name: (directory / name).read_bytes() for name in names if (directory / name).exists()}


def system_files(directory: Path, with_gmm: bool) -> dict[str, bytes]:
    """What a model keeps of an alignment directory, or of another model's."""
    model = ModelFile.read(directory / "final.mdl")
    files = _files_in(directory, ("tree", "phones.txt")) | {"final.mdl": model.without_scorer()}
    if with_gmm and model.is_gmm:
        return files | {GMM_FILE: (directory / "final.mdl").read_bytes()}
    return files | _files_in(directory, (GMM_FILE,) if with_gmm else ())


def _instead_of_a_model(directory: Path) -> str:
    """What to do with a directory that has no model of ours."""
    path = directory / "final.mdl"
    model = ModelFile.read(path) if path.is_file() else None
    if model and model.is_nnet3:
        factor = " --frame-subsampling-factor=3" if read_transition_model(path).is_chain else ""
        kind, program = "an nnet3 model", f"nnet3-compute --use-gpu=no --use-priors=true{factor}"
    elif model and model.is_gmm:
        kind, program = "a GMM", "gmm-compute-likes"
    else:
        return f"holds no {MODEL_FILE}; `loglin am train` makes one"
    return (
        f"holds {kind}, and no {MODEL_FILE} from `loglin am train`. To decode with it, let Kaldi score "
        f"the frames: {program} {path} FEATURES ark:- | "
        f"loglin lattice generate {path} HCLG.fst ark:- ark:lat.1.gz"
    )
