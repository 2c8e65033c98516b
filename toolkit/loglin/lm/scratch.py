"""Arrays that wait on disk."""

import os
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loglin.arrays import Ints, Longs
from loglin.errors import InputError
from loglin.files import PathLike


class ScratchFile:
    """A temporary file that threads can share. It has no name, so not even a killed run leaves it behind."""

    def __init__(self, directory: PathLike | None = None) -> None:
        self._directory = directory or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def append(self, array: NDArray[Any]) -> int:
        """Write a contiguous array and return its offset in bytes."""
        with self._lock:
            offset = self._size
            self._size += array.nbytes
        data, done = array.reshape(-1).view(np.uint8).data, 0
        try:
            while done < len(data):
                done += os.pwrite(self._file.fileno(), data[done:], offset + done)
        except OSError as error:
            raise InputError(self._directory, f"cannot write a temporary file: {error.strerror}") from error
        return offset

    def read_into(self, array: NDArray[Any], offset: int) -> None:
        """Fill a contiguous array with what was written at an offset."""
        data, done = array.reshape(-1).view(np.uint8).data, 0
        assert offset + len(data) <= self._size
        while done < len(data):
            done += os.preadv(self._file.fileno(), [data[done:]], offset + done)


class Shelves:
    """Rows of int32, each put on a numbered shelf, and taken back a whole shelf at a time."""

    def __init__(self, width: int, directory: PathLike | None = None) -> None:
        self._width = width
        self._file = ScratchFile(directory)
        self._pieces: list[tuple[int, Longs]] = []
        self.close = self._file.close

    def put(self, rows: Ints, bounds: Longs) -> None:
        """Add `rows[bounds[i]:bounds[i + 1]]` to shelf i."""
        self._pieces.append((self._file.append(rows), bounds))

    def take(self, shelf: int) -> Ints:
        """Return a shelf's rows in the order in which they were put."""
        spans = [(offset, *bounds[shelf : shelf + 2].tolist()) for offset, bounds in self._pieces]
        rows = np.empty((sum(stop - start for _, start, stop in spans), self._width), np.int32)
        done = 0
        for offset, start, stop in spans:
            if stop > start:
                self._file.read_into(rows[done : done + stop - start], offset + start * self._width * 4)
                done += stop - start
        return rows
