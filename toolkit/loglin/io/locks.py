"""Keeping two runs from one output."""

import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from loglin.errors import InputError

NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # NFS without lockd, Lustre without `flock`


@contextmanager
def locked(lock_file: Path, output: object) -> Iterator[bool]:
    """Refuses at once if another run has the lock, which ends with its process, however that ends.

    Makes the file and its directory, and removes the file. Yields False if the filesystem has no locks.
    """
    while True:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(lock_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "rb") as lock:
            held = _take(lock.fileno(), output)
            if not _is_at(lock.fileno(), lock_file):  # a run that ended just now has removed it
                continue
            try:
                yield held
            finally:
                lock_file.unlink(missing_ok=True)
            return


def _take(descriptor: int, output: object) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise InputError(output, "another run is writing this") from error
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        _warn_once()
        return False
    return True


def _is_at(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


@cache
def _warn_once() -> None:
    logging.getLogger(__name__).warning("the filesystem has no locks, so a second run could write here too")
