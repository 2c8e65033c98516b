"""Opening files that may be compressed, and writing files that appear whole or not at all."""

import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, TextIO

from xopen import xopen

from loglin.errors import InputError
from loglin.io import staging

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

PathLike = str | os.PathLike[str]
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
WRITE_BUFFER = 1 << 16
_STANDARD_OUTPUTS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/([0-9]{1,9})")


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One file or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def read_failure(source: object, error: Exception, place: str | None = None) -> InputError:
    """What a read raised, as an error that names its file."""
    return InputError(source, getattr(error, "strerror", None) or f"is damaged or cut short ({error})", place)


class _NamedReader(io.RawIOBase):
    """Names the file in errors at the read itself, where no other file's error can be mistaken for it."""

    def __init__(self, file: BinaryIO, path: PathLike) -> None:
        self._file, self._path = file, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            return self._file.readinto1(buffer)  # type: ignore[attr-defined, no-any-return]
        except Exception as error:  # each decompressor has errors of its own
            raise read_failure(self._path, error) from error

    def close(self) -> None:
        self._file.close()
        super().close()


class _NamedWriter(io.FileIO):
    """Likewise for a full disk, while several outputs are open."""

    def write(self, data: ReadableBuffer, /) -> int:
        with staging.naming(self.name):
            return super().write(data)


def open_binary(path: PathLike) -> io.BufferedReader:
    """Opens a file for reading, decompressing it if need be. `-` is standard input."""
    try:
        return io.BufferedReader(_NamedReader(xopen(os.fspath(path), "rb", threads=0), path))
    except Exception as error:
        raise read_failure(path, error) from error


def _descriptor(path: PathLike) -> int | None:
    match = _DESCRIPTOR.fullmatch(os.fspath(path))
    return int(match[1]) if match else _STANDARD_OUTPUTS.get(os.fspath(path))


def is_stream(path: PathLike) -> bool:
    """Whether an output is `-`, an open descriptor, a pipe or a device, which a rename must not replace."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def refuse_file(directory: PathLike) -> None:
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise InputError(directory, "is a file, where a directory is needed")


@contextmanager
def _through_descriptor(descriptor: int) -> Iterator[Path]:
    """Opened again by name, the file behind `>> log` would lose what it holds."""
    if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        yield Path(f"/dev/fd/{descriptor}")
        return
    with tempfile.TemporaryDirectory() as directory:
        yield (scratch := Path(directory, "output"))
        with open(scratch, "rb") as written, open(descriptor, "wb", closefd=False) as output:
            shutil.copyfileobj(written, output)


@contextmanager
def atomic_path(path: PathLike, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a name with the same suffix to write to, which becomes `path` only on success.

    The `outdated` files, which describe the old one, go just before. A second writer of `path` is refused.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(path, "is a directory, where a file is to be written")
    if (descriptor := _descriptor(path)) is not None:
        with staging.naming(path), _through_descriptor(descriptor) as scratch:
            yield scratch
    elif is_stream(path) or staging.is_scratch(path):
        with staging.naming(path):
            yield path
    else:
        real = path.resolve()
        with staging.scratch_for(path, real.parent, real.name) as scratch:
            if real.exists():  # A private file is private while it is written, too.
                scratch.touch(real.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR)
            yield scratch
            staging.move_file(scratch, real, outdated)


@contextmanager
def atomic_file(
    path: PathLike, outdated: Iterable[Path] = (), compression: Literal["gz"] | None = None
) -> Iterator[BinaryIO]:
    """A binary file that appears only on success, compressed if its name says so."""
    with (
        atomic_path(path, outdated) as scratch,
        io.BufferedWriter(_NamedWriter(os.fspath(scratch), "wb"), WRITE_BUFFER) as plain,
        xopen(plain, "wb", threads=0, format=compression) as file,
    ):
        yield file


@contextmanager
def atomic_text(path: PathLike) -> Iterator[TextIO]:
    with (
        atomic_file(path) as file,
        io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="\n") as text,
    ):
        yield text


@contextmanager
def atomic_files(
    directory: PathLike, last: str | None = None, outdated: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yields an empty directory whose files move into `directory` on success.

    `last` is the file that readers cannot do without. It is absent while the others move, so no mixture of
    two runs looks finished. The `outdated` files go then too, unless written again. Other files stay.
    """
    refuse_file(directory)
    directory = Path(directory)
    existed = directory.exists()
    try:
        with staging.scratch_for(directory, directory.resolve(), "files") as scratch:
            scratch.mkdir()
            yield scratch
            staging.move_files(scratch, directory, last, outdated)
    except BaseException:
        if not existed:
            with suppress(OSError):
                directory.rmdir()
        raise


def is_unfinished(directory: PathLike) -> bool:
    """Whether a run was killed while `atomic_files` moved its files here."""
    return Path(directory, staging.UNFINISHED).exists()
