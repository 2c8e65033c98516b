"""Opening files that may be compressed, and writing files that appear whole or not at all."""

import io
import lzma
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from loglin.errors import InputError

PathLike = str | os.PathLike[str]
READ_ERRORS: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, lzma.LZMAError, IsalError)  # type: ignore[assignment]


def read_failure(source: object, error: Exception, place: str | None = None) -> InputError:
    """One of READ_ERRORS, as an error that names its file."""
    return InputError(source, getattr(error, "strerror", None) or f"damaged or cut short ({error})", place)


class _NamedReader(io.RawIOBase):
    """Names the file in errors at the read itself, where no other file's error can be mistaken for it."""

    def __init__(self, file: BinaryIO, path: PathLike) -> None:
        self._file, self._path = file, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            return self._file.readinto(buffer)  # type: ignore[attr-defined, no-any-return]
        except READ_ERRORS as error:
            raise read_failure(self._path, error) from error

    def close(self) -> None:
        self._file.close()
        super().close()


def open_binary(path: PathLike) -> io.BufferedReader:
    """Opens a file for reading, decompressing it if need be. `-` is standard input."""
    try:
        return io.BufferedReader(_NamedReader(xopen(path, "rb", threads=0), path))
    except READ_ERRORS as error:
        raise read_failure(path, error) from error


def _scratch_name(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".part-{secrets.token_hex(4)}-{path.name}")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yields a name with the same suffix to write to, which becomes `path` only on success."""
    path = Path(path)
    if path.is_dir():
        raise InputError(path, "is a directory, where a file is to be written")
    if path.exists() and not path.is_file():  # a rename would replace the device or pipe itself
        yield path
        return
    path = path.resolve()
    scratch = _scratch_name(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that appears only on success, compressed if its name says so."""
    with atomic_path(path) as scratch, xopen(scratch, "wb", threads=0) as file:
        yield file


@contextmanager
def atomic_text(path: PathLike) -> Iterator[TextIO]:
    with (
        atomic_file(path) as file,
        io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="\n") as text,
    ):
        yield text


@contextmanager
def atomic_files(directory: PathLike) -> Iterator[Path]:
    """Yields an empty directory whose files move into `directory` on success. Other files there stay."""
    directory = Path(directory).resolve()
    existed = directory.exists()
    scratch = _scratch_name(directory / "files" if existed else directory)
    scratch.mkdir()
    try:
        yield scratch
        directory.mkdir(exist_ok=True)
        for entry in sorted(scratch.rglob("*")):
            target = directory / entry.relative_to(scratch)
            if entry.is_dir():
                target.mkdir(exist_ok=True)
            else:
                entry.replace(target)
    finally:
        shutil.rmtree(scratch)
