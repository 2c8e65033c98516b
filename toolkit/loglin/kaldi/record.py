"""The record that loglin leaves in each directory that it writes, to say what the directory holds."""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import encode
from loglin.kaldi.symbols import SymbolTable

RECORD_FILE = "loglin.json"
VERSION = 1
SAMPLED_BYTES = 1 << 16
_NOT_WORDS = ("", "#0", "<s>", "</s>")


@dataclass(frozen=True)
class Record:
    """None stands for a fact that is not known, or does not apply."""

    front_end: dict[str, Any] | None = None  # how the stored features were made
    tree: str | None = None  # the transition model's fingerprint
    fmllr_target: str | None = None  # a checksum of the Gaussians that its transforms were fitted to, if ours
    words: list[int] | None = None  # see `word_list`
    model_dir: str | None = None  # where these were at decoding; `tree` and `words` show if they still are
    graph_dir: str | None = None
    frame_shift: float | None = None  # seconds per frame
    acoustic_scale: float | None = None  # the weight that the lattices' stored acoustic costs should get
    language_models: list[dict[str, Any]] | None = None  # those inside rescored lattices
    kind: str = ""  # this and the rest are filled in by `write`
    key_file: str = ""  # the facts hold while this file is as it was written
    files: dict[str, str] = field(default_factory=dict)  # the digest of each file that was written

    def write(self, directory: Path, kind: str, key_file: str) -> None:
        """Lists the files that the directory has now."""
        paths = sorted(path for path in directory.rglob("*") if path.is_file() and path.name != RECORD_FILE)
        files = {str(path.relative_to(directory)): digest(path) for path in paths}
        values = asdict(replace(self, kind=kind, key_file=key_file, files=files))
        known = {name: value for name, value in values.items() if value is not None}
        (directory / RECORD_FILE).write_text(json.dumps({"version": VERSION, **known}, indent=1) + "\n")

    @classmethod
    def as_written(cls, directory: PathLike) -> Self | None:
        """The directory's record, even if another program has changed the files since."""
        path = Path(directory, RECORD_FILE)
        if not path.is_file():
            return None
        try:
            values = json.loads(path.read_bytes())
            if values["version"] > VERSION:
                raise InputError(path, f"has format version {values['version']}; upgrade loglin to read it")
            known = {each.name: values[each.name] for each in fields(cls) if each.name in values}
            if wrong := [name for name, value in known.items() if not _is_sound(name, value)]:
                raise ValueError(f"{wrong[0]} is impossible")
            return cls(**known)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise InputError(path, f"is damaged ({error}); remove it") from error

    def lists(self, directory: PathLike, name: str) -> bool:
        """Whether this file is as loglin wrote it."""
        path = Path(directory, name)
        return name in self.files and path.is_file() and digest(path) == self.files[name]

    def fits_words(self, symbols: SymbolTable) -> bool:
        """Whether the table spells each recorded id as it was spelled. It may have further words."""
        return self.words is None or _checksum(symbols.words[: self.words[0]]) == self.words[1]


def _is_sound(name: str, value: Any) -> bool:
    match name, value:
        case "frame_shift" | "acoustic_scale", float() | int():
            return bool(0 < value < 1e6)
        case "language_models", list():
            return all(isinstance(model, dict) for model in value)
        case ("front_end" | "files", dict()) | ("tree" | "fmllr_target" | "kind" | "key_file", str()):
            return True
        case "model_dir" | "graph_dir", str():
            return "\0" not in value
        case "words", [int(), int()]:
            return True
    return False


def read_record(directory: PathLike) -> Record:
    """An empty record if there is none, or if another program has written the directory since."""
    record = Record.as_written(directory)
    return record if record and record.lists(directory, record.key_file) else Record()


def record_of(files: Iterable[PathLike]) -> Record:
    """The record that lists the first of these files which any lists, as `named_files(rspec)` gives them."""
    for path in map(Path, files):
        if (record := Record.as_written(path.parent)) and record.lists(path.parent, path.name):
            return record
    return Record()


def digest(path: PathLike) -> str:
    """Stands for a file's contents and survives a copy. Only the ends are read, as it may have gigabytes."""
    with open(path, "rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(SAMPLED_BYTES)
        file.seek(max(size - SAMPLED_BYTES, len(start)))
        return f"{size}-{zlib.crc32(start + file.read()):08x}"


def word_list(symbols: SymbolTable) -> list[int]:
    """The number of ids up to the last word, and a checksum of their spellings."""
    count = len(symbols)
    while count and symbols.words[count - 1] in _NOT_WORDS:
        count -= 1
    return [count, _checksum(symbols.words[:count])]


def _checksum(words: list[str]) -> int:
    return zlib.crc32(encode("\n".join(words)))
