"""Whether a step is done: it is, if it has finished with the fingerprint that it has now."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from loglin import __version__
from loglin.errors import InputError
from loglin.kaldi.outputs import is_overwriting
from loglin.kaldi.table import named_files

Arguments = list[str | Path]
MOST_HASHED_BYTES = 1 << 26  # of the files behind one scp file; beyond it, sizes and times stand for them
AUDIO_TABLES = ("wav.scp", "segments", "utt2spk", "text")  # what `loglin features` makes its directory of
ABSENT = "absent"


@dataclass(frozen=True)
class Step:
    """One `loglin` command. A `*` in the last part of an input or output matches as in the shell."""

    name: str
    arguments: Sequence[str | Path]
    inputs: Sequence[Path]  # an scp file stands also for its archives, and for what its pipes read
    outputs: Sequence[Path] = ()
    trains: bool = False  # and so can run on MPI ranks

    @property
    def named_in_options(self) -> list[Path]:
        """The files, and the models in directories, that the user's own options may name."""
        words = [word.split("=", 1)[-1] for word in self.arguments if isinstance(word, str)]
        models = [Path(word, "final.*") for word in words if os.path.isdir(word)]
        return [*models, *(Path(word) for word in words if os.path.isfile(word))]

    def command_line(self, threads: int) -> list[str]:
        """With the options that leave the result as it is, and so are no part of the fingerprint."""
        overwrite = ["--overwrite"] if is_overwriting() and self.outputs else []
        return [*map(str, self.arguments), "--threads", str(threads), *overwrite]


@dataclass(frozen=True)
class Fingerprint:
    """All that a step's result depends on."""

    version: str
    command: list[str]
    inputs: dict[str, str]

    @classmethod
    def of(cls, step: Step) -> Fingerprint:
        return cls(__version__, list(map(str, step.arguments)), digests(step.inputs))

    @property
    def short(self) -> str:
        """A few characters that differ whenever it does."""
        return hashlib.sha256(json.dumps(vars(self), sort_keys=True).encode()).hexdigest()[:16]


def feature_files(data: Path, transform_dir: Path | None) -> list[Path]:
    """The files that a data directory's features depend on."""
    own = [data / f"{name}{gz}" for name in ("feats.scp", "cmvn.scp", "utt2spk") for gz in ("", ".gz*")]
    return own + ([transform_dir / "trans.*"] if transform_dir else [])


def digests(patterns: Iterable[Path]) -> dict[str, str]:
    """Text for each file that changes when the file does."""
    found = {}
    for pattern in patterns:
        for path in sorted(pattern.parent.glob(pattern.name)) if "*" in pattern.name else [pattern]:
            if not path.is_dir():
                found[str(path)] = _digest(path)
            if path.name.endswith((".scp", ".scp.gz")) and path.is_file():
                found |= _archive_digests(path)
    return found


def _archive_digests(script: Path) -> dict[str, str]:
    try:
        files = {Path(name) for name in named_files(f"scp:{script}")} - {script}
    except InputError:  # if the step reads this file, it will say so itself
        return {}
    statuses = {path: path.stat() for path in files if path.is_file()}
    if sum(status.st_size for status in statuses.values()) <= MOST_HASHED_BYTES:
        return {str(path): _digest(path) for path in statuses}
    return {str(path): f"{status.st_size} {status.st_mtime_ns}" for path, status in statuses.items()}


def _digest(path: Path) -> str:
    if not path.is_file():
        return ABSENT
    status = path.stat()
    return _sha256(path.absolute(), status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _sha256(path: Path, *_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
