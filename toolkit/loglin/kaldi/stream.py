"""Kaldi's extended file names: a file, `-`, `file:offset`, `command |` and `| command`.

Only a `str` is read that way. A `Path` is always a file, and so never reaches a shell.
"""

import io
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from loglin.errors import InputError
from loglin.io.files import COMPRESSED_SUFFIXES, PathLike, atomic_file, open_binary, read_failure
from loglin.io.text import BLOCK_BYTES
from loglin.kaldi.source import Source

SHELL = ["bash", "-o", "pipefail", "-c"]
_CLOSED_EARLY = (-signal.SIGPIPE, 128 + signal.SIGPIPE)  # as under `... | head`, which is no failure
_ONLY_GZIP = re.compile(r" *\| *gzip(?: +-c)? *> *([\w./+,:=@-]+) *")
_OFFSET = re.compile(r"(.+):([0-9]{1,18})")


def split_offset(name: PathLike) -> tuple[str, int] | None:
    match = _OFFSET.fullmatch(name) if isinstance(name, str) else None
    return (match[1], int(match[2])) if match else None


def _command_failure(name: str, status: int) -> InputError:
    return InputError(name, f"the command failed with exit status {status}")


@contextmanager
def _read_pipe(name: str) -> Iterator[Source]:
    with subprocess.Popen([*SHELL, name.removesuffix("|")], stdout=subprocess.PIPE) as process:
        pipe = cast(io.BufferedReader, process.stdout)
        try:
            yield Source(name, pipe)
        except InputError as error:
            # If the command died, that is the cause of what looks like a short file.
            if error.source == name and not pipe.peek(1) and process.wait():
                raise _command_failure(name, process.returncode) from error
            raise
        pipe.close()
        if process.wait() not in (0, *_CLOSED_EARLY):
            raise _command_failure(name, process.returncode)


def open_seekable(path: str) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise read_failure(path, error) from error


@contextmanager
def open_input(name: PathLike) -> Iterator[Source]:
    if isinstance(name, str) and name.rstrip().endswith("|"):
        with _read_pipe(name.rstrip()) as source:
            yield source
    elif place := split_offset(name):
        with open_seekable(place[0]) as file:
            source = Source(place[0], file)
            source.seek(place[1])
            yield source
    else:
        standard = name in ("", "-")
        with open_binary("-" if standard else name) as file:
            yield Source("standard input" if standard else name, file)
            while os.fspath(name).endswith(COMPRESSED_SUFFIXES) and file.read(BLOCK_BYTES):
                pass  # the checksum is at the end, past what a reader may need


@contextmanager
def as_file(name: PathLike) -> Iterator[PathLike]:
    """A file that can be mapped, or read twice. What comes through a pipe is copied to a temporary one."""
    if os.path.isfile(name):
        yield name
        return
    with tempfile.NamedTemporaryFile() as copy:
        with open_input(name) as source:
            while block := source.window(1):
                source.skip(copy.write(block))
        copy.flush()
        try:
            yield Path(copy.name)
        except InputError as error:
            if error.source != copy.name:
                raise
            raise InputError(name, error.cause, error.place) from error


@contextmanager
def _write_pipe(name: str) -> Iterator[IO[bytes]]:
    process = subprocess.Popen([*SHELL, name.removeprefix("|")], stdin=subprocess.PIPE)
    assert process.stdin is not None
    try:
        yield process.stdin
        process.stdin.flush()
    except BrokenPipeError as error:
        if process.wait() == 0:
            raise InputError(name, "the command ended before it had read everything") from error
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()
    if process.returncode:
        raise _command_failure(name, process.returncode)


@contextmanager
def open_output(name: PathLike) -> Iterator[IO[bytes]]:
    """A file appears only on success, gzipped if its name ends in `.gz`."""
    if name in ("", "-"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif isinstance(name, str) and (gzipped := _ONLY_GZIP.fullmatch(name)):
        # The shell would empty the file before the job has succeeded.
        with atomic_file(gzipped[1], compression="gz") as file:
            yield file
    elif isinstance(name, str) and name.lstrip().startswith("|"):
        with _write_pipe(name.lstrip()) as pipe:
            yield pipe
    else:
        with atomic_file(name) as file:
            yield file
