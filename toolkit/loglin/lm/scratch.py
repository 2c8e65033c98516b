"""Arrays that wait on disk."""

import os
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import IO

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.runtime.arrays import Ints, Longs


class ScratchFile:
    """A temporary file that threads can share. It has no name, so not even a killed run leaves it behind.

    A `shared` one needs a name, of the kind that `checkpoint.claimed` clears away. Unpickling opens it.
    """

    def __init__(self, directory: PathLike | None = None, shared: bool = False) -> None:
        self._directory = directory or tempfile.gettempdir()
        create = tempfile.NamedTemporaryFile if shared else tempfile.TemporaryFile
        self._hold(create(dir=os.path.abspath(self._directory), prefix=".part-", buffering=0), 0)

    def _hold(self, file: IO[bytes], size: int) -> None:
        self._file, self.size = file, size
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, file.close)

    def __getstate__(self) -> tuple[str, int]:
        os.fsync(self._file.fileno())  # until then, NFS shows other machines nothing
        return self._file.name, self.size

    def __setstate__(self, state: tuple[str, int]) -> None:
        name, size = state
        try:
            self._hold(open(name, "rb", buffering=0), size)  # noqa: SIM115
        except FileNotFoundError as error:
            raise InputError(os.path.dirname(name), "is not shared by the machines of all ranks") from error

    def append(self, array: Ints) -> int:
        """Writes a contiguous array and returns its offset in bytes."""
        with self._lock:
            offset = self.size
            self.size += array.nbytes
        data, done = array.reshape(-1).view(np.uint8).data, 0
        try:
            while done < len(data):
                done += os.pwrite(self._file.fileno(), data[done:], offset + done)
        except OSError as error:
            raise InputError(self._directory, f"cannot write a temporary file: {error.strerror}") from error
        return offset

    def read(self, spans: Sequence[Sequence[int]]) -> Ints:
        """What lies between these pairs of offsets, joined."""
        values = np.empty(sum(stop - start for start, stop in spans) // 4, np.int32)
        data, done, descriptor = values.view(np.uint8).data, 0, self._file.fileno()
        for start, stop in spans:
            assert stop <= self.size
            while start < stop:
                count = os.preadv(descriptor, [data[done : done + stop - start]], start)
                if not count:
                    raise InputError(self._file.name, "this temporary file was cut short")
                start, done = start + count, done + count
        return values


class Shelves:
    """Rows of int32 on numbered shelves, on disk. Threads may put pieces in any order."""

    def __init__(self, width: int, directory: PathLike | None = None) -> None:
        self._width = width
        self._file = ScratchFile(directory)
        self._pieces: dict[int, Longs] = {}  # where each shelf's rows start and end in the file
        self._wholes: dict[int, tuple[int, int]] = {}

    def __len__(self) -> int:
        return self._file.size // (4 * self._width)

    def put(self, number: int, rows: Ints, bounds: Longs) -> None:
        """Adds `rows[bounds[i]:bounds[i + 1]]` to each shelf i, as the piece with this number."""
        self._pieces[number] = self._file.append(rows) + bounds * 4 * self._width

    def put_whole(self, shelf: int, rows: Ints) -> None:
        """Fills one shelf."""
        start = self._file.append(rows)
        self._wholes[shelf] = start, start + rows.nbytes

    def take(self, shelf: int) -> Ints:
        """A shelf's rows, in the order of the pieces' numbers."""
        spans = [self._pieces[number][shelf : shelf + 2].tolist() for number in sorted(self._pieces)]
        spans.append(self._wholes.get(shelf, (0, 0)))
        return self._file.read(spans).reshape(-1, self._width)
