"""How a data directory's features were made, and whether two front ends give the same features."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from loglin.errors import InputError, LoglinError
from loglin.features.mfcc_options import MfccOptions
from loglin.features.vtln import VtlnModel
from loglin.features.warps import IRRELEVANT_OPTIONS
from loglin.io.files import PathLike
from loglin.io.text import read_lines
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import parse_matrix, select_range
from loglin.kaldi.record import record_of
from loglin.kaldi.stream import split_offset
from loglin.kaldi.table import Entry, read_entries, read_script
from loglin.runtime.options import flag

CONFIG, ARCHIVE, VTLN_MODEL = "conf/mfcc.conf", "feats.ark", "vtln.model"
WARP_TABLES = ("spk2warp", "utt2warp")  # in Kaldi's order of preference
GIVEN_WARPS = "given"
MAX_APPENDED = 4  # columns, such as pitch, that may follow the cepstra
EGS_DEPTH = 4  # egs/data/train/split4/1
_JOB = re.compile(r"(\.[0-9]+)?\.ark:.*")


@dataclass(frozen=True)
class FrontEndDescription:
    """All that shapes stored features."""

    mfcc: MfccOptions
    voicedness: bool = False
    vtln: str | None = None  # the VTLN model's fingerprint, or GIVEN_WARPS for a table from elsewhere
    other_columns: int = 0  # appended by another program
    source: Path | None = field(default=None, compare=False)  # where this was found
    vtln_model: Path | None = field(default=None, compare=False)
    is_guess: bool = field(default=False, compare=False)  # from the egs directory's configuration

    @property
    def dim(self) -> int:
        return self.mfcc.num_ceps + self.voicedness + self.other_columns

    @property
    def frame_shift(self) -> float:
        """In seconds."""
        return self.mfcc.samples(self.mfcc.frame_shift) / self.mfcc.sample_frequency

    def to_json(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("voicedness", "vtln", "other_columns")}
        return {"kind": "mfcc", "mfcc": asdict(self.mfcc), **settings}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], source: PathLike) -> Self:
        """`source` is the directory that stored it, where any VTLN model lies too."""
        try:
            if stored["kind"] != "mfcc":
                raise LoglinError(f"the kind {stored['kind']!r} needs a newer loglin")
            mfcc, vtln = MfccOptions(**stored["mfcc"]), stored["vtln"]
            model = None if vtln in (None, GIVEN_WARPS) else Path(source, VTLN_MODEL)
            return cls(
                mfcc, bool(stored["voicedness"]), vtln, int(stored["other_columns"]), Path(source), model
            )
        except (LoglinError, KeyError, TypeError, ValueError) as error:
            raise InputError(source, f"the description of its features cannot be read: {error}") from error

    def _essentials(self) -> dict[str, object]:
        """Less what a model does not notice: dither, resampling, the channel, the edges, unused options."""
        mfcc = self.mfcc
        unused = {"dither", "allow_downsample", "allow_upsample", "channel", "snip_edges"}
        unused |= set() if mfcc.use_energy else {"raw_energy", "energy_floor"}
        unused |= set() if mfcc.window_type == "blackman" else {"blackman_coeff"}
        unused |= set() if self.vtln or mfcc.vtln_warp != 1 else {"vtln_low", "vtln_high"}
        values = asdict(mfcc) | {
            "high_freq": mfcc.hertz(mfcc.high_freq),
            "vtln_high": mfcc.hertz(mfcc.vtln_high),
            "energy_floor": max(mfcc.energy_floor, 1),  # a floor of 1 stands in for dither
        }
        essentials = {flag(name): value for name, value in values.items() if name not in unused}
        if self.vtln != GIVEN_WARPS:
            essentials["the VTLN model"] = self.vtln or "none"
        return essentials

    def differences(self, expected: Description) -> list[str]:
        """What would make a model of the `expected` features fail on these. Empty if nothing would."""
        if isinstance(expected, EncoderDescription):
            return [f"they are MFCCs, not from {expected}"]
        own, other = self._essentials(), expected._essentials()
        if (self.mfcc.high_freq, self.mfcc.vtln_high) == (expected.mfcc.high_freq, expected.mfcc.vtln_high):
            own.pop("--high-freq"), own.pop("--vtln-high", None)  # they only follow the sample rate
        for values, each in (own, self), (other, expected):
            if self.other_columns or expected.other_columns:
                values["the number of columns after the cepstra"] = each.dim - each.mfcc.num_ceps
            else:
                values["`voicedness`"] = each.voicedness
        return [
            f"{name} is {_shown(value)}, not {_shown(other[name])}"
            for name, value in own.items()
            if other.get(name, value) != value
        ]


@dataclass(frozen=True)
class EncoderDescription:
    """The pretrained encoder that made stored features."""

    name: str  # on Hugging Face, or a folder
    revision: str | None  # None for a folder
    checksum: str  # the SHA-256 of its weight files
    settings: str  # a hash of its configuration files
    layers: tuple[int, ...]
    dim: int
    source: Path | None = field(default=None, compare=False)
    frame_shift: ClassVar[float] = 0.02

    def __str__(self) -> str:
        digests = f"weights {self.checksum[:8]}, settings {self.settings[:8]}"
        return f"layer {' and '.join(map(str, self.layers))} of {self.name} ({digests})"

    @property
    def identity(self) -> tuple[object, ...]:
        """All that shapes the features."""
        return self.checksum, self.settings, self.layers

    def to_json(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "source"}
        return {"kind": "encoder", **values, "layers": list(self.layers)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], source: PathLike) -> Self:
        match stored:
            case {"name": str(name), "revision": str() | None as revision, "checksum": str(checksum)}:
                with suppress(KeyError, TypeError, ValueError, OverflowError):
                    layers = tuple(map(int, stored["layers"]))
                    return cls(
                        name,
                        revision,
                        checksum,
                        str(stored["settings"]),
                        layers,
                        int(stored["dim"]),
                        Path(source),
                    )
        raise InputError(source, "the description of its encoder cannot be read")

    def differences(self, expected: Description) -> list[str]:
        """The weights and settings decide, so that an encoder may be moved or renamed."""
        if not isinstance(expected, EncoderDescription):
            return [f"they are from {self}, not MFCCs"]
        same = self.identity == expected.identity
        return [] if same else [f"they are from {self}, not {expected}"]


Description = FrontEndDescription | EncoderDescription


def _from_json(stored: Mapping[str, Any], source: Path) -> Description:
    kind = EncoderDescription if stored.get("kind") == "encoder" else FrontEndDescription
    return kind.from_json(stored, source)


def _shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def describe_unrecorded_model(directory: Path, dim: int) -> FrontEndDescription | None:
    """By a model directory's own files. Its mfcc.conf may be no more than a guess, so it need not fit."""
    config, vtln = directory / "mfcc.conf", directory / VTLN_MODEL
    with suppress(InputError):
        if mfcc := _read_if_it_fits(config, dim):
            fingerprint = VtlnModel.load(vtln).fingerprint if vtln.exists() else None
            return FrontEndDescription(mfcc, False, fingerprint, dim - mfcc.num_ceps, source=config)
    return None


def describe_features(data_dir: PathLike, mfcc_config: PathLike | None = None) -> Description | None:
    """The front end of a data directory, or None if the files do not show it.

    The record beside the archives decides, since it follows them into subsets and splits. Next come the named
    `mfcc_config`, which must fit, Kaldi's copy in the data directory, and the egs directory's own.
    """
    data = DataDir(data_dir)
    if not (entries := read_script(data.file("feats.scp"))):
        raise InputError(data.file("feats.scp"), "lists no utterances")
    archives = list(dict.fromkeys(entry.location.rpartition(":")[0] for entry in entries))
    named = MfccOptions.read(mfcc_config, IRRELEVANT_OPTIONS) if mfcc_config else None
    dim = _dimension(entries)
    if (recorded := _recorded(data, archives)) and recorded.dim == dim:
        if isinstance(recorded, EncoderDescription):
            if named:
                raise InputError(mfcc_config, f"did not make the features of {data.path}: {recorded} did")
        elif named and (wrong := replace(recorded, mfcc=named).differences(recorded)):
            raise InputError(mfcc_config, f"did not make the features of {data.path}: {'; '.join(wrong)}")
        return recorded
    archive = Path(place[0]) if (place := split_offset(entries[0].location)) else None
    origin = next((each for each in _origins(data.path, archive) if (each / CONFIG).is_file()), None)
    if named and mfcc_config:
        if not _fits(named, dim):
            cause = f"gives {named.num_ceps} cepstra, but the features have {dim} columns"
            raise InputError(mfcc_config, cause)
        return _unrecorded(named, Path(mfcc_config), dim, origin or data.path)
    config = origin / CONFIG if origin else _egs_config(data.path, archive, dim)
    if not config or not (mfcc := _read_if_it_fits(config, dim)):
        return None
    found = replace(_unrecorded(mfcc, config, dim, origin or data.path), is_guess=origin is None)
    stated = data.frame_shift() or found.frame_shift
    return found if math.isclose(found.frame_shift, stated, rel_tol=0.01) else None


def _dimension(entries: list[Entry]) -> int:
    matrices = read_entries(entries, parse_matrix, select_range)
    return next((matrix.shape[1] for _, matrix in matrices if len(matrix)), 0)


def _fits(mfcc: MfccOptions, dim: int) -> bool:
    return 0 <= dim - mfcc.num_ceps <= MAX_APPENDED


def _read_if_it_fits(config: Path, dim: int) -> MfccOptions | None:
    with suppress(InputError):
        if _fits(mfcc := MfccOptions.read(config, IRRELEVANT_OPTIONS), dim):
            return mfcc
    return None


def _recorded(data: DataDir, archives: list[str]) -> Description | None:
    """Kaldi's combine_data.sh can join the archives of several directories."""
    ours = (path for path in map(Path, archives) if path.name == ARCHIVE)
    stored = {path.parent: record_of([path]).front_end for path in ours}
    found = [_from_json(each, directory) for directory, each in stored.items() if each]
    for other in found[1:]:
        if wrong := "; ".join(other.differences(found[0])):
            cause = f"mixes the features of {found[0].source} with those of {other.source}, where {wrong}"
            raise InputError(data.file("feats.scp"), cause)
    return found[0] if found else None


def unsplit(data: Path) -> Path:
    """The data directory that this is a part of, if Kaldi's split_data.sh made it."""
    return data.parent.parent if re.fullmatch("split[0-9]+(utt)?", data.parent.name) else data


def _origins(data: Path, archive: Path | None) -> Iterator[Path]:
    """The data directories for which the archive may have been made, likeliest first."""
    data, whole = data.absolute(), unsplit(data.absolute())
    around = archive.absolute().parents[:2] if archive else ()
    yield from (each for each in (*around, data, whole) if (each / "feats.scp").exists())
    for config in sorted(whole.parent.glob(f"*/{CONFIG}")) if archive else ():  # a subset's origin
        with suppress(InputError, StopIteration):
            _, line = next(read_lines(config.parents[1] / "feats.scp"))
            if _JOB.sub("", line).endswith(" " + _JOB.sub("", f"{archive}:")):
                yield config.parents[1]


def _egs_config(data: Path, archive: Path | None, dim: int) -> Path | None:
    """That of the egs directory round the data or its archives, unless another there could have made them."""
    places = (each for path in (data, archive) if path for each in path.absolute().parents[:EGS_DEPTH])
    egs = next((each for each in places if (each / CONFIG).is_file() and (each / "data").is_dir()), None)
    if not egs or not (mfcc := _read_if_it_fits(egs / CONFIG, dim)):
        return None
    name = "/".join(archive.parts[-2:]) if archive else ""
    other_kinds = (kind in name or (egs / f"conf/{kind}.conf").exists() for kind in ("plp", "fbank"))
    if "mfcc" not in name and any(other_kinds):
        return None
    rivals = (_read_if_it_fits(path, dim) for path in (egs / "conf").glob("mfcc?*.conf"))
    if any(rival and FrontEndDescription(rival).differences(FrontEndDescription(mfcc)) for rival in rivals):
        return None
    return egs / CONFIG


def _unrecorded(mfcc: MfccOptions, config: Path, dim: int, directory: Path) -> FrontEndDescription:
    appended = dim - mfcc.num_ceps
    voicedness = appended == 1 and (directory / ARCHIVE).exists()  # an earlier release left no record
    found = FrontEndDescription(mfcc, voicedness, None, appended - voicedness, config)
    if (model := directory / VTLN_MODEL).exists():
        return replace(found, vtln=VtlnModel.load(model).fingerprint, vtln_model=model)
    return replace(found, vtln=GIVEN_WARPS) if any((directory / t).exists() for t in WARP_TABLES) else found
