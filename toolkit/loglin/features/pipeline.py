"""The features that a Kaldi system saw: CMVN, then deltas or splicing and a transform, then fMLLR."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from isal.isal_zlib import crc32

from loglin.errors import InputError, LoglinError, naming_input
from loglin.features.description import CONFIG, FrontEndDescription, describe_features, unsplit
from loglin.features.transforms import delta_matrix, normalise, splice, transform
from loglin.io.files import PathLike
from loglin.io.store import checked_array
from loglin.kaldi.config import read_config
from loglin.kaldi.data import DataDir, existing_directory, job_files
from loglin.kaldi.matrix import encode_matrix, read_matrices, read_matrix
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import flag

MAX_CONTEXT = 100
OPTION_FILES = {
    "cmvn_opts": ("norm_means", "norm_vars"),
    "splice_opts": ("left_context", "right_context"),
    "delta_opts": ("delta_order", "delta_window"),
}
UNSUPPORTED_FILES = {"online_cmvn": "online CMVN", "raw_trans.1": "fMLLR on raw features"}
_delta_matrix = lru_cache(maxsize=4)(delta_matrix)


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """Names and defaults are Kaldi's. With a `matrix` frames are spliced; without one, deltas are added."""

    norm_means: bool = True
    norm_vars: bool = False
    left_context: int = 4
    right_context: int = 4
    delta_order: int = 2
    delta_window: int = 2
    fmllr: bool = False
    matrix: Floats | None = field(default=None, repr=False)
    # If it is known, features of another are refused.
    front_end: FrontEndDescription | None = field(default=None, repr=False)

    @classmethod
    def from_directory(cls, directory: PathLike, cmvn_only: bool = False) -> Self:
        """Finds the pipeline in an alignment or model directory, as Kaldi's scripts do."""
        directory = existing_directory(directory)
        for name, method in UNSUPPORTED_FILES.items():
            if (directory / name).exists():
                raise InputError(directory / name, f"the system uses {method}, which is not supported")
        pipeline = cls(fmllr=(directory / "trans.1").exists())
        for name, options in OPTION_FILES.items():
            if (directory / name).exists():
                defaults = {option: getattr(pipeline, option) for option in options}
                pipeline = replace(pipeline, **read_config(directory / name, defaults))
        if (path := directory / "final.mat").exists():
            pipeline = replace(pipeline, matrix=_finite(read_matrix(path), path))
        elif (directory / "splice_opts").exists() and not cmvn_only:
            cause = (
                "has splice_opts but no final.mat, which steps/copy_ali_dir.sh leaves behind; copy it "
                "and any trans.* from the system's directory, or remove splice_opts to use deltas"
            )
            raise InputError(directory, cause)
        if pipeline.norm_vars and not pipeline.norm_means:
            raise InputError(directory / "cmvn_opts", "variances cannot be normalised without means")
        if not pipeline._has_possible_context():
            cause = f"splice_opts or delta_opts asks for a context outside 0 to {MAX_CONTEXT}"
            raise InputError(directory, cause)
        return pipeline

    def kaldi_files(self) -> dict[str, bytes]:
        """The files that `from_directory` and Kaldi's scripts read."""
        files = {} if self.matrix is None else {"final.mat": encode_matrix(self.matrix)}
        for name in "cmvn_opts", "delta_opts" if self.matrix is None else "splice_opts":
            settings = (f"{flag(each)}={getattr(self, each)}".lower() for each in OPTION_FILES[name])
            files[name] = " ".join(settings).encode() + b"\n"
        return files

    def header(self) -> dict[str, Any]:
        names = (each.name for each in fields(self) if each.name not in ("matrix", "front_end"))
        return {name: getattr(self, name) for name in names}

    def arrays(self) -> dict[str, Floats]:
        return {} if self.matrix is None else {"pipeline_matrix": self.matrix}

    @classmethod
    def from_stored(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        spliced = "pipeline_matrix" in arrays
        matrix = checked_array(arrays, "pipeline_matrix", np.float32, None, None) if spliced else None
        if not (pipeline := cls(**header, matrix=matrix))._has_possible_context():
            raise LoglinError(f"its context is outside 0 to {MAX_CONTEXT} frames")
        return pipeline

    def _has_possible_context(self) -> bool:
        return 0 < self.delta_window <= MAX_CONTEXT and all(
            isinstance(frames, int) and 0 <= frames <= MAX_CONTEXT for frames in self.context
        )

    @property
    def context(self) -> tuple[int, int]:
        """The frames to the left and to the right that `projection` spans."""
        if self.matrix is None:
            return (self.delta_order * self.delta_window,) * 2
        return self.left_context, self.right_context

    def projection(self, dimension: int) -> Floats:
        """The matrix over spliced frames of this dimension, deltas being one too. It may be affine."""
        if self.matrix is None:
            return _delta_matrix(dimension, self.delta_order, self.delta_window)
        frames = sum(self.context) + 1
        if self.matrix.shape[1] - frames * dimension not in (0, 1):
            raise LoglinError(
                f"features of dimension {dimension}, spliced over {frames} frames, "
                f"do not fit the {self.matrix.shape[1]} columns of the system's final.mat"
            )
        return self.matrix

    def stored_dim(self, dim: int) -> int:
        """The dimension of the stored features that give `dim` after the pipeline."""
        if self.matrix is None:
            return dim // (self.delta_order + 1)
        return int(self.matrix.shape[1] // (sum(self.context) + 1))

    def check_front_end(self, data: PathLike, mfcc_config: PathLike | None = None) -> None:
        """Refuses a data directory whose files show another front end. `mfcc_config` says what made it."""
        if self.front_end is None or (found := describe_features(data, mfcc_config)) is None:
            return
        if differences := found.differences(self.front_end):
            whole, remedy = unsplit(Path(data)), "Make them as the model's were"
            if not found.source or not found.source.is_dir():  # known from a configuration, not from a record
                remedy += f", or if they are, put that configuration in {whole / CONFIG}"
            cause = f"its features ({found.source}) are not the model's ({self.front_end.source})"
            raise InputError(whole, f"{cause}: {'; '.join(differences)}. {remedy}")

    def project(self, normalised: Floats) -> Floats:
        """From features after CMVN to features before fMLLR."""
        if not normalised.size:
            return np.empty((0, 0 if self.matrix is None else len(self.matrix)), np.float32)
        return transform(splice(normalised, *self.context), self.projection(normalised.shape[1]))

    def read_normalised(self, data: DataDir) -> Iterator[tuple[str, Floats]]:
        """The features after CMVN alone."""
        self.check_front_end(data.path)
        if not self.norm_means:
            yield from data.features()
            return
        script = data.file("cmvn.scp")
        statistics = dict(read_matrices(script))
        for key, features in data.features():
            if len(features):
                own = _for_speaker(statistics, data, key, script).astype(np.float64)
                self._check_statistics(own, features.shape[1], script, data.speaker(key))
                features = normalise(features, own, self.norm_vars)
            yield key, features

    def _check_statistics(self, statistics: Doubles, dimension: int, script: Path, speaker: str) -> None:
        if statistics.shape[1] != dimension + 1 or len(statistics) < 1 + self.norm_vars:
            cause = f"statistics of shape {statistics.shape} do not fit features of dimension {dimension}"
            raise InputError(script, cause, f"key {speaker}")
        if not np.isfinite(statistics).all() or statistics[0, -1] < 1:
            raise InputError(script, "the statistics are not finite, or count no frames", f"key {speaker}")

    def read_transforms(self, data: DataDir, transform_dir: PathLike | None) -> dict[str, Floats]:
        """The fMLLR matrix of each utterance; none where the system has no fMLLR."""
        if not self.fmllr:
            if transform_dir is not None:
                raise InputError(transform_dir, "was given for fMLLR transforms, but the system has no fMLLR")
            return {}
        if transform_dir is None:
            cause = "the system uses fMLLR: name these speakers' transforms by `transform_dir`"
            raise InputError(data.path, cause)
        matrices = read_fmllr(transform_dir)
        source = Path(transform_dir) / "trans.*"
        return {key: _for_speaker(matrices, data, key, source) for key in data.utterances}

    def read(
        self, data: DataDir, transform_dir: PathLike | None = None, checksums: dict[str, int] | None = None
    ) -> Iterator[tuple[str, Floats]]:
        """The features after the whole pipeline, in the order of `feats.scp`.

        `checksums` gets one for each utterance. It is of the inputs, since CPUs round products differently.
        """
        transforms, script = self.read_transforms(data, transform_dir), data.file("feats.scp")
        for key, normalised in self.read_normalised(data):
            if checksums is not None:
                of_transform = crc32(transforms[key].tobytes()) if transforms else 0
                checksums[key] = crc32(normalised.tobytes(), of_transform)
            with naming_input(script, f"key {key}"):
                features = self.project(normalised)
            if transforms and len(features):
                dimension = features.shape[1]
                if transforms[key].shape != (dimension, dimension + 1):
                    cause = f"a transform of shape {transforms[key].shape} does not fit dimension {dimension}"
                    raise InputError(transform_dir, cause, f"key {data.speaker(key)}")
                features = transform(features, transforms[key])
            yield key, features


def read_fmllr(transform_dir: PathLike) -> dict[str, Floats]:
    """The matrices of `trans.N`, by speaker."""
    paths = job_files(transform_dir, "trans")
    return {key: _finite(matrix, path) for path in paths for key, matrix in read_matrices(path)}


def _finite(matrix: Floats, source: Path) -> Floats:
    if not np.isfinite(matrix).all():
        raise InputError(source, "a matrix holds NaN or infinity")
    return matrix.astype(np.float32)


def _for_speaker(table: Mapping[str, Floats], data: DataDir, key: str, source: Path) -> Floats:
    speaker = data.speaker(key)
    if speaker not in table:
        raise InputError(source, f"lacks the speaker {speaker}, of the utterance {key} in {data.path}")
    return table[speaker]
