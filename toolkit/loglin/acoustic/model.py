"""The hybrid acoustic model: a classifier of HMM states, with the Kaldi system that it belongs to."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from loglin import store
from loglin.acoustic.classifier import Classifier
from loglin.arrays import Floats
from loglin.errors import InputError
from loglin.features.pipeline import OPTION_FILES, FeaturePipeline
from loglin.files import PathLike, atomic_files, is_unfinished, nearest_existing
from loglin.kaldi.data import existing_directory
from loglin.kaldi.matrix import encode_matrix
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.options import flag

KIND, VERSION = "acoustic", 1
MODEL_FILE = "final.loglin"
SYSTEM_FILES = ("final.mdl", "tree", "phones.txt")
FRONT_END_FILES = ("mfcc.conf", "vtln.model")
KALDI_FILES = (*SYSTEM_FILES, *OPTION_FILES, "final.mat")
OWN_FILES = (MODEL_FILE, *KALDI_FILES, *FRONT_END_FILES)
UNSEEN_PENALTY = 100.0  # nats, in place of the prior of a state that had no training frames


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """Immutable, so threads may share it."""

    classifier: Classifier
    pipeline: FeaturePipeline
    transitions: TransitionModel
    system_dir: Path  # holds final.mdl
    training: dict[str, Any] = field(default_factory=dict)  # how it was made, for the record

    @cached_property
    def log_priors(self) -> Floats:
        counts = self.classifier.counts
        log_priors = np.full(len(counts), UNSEEN_PENALTY, np.float32)
        return np.log(counts / counts.sum(), out=log_priors, where=counts > 0)  # type: ignore[no-any-return]

    def log_likelihoods(self, features: Floats, quick: bool = False) -> Floats:
        """log p(pdf | frame) - log p(pdf) as [frames, pdfs], for features from `pipeline`.

        `quick` allows 8-bit products: over three times as fast, and within about 0.1 of the exact scores.
        """
        scores = self.classifier.log_posteriors(features, quick)
        scores -= self.log_priors
        return scores

    def files(self) -> list[Path]:
        """The files of its directory that no output may replace."""
        return [self.system_dir / name for name in OWN_FILES]

    def check_dimension(self, dim: int, source: object) -> None:
        if dim != (own := self.classifier.feature_map.dim):
            raise InputError(
                source, f"gives {dim} features a frame after the pipeline; the model takes {own}"
            )

    @classmethod
    def load(cls, model_dir: PathLike) -> Self:
        directory = existing_directory(model_dir)
        if not (directory / MODEL_FILE).exists():
            raise InputError(directory, f"holds no {MODEL_FILE}; `loglin am train` makes one")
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
            return cls(classifier, pipeline, transitions, directory, dict(stored.header["training"]))

    def save(self, model_dir: PathLike, extra_files: dict[str, bytes] | None = None) -> None:
        """Writes the model, and beside it the files in which Kaldi's scripts look for the system."""
        check_destination(model_dir)
        header = self.classifier.header() | {
            "tree": self.transitions.fingerprint,
            "pipeline": self.pipeline.header(),
            "training": self.training,
        }
        own = (self.system_dir / MODEL_FILE).exists()
        files = files_in(self.system_dir, SYSTEM_FILES + (FRONT_END_FILES if own else ()))
        files |= _pipeline_files(self.pipeline) | (extra_files or {})
        outdated = [Path(model_dir, name) for name in OWN_FILES] if _is_ours(Path(model_dir)) else []
        with atomic_files(model_dir, MODEL_FILE, outdated) as scratch:
            store.save(
                scratch / MODEL_FILE, KIND, VERSION, header, self.classifier.arrays() | self.pipeline.arrays()
            )
            for name, contents in files.items():
                (scratch / name).write_bytes(contents)


def files_in(directory: Path, names: tuple[str, ...]) -> dict[str, bytes]:
    """The contents of those that exist."""
    return {name: (directory / name).read_bytes() for name in names if (directory / name).exists()}


def _is_ours(directory: Path) -> bool:
    """A run that was killed while it saved has left all but the model itself."""
    return (directory / MODEL_FILE).exists() or is_unfinished(directory)


def check_destination(model_dir: PathLike) -> None:
    directory = Path(model_dir)
    nearest = nearest_existing(directory)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(nearest, "is not a writable directory, so the model cannot be saved there")
    taken = [name for name in KALDI_FILES if (directory / name).exists()]
    if taken and not _is_ours(directory):
        cause = f"holds a Kaldi model's {taken[0]}, which would be overwritten; choose another directory"
        raise InputError(directory, cause)


def _pipeline_files(pipeline: FeaturePipeline) -> dict[str, bytes]:
    def options(name: str) -> bytes:
        settings = (f"{flag(option)}={getattr(pipeline, option)}".lower() for option in OPTION_FILES[name])
        return " ".join(settings).encode() + b"\n"

    if pipeline.matrix is None:
        return {name: options(name) for name in ("cmvn_opts", "delta_opts")}
    return {name: options(name) for name in ("cmvn_opts", "splice_opts")} | {
        "final.mat": encode_matrix(pipeline.matrix)
    }
