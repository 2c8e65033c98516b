"""The one reader of text. Words are split on ASCII whitespace only, and any bytes survive a round trip."""

import codecs
import re
from collections.abc import Iterator

from loglin.errors import InputError
from loglin.files import PathLike, open_binary

WHITESPACE = " \t\n\r\f\v"
BLOCK_BYTES = 1 << 20
_WORD = re.compile(f"[^{WHITESPACE}]+")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def split(line: str) -> list[str]:
    """Splits as Kaldi does; `str.split` would also cut at a no-break space."""
    return _WORD.findall(line)


def clean_block(block: bytes, source: object) -> bytes:
    """Whole lines as they were saved, to lines that end in LF and have no byte order mark."""
    if b"\0" in block:
        raise InputError(source, "holds NUL bytes, so it is binary or UTF-16; text must be UTF-8")
    block = block.removeprefix(codecs.BOM_UTF8)
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if block.endswith(b"\n") else block + b"\n"


def read_blocks(path: PathLike) -> Iterator[bytes]:
    """The text in blocks of whole lines, each line ending in LF. Blank lines are kept."""
    with open_binary(path) as file:
        while block := file.read(BLOCK_BYTES):
            yield clean_block(block + file.readline(), path)


def number_lines(blocks: Iterator[bytes]) -> Iterator[tuple[int, str]]:
    """The stripped lines that are not blank, with their numbers from 1."""
    lines = (line for block in blocks for line in decode(block[:-1]).split("\n"))
    for number, line in enumerate(lines, 1):
        if stripped := line.strip(WHITESPACE):
            yield number, stripped


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    return number_lines(read_blocks(path))


def read_keyed(path: PathLike) -> dict[str, list[str]]:
    """Lines of `key word word ...`, such as transcripts and utt2spk."""
    table: dict[str, list[str]] = {}
    for number, line in read_lines(path):
        key, *words = split(line)
        if key in table:
            raise InputError(path, f"{key} is listed twice", f"line {number}")
        table[key] = words
    return table
