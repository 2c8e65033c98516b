"""The container of every stored model: a JSON header, then aligned arrays that are memory-mapped.

Layout: MAGIC, the header's length and CRC-32 (two little-endian uint32), the header, the arrays.
"""

import json
import mmap
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from loglin.errors import InputError
from loglin.files import PathLike, atomic_path, read_failure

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


def save(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Writes under another name, then renames. `version` is that of the kind's own header and arrays."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    index: dict[str, Any] = {}
    size = 0
    for name, array in arrays.items():
        checksum = crc32(_bytes_of(array))
        index[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": size, "crc32": checksum}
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
    _, length, checksum = PREFIX.unpack(prefix)
    encoded = data[PREFIX.size : PREFIX.size + length]
    if crc32(encoded) != checksum:
        raise InputError(path, "is damaged or cut short: the checksum differs", "header")
    contents = json.loads(bytes(encoded))
    start = _aligned(PREFIX.size + length)
    if len(data) != start + contents["size"]:
        cause = f"is damaged or cut short: it has {len(data):,} bytes of {start + contents['size']:,}"
        raise InputError(path, cause)
    return contents, data[start:]


def load(path: PathLike, kind: str, version: int) -> Stored:
    """Opens a model of this kind, of any version up to the one given. The arrays are read-only."""
    contents, data = _read_contents(path)
    if contents["kind"] != kind:
        raise InputError(path, f"holds a model of the kind '{contents['kind']}', where '{kind}' is needed")
    if contents["version"] > version:
        raise InputError(path, f"has format version {contents['version']}; upgrade loglin to read it")
    arrays = {}
    for name, entry in contents["arrays"].items():
        array = np.ndarray(entry["shape"], entry["dtype"], data, entry["offset"])
        if array.nbytes <= CHECKED_BYTES and crc32(_bytes_of(array)) != entry["crc32"]:
            raise InputError(path, "is damaged: the checksum differs", f"array {name}")
        arrays[name] = array
    return Stored(contents["header"], arrays, contents["version"])
