"""Kaldi's data directories, and the numbered files of its experiment directories."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike, refuse_file
from loglin.io.text import read_keyed, read_value
from loglin.kaldi.matrix import parse_matrix, select_range
from loglin.kaldi.table import Entry, read_entries, read_script
from loglin.runtime.arrays import Floats


def existing_directory(path: PathLike) -> Path:
    refuse_file(path)
    if not Path(path).is_dir():
        raise InputError(path, "no such directory")
    return Path(path)


def maybe_gzipped(path: PathLike) -> Path:
    """The path, or its twin that ends in `.gz` if only that exists."""
    twin = Path(f"{path}.gz")
    return twin if twin.exists() and not Path(path).exists() else Path(path)


def job_files(directory: PathLike, stem: str, suffix: str = "") -> list[Path]:
    """`STEM.1SUFFIX` to `STEM.NSUFFIX`, all present. `num_jobs` gives N, so stale files stay out."""
    directory = existing_directory(directory)
    pattern = re.compile(rf"{re.escape(stem)}\.([0-9]+){re.escape(suffix)}")
    numbers = [int(match[1]) for path in directory.iterdir() if (match := pattern.fullmatch(path.name))]
    if not numbers:
        raise InputError(directory, f"holds no {stem}.1{suffix}")
    jobs = max(numbers)
    if (directory / "num_jobs").exists():
        text = read_value(directory / "num_jobs")
        if not re.fullmatch("[1-9][0-9]{0,8}", text):
            raise InputError(directory / "num_jobs", f"holds {text[:20]!r}, which is not a number of jobs")
        jobs = int(text)
    files = []
    for job in range(1, jobs + 1):
        files.append(directory / f"{stem}.{job}{suffix}")
        if not files[-1].exists():
            raise InputError(files[-1], f"is missing, though there were {jobs} jobs")
    return files


def read_utt2spk(path: PathLike) -> dict[str, str]:
    table = read_keyed(path)
    for key, fields in table.items():
        if len(fields) != 1:
            raise InputError(path, f"has {len(fields)} speakers, not one", f"key {key}")
    return {key: fields[0] for key, fields in table.items()}


class DataDir:
    """A Kaldi data directory. Each file is read when it is first needed, and may be gzipped.

    Parameters
    ----------
    path : path
        The directory.
    only : collection of str, optional
        Restricts it to these utterances.

    Examples
    --------
    >>> import loglin
    >>> data = loglin.DataDir("data/dev")
    >>> key, features = next(data.features())
    >>> data.speaker(key), features.shape[1]
    ('dev00', 13)
    """

    def __init__(self, path: PathLike, only: Collection[str] | None = None) -> None:
        self.path = existing_directory(path)
        self._only = None if only is None else set(only)

    def __repr__(self) -> str:
        return f"DataDir({str(self.path)!r})"

    def file(self, name: str) -> Path:
        return maybe_gzipped(self.path / name)

    def _keeps(self, key: str) -> bool:
        return self._only is None or key in self._only

    def script(self, name: str) -> dict[str, Entry]:
        """The entries of an scp file, by key."""
        entries: dict[str, Entry] = {}
        for entry in read_script(self.file(name)):
            if entries.setdefault(entry.key, entry) is not entry:
                raise entry.error("is listed twice")
        return entries

    @cached_property
    def _entries(self) -> list[Entry]:
        if not (entries := self.script("feats.scp")):
            raise InputError(self.file("feats.scp"), "lists no utterances")
        return [entry for entry in entries.values() if self._keeps(entry.key)]

    @cached_property
    def utterances(self) -> list[str]:
        """The keys of `feats.scp`, in its order."""
        return [entry.key for entry in self._entries]

    @cached_property
    def speakers(self) -> dict[str, str]:
        """The speaker of each utterance."""
        return {key: name for key, name in read_utt2spk(self.file("utt2spk")).items() if self._keeps(key)}

    def speaker(self, key: str) -> str:
        if key not in self.speakers:
            raise InputError(self.file("utt2spk"), f"lacks the utterance {key}")
        return self.speakers[key]

    def by_speaker(self) -> DataDir:
        """The same directory, with each speaker's utterances together."""
        grouped = DataDir(self.path, self._only)
        grouped._entries = sorted(self._entries, key=lambda entry: self.speaker(entry.key))
        return grouped

    def frame_shift(self) -> float | None:
        """In seconds, if the directory states it. Kaldi's scripts leave it beside features of any kind."""
        if not (path := self.file("frame_shift")).exists():
            return None
        with suppress(ValueError):
            if 0 < (seconds := float(read_value(path))) <= 1:
                return seconds
        raise InputError(path, "should hold the frame shift in seconds")

    def transcripts(self) -> dict[str, list[str]]:
        return {key: words for key, words in read_keyed(self.file("text")).items() if self._keeps(key)}

    def features(self) -> Iterator[tuple[str, Floats]]:
        """The stored features: finite, and all of one dimension. An utterance may have no frames."""
        dimension = 0
        matrices = read_entries(self._entries, parse_matrix, select_range)
        for entry, (key, matrix) in zip(self._entries, matrices, strict=True):
            features = matrix.astype(np.float32, copy=False)
            dimension = dimension or features.shape[1]
            if len(features) and features.shape[1] != dimension:
                cause = f"has {features.shape[1]} features per frame; those before it have {dimension}"
                raise entry.error(cause)
            if not (finite := np.isfinite(features)).all():
                raise entry.error(f"frame {finite.all(axis=1).argmin()} holds NaN or infinity")
            yield key, features
