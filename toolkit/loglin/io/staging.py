"""How an output takes its place: written under a scratch name, forced to the disk, then renamed."""

import errno
import glob
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from loglin.errors import InputError
from loglin.io.locks import locked

UNFINISHED = ".unfinished"  # stands in a directory while its files are exchanged
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DISK_THREADS = 16  # Each file is a wait for the disk, and `score` writes some 170.
_SCRATCH = re.compile(r"\.part-[0-9a-f]{8}-")


def is_scratch(path: Path) -> bool:
    """Whether this is part of a larger output, which sees to all of it."""
    return any(_SCRATCH.match(part) for part in path.parts)


@contextmanager
def naming(output: object) -> Iterator[None]:
    """The error of a write to a full disk comes without a name, or from a copy with that of its source."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL:
            error.filename = error.filename2 or error.filename or str(output)
        raise


def _to_the_end(repeatable: Callable[[], None]) -> None:
    """Ctrl-C and SIGTERM take effect only after it."""
    try:
        repeatable()
    except KeyboardInterrupt, SystemExit:
        repeatable()
        raise


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)  # NFS keeps a file that is still open
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch_for(output: Path, directory: Path, name: str) -> Iterator[Path]:
    """Yields an unused name in `directory`, which errors show as `output`. Keeps other runs out meanwhile."""
    lock = directory / f".part-lock-{name}"
    scratch = directory / f".part-{os.urandom(4).hex()}-{name}"
    follows_a_kill = os.path.exists(lock)

    def remove_leftovers() -> None:
        for leftover in directory.glob(f".part-{'[0-9a-f]' * 8}-{glob.escape(name)}"):
            _remove(leftover)

    try:
        with naming(output), locked(lock, output) as alone:
            if alone and follows_a_kill:
                _to_the_end(remove_leftovers)  # the lock, which tells of them, goes with this run
            try:
                yield scratch
            finally:
                _to_the_end(lambda: _remove(scratch))
    except OSError as error:
        for ours in (lock, scratch):
            if error.filename and Path(str(error.filename)).is_relative_to(ours):
                error.filename, error.filename2 = str(output / Path(error.filename).relative_to(ours)), None
        raise


def _sync(path: Path) -> None:
    """Also where NFS first tells of a full disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some filesystems cannot do it for a directory
            error.filename = str(path)
            raise
    finally:
        os.close(descriptor)


def _for_each(action: Callable[[Path], None], paths: Collection[Path]) -> None:
    if len(paths) <= DISK_THREADS:
        for path in paths:
            action(path)
        return
    with ThreadPoolExecutor(DISK_THREADS) as pool:
        list(pool.map(action, paths))


def _sync_names(directory: Path) -> None:
    with suppress(PermissionError):  # one may write to a directory that one may not read
        _sync(directory)


def _rename(scratch: Path, path: Path) -> None:
    if path.is_file():
        shutil.copymode(path, scratch)
    scratch.replace(path)


def move_file(scratch: Path, path: Path, outdated: Iterable[Path] = ()) -> None:
    _sync(scratch)
    for other in outdated:
        other.unlink(missing_ok=True)
        _sync_names(other.parent)
    _rename(scratch, path)
    _sync_names(path.parent)


def move_files(scratch: Path, directory: Path, last: str | None, outdated: Iterable[Path]) -> None:
    """No rename exchanges several files. So the old `last` goes first and the new one comes last."""
    names = [entry.relative_to(scratch) for entry in sorted(scratch.rglob("*")) if not entry.is_dir()]
    folders = {directory, *((directory / name).parent for name in names)}
    for name in names:
        if (directory / name).is_dir():
            raise InputError(directory / name, "is a directory, where a file is to be written")
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    stale = set(outdated) - {directory / name for name in names}
    _for_each(_sync, [scratch / name for name in names])

    def move(name: Path) -> None:
        if (scratch / name).exists():
            _rename(scratch / name, directory / name)

    def exchange() -> None:
        (directory / UNFINISHED).touch()
        if last and (scratch / last).exists() and (directory / last).exists():
            shutil.copymode(directory / last, scratch / last)
            # Deleting a large file would take time just when the directory has none.
            (directory / last).replace(scratch / UNFINISHED)
            _sync_names((directory / last).parent)
        _for_each(lambda path: path.unlink(missing_ok=True), stale)
        _for_each(move, [name for name in names if str(name) != last])
        for folder in folders:
            _sync_names(folder)
        if last:
            move(Path(last))
        (directory / UNFINISHED).unlink()

    _to_the_end(exchange)
    _sync_names((directory / last).parent if last else directory)
