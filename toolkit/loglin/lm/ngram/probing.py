"""KenLM's binary format."""

import mmap

from loglin.errors import InputError
from loglin.files import PathLike
from loglin.text import decode

MAGIC = b"mmap lm "


def is_binary(path: PathLike) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_words(path: PathLike) -> list[str]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if not is_binary(path) or (start := data.rfind(b"<unk>\0")) < 0:
            raise InputError(path, "has no list of words")
        return decode(data[start:-1]).split("\0")
