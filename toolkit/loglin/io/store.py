"""The container of every stored model: a JSON header, then aligned arrays that are memory-mapped.

Layout: MAGIC, the header's length and CRC-32 (two little-endian uint32), the header, the arrays.
"""

import json
import mmap
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import DTypeLike, NDArray

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike, atomic_path, read_failure

MAGIC = b"\x89loglin\n"
PREFIX = struct.Struct("<8sII")
ALIGNMENT = 4096
CHECKED_BYTES = 256 << 20  # larger arrays open at once and unread; their size is still checked


@dataclass(frozen=True)
class Stored:
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    version: int


def _aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def checksum(array: NDArray[Any]) -> int:
    return crc32(_bytes_of(np.ascontiguousarray(array)))


def save(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Writes under another name, then renames. `version` is that of the kind's own header and arrays."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    index: dict[str, Any] = {}
    size = 0
    for name, array in arrays.items():
        index[name] = {
            "dtype": array.dtype.str,
            "shape": array.shape,
            "offset": size,
            "crc32": checksum(array),
        }
        size = _aligned(size + array.nbytes)
    contents = {"kind": kind, "version": version, "header": dict(header), "arrays": index, "size": size}
    encoded = json.dumps(contents).encode()
    with atomic_path(path) as scratch, open(scratch, "wb") as file:
        head = memoryview(PREFIX.pack(MAGIC, len(encoded), crc32(encoded)) + encoded)
        for part in [head, *map(_bytes_of, arrays.values())]:
            file.write(part)
            file.write(bytes(-len(part) % ALIGNMENT))


def is_stored(path: PathLike) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _read_contents(path: PathLike) -> tuple[dict[str, Any], memoryview]:
    try:
        with open(path, "rb") as file:
            prefix = file.read(PREFIX.size)
            if len(prefix) < PREFIX.size or not prefix.startswith(MAGIC):
                raise InputError(path, "is not a loglin model")
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise read_failure(path, error) from error
    _, length, stated = PREFIX.unpack(prefix)
    encoded = data[PREFIX.size : PREFIX.size + length]
    if crc32(encoded) != stated:
        raise InputError(path, "is damaged or cut short: the checksum differs", "header")
    contents = json.loads(bytes(encoded))
    start = _aligned(PREFIX.size + length)
    if len(data) != start + contents["size"]:
        cause = f"is damaged or cut short: it has {len(data):,} bytes of {start + contents['size']:,}"
        raise InputError(path, cause)
    return contents, data[start:]


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(path, f"is not a valid model: it lacks or misnames {error}") from error
    except (LoglinError, AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise InputError(path, f"is not a valid model: {error}") from error


def _array(data: memoryview, entry: Mapping[str, Any]) -> NDArray[Any]:
    dtype, offset = np.dtype(entry["dtype"]), entry["offset"]
    # NumPy would take pointers to objects, and an offset before the start, from the file.
    if dtype.kind not in "biuf" or not dtype.isnative or offset < 0 or offset % ALIGNMENT:
        raise ValueError("an array has an impossible type or offset")
    return np.ndarray(entry["shape"], dtype, data, offset)


def load(path: PathLike, kind: str, version: int, thorough: bool = False) -> Stored:
    """Opens a model of this kind, of any version up to the one given. The arrays are read-only.

    `thorough` checks even the arrays above CHECKED_BYTES.
    """
    with _blaming(path):
        contents, data = _read_contents(path)
        if contents["kind"] != kind:
            cause = f"holds a model of the kind '{contents['kind']}', where '{kind}' is needed"
            raise InputError(path, cause)
        if contents["version"] > version:
            raise InputError(path, f"has format version {contents['version']}; upgrade loglin to read it")
        arrays = {}
        for name, entry in contents["arrays"].items():
            array = arrays[name] = _array(data, entry)
            if (thorough or array.nbytes <= CHECKED_BYTES) and checksum(array) != entry["crc32"]:
                raise InputError(path, "is damaged: the checksum differs", f"array {name}")
        return Stored(dict(contents["header"]), arrays, contents["version"])


@contextmanager
def opened(path: PathLike, kind: str, version: int) -> Iterator[Stored]:
    """`load`, for building a model: a value that is missing or does not fit is blamed on the file."""
    with _blaming(path):
        yield load(path, kind, version)


def checked_array(
    arrays: Mapping[str, NDArray[Any]], name: str, dtype: DTypeLike, *shape: int | None
) -> NDArray[Any]:
    """That array, which must be finite and of this type and shape. None stands for any length but 0."""
    array = arrays[name]
    lengths = (length == (wanted or length) > 0 for length, wanted in zip(array.shape, shape, strict=True))
    if array.dtype != dtype or array.ndim != len(shape) or not all(lengths):
        raise LoglinError(f"the array {name} does not fit the model's sizes")
    if not np.isfinite([array.min(), array.max()]).all():
        raise LoglinError(f"the array {name} holds NaN or infinity")
    return array
