"""The features that a Kaldi system saw: CMVN, then deltas or splicing and a transform, then fMLLR."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from itertools import groupby, starmap
from pathlib import Path
from typing import Any, Self

import numpy as np
from isal.isal_zlib import crc32

from loglin.errors import InputError, LoglinError, naming_input
from loglin.features.description import CONFIG, Description, describe_features, unsplit
from loglin.features.fmllr import speech_sample
from loglin.features.transforms import delta_matrix, normalise, resample_frames, transform, transform_spliced
from loglin.io.files import PathLike
from loglin.io.store import checked_array
from loglin.io.text import encode
from loglin.kaldi.config import read_config
from loglin.kaldi.data import DataDir, existing_directory, job_files
from loglin.kaldi.matrix import encode_matrix, matrix_writer, read_matrices, read_matrix
from loglin.kaldi.record import record_of
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import flag
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

Transforms = dict[str, Floats]  # fMLLR matrices, by speaker

MAX_CONTEXT = 100
MAX_FRAME_RATIO = 16
SCARCE_FRAMES = 250_000
WIDE = 100  # dimensions, above which a frame is too wide for a second-order model
NEWER_FIELDS = {"frame_ratio", "stored_shift", "is_wide", "fmllr_target"}  # stored only if they are set
OPTION_FILES = {
    "cmvn_opts": ("norm_means", "norm_vars"),
    "splice_opts": ("left_context", "right_context"),
    "delta_opts": ("delta_order", "delta_window"),
}
UNSUPPORTED_FILES = {"online_cmvn": "online CMVN", "raw_trans.1": "fMLLR on raw features"}
NO_ESTIMATOR = (
    "the system uses fMLLR, and the model cannot estimate transforms. Give `transform_dir`, or make a model "
    "that can: loglin am train DATA ALI_DIR NEW_DIR --initial MODEL_DIR --sweeps 0"
)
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
    front_end: Description | None = field(default=None, repr=False)
    # From a speaker's `speech_sample` to an fMLLR matrix. A model supplies it.
    estimator: Callable[[list[Floats]], Floats] | None = field(default=None, repr=False)
    frame_ratio: float = 1  # the graph's frames for each stored one; they are interpolated after the matrix
    stored_shift: float | None = None  # in seconds, if the training data of such a pipeline stated it
    is_wide: bool = False  # whether it takes and gives features of over WIDE dimensions
    # As in the record of a directory whose transforms suit it.
    fmllr_target: str | None = field(default=None, repr=False)

    @classmethod
    def from_directory(cls, directory: PathLike, cmvn_only: bool = False) -> Self:
        """Finds the pipeline in an alignment or model directory, as Kaldi's scripts do."""
        directory = existing_directory(directory)
        for name, method in UNSUPPORTED_FILES.items():
            if (directory / name).exists():
                raise InputError(directory / name, f"the system uses {method}, which is not supported")
        pipeline = cls(fmllr=(directory / "trans.1").exists(), fmllr_target=_target_of(directory))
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
        usual = [name for name in NEWER_FIELDS if getattr(self, name) == getattr(FeaturePipeline, name)]
        left_out = ("matrix", "front_end", "estimator", *usual)
        names = (each.name for each in fields(self) if each.name not in left_out)
        return {name: getattr(self, name) for name in names}

    def arrays(self) -> dict[str, Floats]:
        return {} if self.matrix is None else {"pipeline_matrix": self.matrix}

    @classmethod
    def from_stored(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        spliced = "pipeline_matrix" in arrays
        matrix = checked_array(arrays, "pipeline_matrix", np.float32, None, None) if spliced else None
        if not (pipeline := cls(**header, matrix=matrix))._has_possible_context():
            raise LoglinError(f"its context is outside 0 to {MAX_CONTEXT} frames")
        if not 1 / MAX_FRAME_RATIO <= pipeline.frame_ratio <= MAX_FRAME_RATIO:
            raise LoglinError("its frame rate is impossible")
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

    def graph_shift(self, stored_shift: float | None) -> float | None:
        """The seconds of a frame after the pipeline, given those of a stored one, which must be its own."""
        own = self.stored_shift
        if own and stored_shift and not math.isclose(own, stored_shift, rel_tol=0.01):
            raise LoglinError(
                f"the frames are {stored_shift:g} s apart; the model takes them {own:g} s apart"
            )
        return shift / self.frame_ratio if (shift := own or stored_shift) else None

    @property
    def takes_other_features(self) -> bool:
        """Whether it is for wide features or another frame rate, and so projects each utterance just once."""
        return self.is_wide or self.frame_ratio != 1

    def training_step(self, aligned_frames: int) -> int:
        """Training takes every so-manyth frame. The interpolated ones between help only if data is scarce."""
        return max(int(self.frame_ratio), 1) if aligned_frames > SCARCE_FRAMES else 1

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
            if self.stored_shift and (shift := DataDir(data).frame_shift()):
                with naming_input(data):
                    self.graph_shift(shift)
            return
        if differences := found.differences(self.front_end):
            whole, remedy = unsplit(Path(data)), "Make them with the model's options"
            if not found.source or not found.source.is_dir():  # known from a configuration, not from a record
                remedy += f". If they were so made, put that configuration in {whole / CONFIG}"
            cause = f"its features ({found.source}) are not the model's ({self.front_end.source})"
            raise InputError(whole, f"{cause}: {'; '.join(differences)}. {remedy}")

    def project(self, normalised: Floats) -> Floats:
        """From features after CMVN to features before fMLLR."""
        if not normalised.size:
            return np.empty((0, 0 if self.matrix is None else len(self.matrix)), np.float32)
        projected = transform_spliced(normalised, *self.context, self.projection(normalised.shape[1]))
        return resample_frames(projected, self.frame_ratio)

    def read_normalised(self, data: DataDir) -> Iterator[tuple[str, Floats]]:
        """The features after CMVN alone."""
        self.check_front_end(data.path)
        if not self.norm_means:
            yield from data.features()
            return
        script = data.file("cmvn.scp")
        statistics = dict(read_matrices(script))

        def normalised(key: str, features: Floats) -> tuple[str, Floats]:
            if len(features):
                own = _for_speaker(statistics, data, key, script).astype(np.float64)
                self._check_statistics(own, features.shape[1], script, data.speaker(key))
                features = normalise(features, own, self.norm_vars)
            return key, features

        yield from starmap(normalised, data.features())

    def _check_statistics(self, statistics: Doubles, dimension: int, script: Path, speaker: str) -> None:
        if statistics.shape[1] != dimension + 1 or len(statistics) < 1 + self.norm_vars:
            cause = f"statistics of shape {statistics.shape} do not fit features of dimension {dimension}"
            raise InputError(script, cause, f"key {speaker}")
        if not np.isfinite(statistics).all() or statistics[0, -1] < 1:
            raise InputError(script, "the statistics are not finite, or count no frames", f"key {speaker}")

    def read_transforms(self, data: DataDir, transform_dir: PathLike | Transforms | None) -> Transforms:
        """Those of the data's speakers; none where the system has no fMLLR."""
        if isinstance(transform_dir, dict):
            return transform_dir
        if not self.fmllr:
            if transform_dir is not None:
                raise InputError(transform_dir, "was given for fMLLR transforms, but the system has no fMLLR")
            return {}
        if transform_dir is None:
            raise InputError(data.path, NO_ESTIMATOR)
        matrices, target = read_fmllr(transform_dir), _target_of(transform_dir)
        # Transforms that lie by themselves are the user's own, and nothing shows what they are for.
        is_known = target or any(Path(transform_dir, name).exists() for name in ("lat.1.gz", "ali.1.gz"))
        if is_known and target != self.fmllr_target:
            cause = "holds the fMLLR transforms of another system than the model was trained on"
            raise InputError(transform_dir, f"{cause}; without `transform_dir` it estimates its own")
        source = Path(transform_dir) / "trans.*"
        return {data.speaker(key): _for_speaker(matrices, data, key, source) for key in data.utterances}

    def speaker_transform(self, utterances: Iterable[Floats]) -> Floats | None:
        """The fMLLR matrix for one speaker's features from `project`; None where the system has no fMLLR."""
        if self.fmllr and self.estimator is None:
            raise LoglinError(NO_ESTIMATOR)
        return self.estimator(speech_sample(utterances)) if self.estimator else None

    def transforms(
        self, data: DataDir, transform_dir: PathLike | Transforms | None = None, threads: int = 1
    ) -> PathLike | Transforms | None:
        """Those that were given; if none were, estimates, where the system needs them."""
        if transform_dir is not None or not self.fmllr or (estimator := self.estimator) is None:
            return transform_dir
        unadapted = replace(self, fmllr=False).read(data.by_speaker())
        speakers = groupby(unadapted, key=lambda utterance: data.speaker(utterance[0]))
        samples = ((speaker, speech_sample(each for _, each in own)) for speaker, own in speakers)

        def estimate(sample: tuple[str, list[Floats]]) -> tuple[str, Floats]:
            with naming_input(data.path, f"speaker {sample[0]}"):
                return sample[0], estimator(sample[1])

        found = ordered_map(estimate, samples, threads)
        return dict(progress(found, total=len(set(data.speakers.values())), desc="adapting", unit="speakers"))

    def read(
        self,
        data: DataDir,
        transform_dir: PathLike | Transforms | None = None,
        checksums: dict[str, int] | None = None,
    ) -> Iterator[tuple[str, Floats]]:
        """The features after the whole pipeline, in the order of `feats.scp`.

        `transform_dir` holds `trans.N`, or is what `transforms` estimated; by default that is called here.
        `checksums` gets one for each utterance. It is of the files, since CPUs round products differently.
        """
        script, found = data.file("feats.scp"), self.transforms(data, transform_dir)
        stored = not isinstance(found, dict)
        transforms = self.read_transforms(data, found)

        def final(key: str, normalised: Floats) -> tuple[str, Floats]:
            own = transforms[data.speaker(key)] if transforms else None
            if checksums is not None:
                of_transform = crc32(own.tobytes()) if own is not None and stored else 0
                checksums[key] = crc32(normalised.tobytes(), of_transform)
            with naming_input(script, f"key {key}"):
                features = self.project(normalised)
            if own is not None and len(features):
                dimension = features.shape[1]
                if own.shape != (dimension, dimension + 1):
                    cause = f"a transform of shape {own.shape} does not fit dimension {dimension}"
                    raise InputError(transform_dir, cause, f"key {data.speaker(key)}")
                features = transform(features, own)
            return key, features

        yield from starmap(final, self.read_normalised(data))  # a loop's variables would keep each stage


def _target_of(transform_dir: PathLike) -> str | None:
    return record_of([Path(transform_dir, "trans.1")]).fmllr_target


def read_fmllr(transform_dir: PathLike) -> Transforms:
    """The matrices of `trans.N`, by speaker."""
    paths = job_files(transform_dir, "trans")
    return {key: _finite(matrix, path) for path in paths for key, matrix in read_matrices(path)}


def write_fmllr(directory: Path, transforms: Transforms) -> None:
    """Writes `trans.1`, sorted as Kaldi expects, unless there are none."""
    if transforms:
        with matrix_writer(directory / "trans.1") as write:
            for speaker in sorted(transforms, key=encode):
                write(speaker, transforms[speaker])


def _finite(matrix: Floats, source: Path) -> Floats:
    if not np.isfinite(matrix).all():
        raise InputError(source, "a matrix holds NaN or infinity")
    return matrix.astype(np.float32)


def _for_speaker(table: Mapping[str, Floats], data: DataDir, key: str, source: Path) -> Floats:
    speaker = data.speaker(key)
    if speaker not in table:
        raise InputError(source, f"lacks the speaker {speaker}, of the utterance {key} in {data.path}")
    return table[speaker]
