"""Arrays that are too large for memory, in temporary files."""

import math
import mmap
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.staging import naming
from loglin.runtime.arrays import Ints, Longs

MAPPED_BYTES = 4 << 20  # at a time, since mapped pages count as the process's memory


class ScratchArray:
    """Rows in a temporary file, which threads can share. It starts with `shape[0]` rows of zeros.

    The file has no name, so not even a killed run leaves it behind. A `shared` one needs a name, of the
    kind that `checkpoint.claimed` clears away; another rank opens it by unpickling the array.
    """

    def __init__(
        self, directory: PathLike | None, shape: tuple[int, ...], dtype: DTypeLike, shared: bool = False
    ) -> None:
        self._directory = os.path.abspath(directory or tempfile.gettempdir())
        create = tempfile.NamedTemporaryFile if shared else tempfile.TemporaryFile
        with naming(self._directory):
            self._open(create(dir=self._directory, prefix=".part-", buffering=0), shape, dtype)
            self._file.truncate(size := shape[0] * self._row_bytes)
            if size and sys.platform == "linux":  # ranks that share a disk learn now that it is too small
                os.posix_fallocate(self._file.fileno(), 0, size)

    def _open(self, file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._file, self.shape, self._dtype = file, shape, np.dtype(dtype)
        self._row_bytes = math.prod(shape[1:]) * self._dtype.itemsize
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, file.close)

    def __getstate__(self) -> tuple[str, tuple[int, ...], DTypeLike]:
        os.fsync(self._file.fileno())  # until then, NFS shows other machines nothing
        return self._file.name, self.shape, self._dtype

    def __setstate__(self, state: tuple[str, tuple[int, ...], DTypeLike]) -> None:
        name, shape, dtype = state
        try:
            self._open(open(name, "rb", buffering=0), shape, dtype)  # noqa: SIM115
        except FileNotFoundError as error:
            raise InputError(os.path.dirname(name), "is not shared by the machines of all ranks") from error

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, place: slice, rows: NDArray[Any]) -> None:
        data, offset = _bytes_of(np.ascontiguousarray(rows, self._dtype)), place.start * self._row_bytes
        with naming(self._directory):
            while len(data):
                written = os.pwrite(self._file.fileno(), data, offset)
                data, offset = data[written:], offset + written

    def append(self, rows: NDArray[Any]) -> int:
        """Returns the index of the first new row."""
        with self._lock:
            first = len(self)
            self.shape = first + len(rows), *self.shape[1:]
        self[first:] = rows
        return first

    def read(self, *spans: Sequence[int]) -> NDArray[Any]:
        """The rows from each start to before its stop, end to end. For a few long spans."""
        rows = np.empty((sum(stop - start for start, stop in spans), *self.shape[1:]), self._dtype)
        unfilled = _bytes_of(rows)
        for span in spans:
            offset, end = (row * self._row_bytes for row in span)
            while offset < end:
                count = os.preadv(self._file.fileno(), [unfilled[: end - offset]], offset)
                if not count:
                    raise InputError(self._file.name, "this temporary file was cut short")
                unfilled, offset = unfilled[count:], offset + count
        return rows

    def gather(self, firsts: Longs, lengths: Longs) -> NDArray[Any]:
        """Like `read`, for many short runs of rows in increasing order."""
        rows = np.empty((lengths.sum(), *self.shape[1:]), self._dtype)
        target, used = _bytes_of(rows), 0
        spans = np.column_stack([firsts, firsts + lengths]) * self._row_bytes
        breaks = np.flatnonzero(np.diff(spans[:, 0] // MAPPED_BYTES)) + 1
        for nearby in np.split(spans, breaks) if len(rows) else ():
            offset = int(nearby[0, 0] - nearby[0, 0] % mmap.ALLOCATIONGRANULARITY)
            pairs = (nearby - offset).tolist()
            with mmap.mmap(self._file.fileno(), pairs[-1][1], access=mmap.ACCESS_READ, offset=offset) as data:
                # Ask for just these pages, and all at once: reading ahead would fetch ten times as much.
                data.madvise(mmap.MADV_RANDOM)
                for begin, end in pairs:
                    page = begin - begin % mmap.PAGESIZE
                    data.madvise(mmap.MADV_WILLNEED, page, end - page)
                for begin, end in pairs:
                    target[used : used + end - begin] = data[begin:end]
                    used += end - begin
        return rows


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class ShardedArray:
    """Rows of int32 in numbered shards, on disk. Threads may write in any order."""

    def __init__(self, directory: PathLike | None, width: int) -> None:
        self._rows = ScratchArray(directory, (0, width), np.int32)
        self._batch_bounds: dict[int, Longs] = {}
        self._spans: dict[int, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def scatter(self, batch: int, rows: Ints, bounds: Longs) -> None:
        """Adds `rows[bounds[i]:bounds[i + 1]]` to each shard i, as the batch with this number."""
        self._batch_bounds[batch] = self._rows.append(rows) + bounds

    def write(self, shard: int, rows: Ints) -> None:
        """Fills one shard."""
        first = self._rows.append(rows)
        self._spans[shard] = first, first + len(rows)

    def read(self, shard: int) -> Ints:
        """A shard's rows, in the order of the batches' numbers."""
        spans = [bounds[shard : shard + 2].tolist() for _, bounds in sorted(self._batch_bounds.items())]
        return self._rows.read(*spans, self._spans.get(shard, (0, 0)))
