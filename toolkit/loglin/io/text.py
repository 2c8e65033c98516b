"""The one reader of text. Words are split on ASCII whitespace only, and any bytes survive a round trip."""

import codecs
import io
import logging
import re
from collections.abc import Iterable, Iterator

from loglin.errors import InputError
from loglin.io.files import PathLike, open_binary

WHITESPACE = " \t\n\r\f\v"
BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 28
NO_LAST_NEWLINE = "may be cut short: its last line has no ending; if the line is whole, add one"
_WORD = re.compile(f"[^{WHITESPACE}]+")
_NO_BREAK_SPACE = "\u00a0".encode()
log = logging.getLogger(__name__)


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def word_set(words: str | Iterable[str]) -> frozenset[str]:
    """One word or several."""
    return frozenset([words] if isinstance(words, str) else words)


def split(line: str) -> list[str]:
    """Splits as Kaldi does; `str.split` would also cut at a no-break space."""
    return line.split() if line.isprintable() else _WORD.findall(line)  # the one printable space is " "


def clean_blocks(file: io.BufferedIOBase, source: object, must_end: bool = False) -> Iterator[bytes]:
    """The text in blocks of whole lines, which end in LF and have no byte order mark. Blank lines are kept.

    `must_end` is for files that programs write, where a last line without its ending is a sign of a cut.
    """
    offset, warned = 0, False
    while block := file.read(BLOCK_BYTES):
        if (nul := block.find(b"\0")) < 0:
            block += file.readline(MAX_LINE_BYTES)
            nul = block.find(b"\0", BLOCK_BYTES)
        if nul >= 0:
            cause = "holds NUL bytes, so it is binary or UTF-16; text must be UTF-8"
            raise InputError(source, cause, f"byte {offset + nul}")
        if len(block) >= BLOCK_BYTES + MAX_LINE_BYTES:
            cause = f"has a line of more than {MAX_LINE_BYTES:,} bytes"
            raise InputError(source, cause, f"byte {offset + BLOCK_BYTES}")
        offset += len(block)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # One byte is found many times faster than two. Files joined by `cat` have their marks inside.
        if codecs.BOM_UTF8[0] in block:
            block = block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        if not warned and _NO_BREAK_SPACE[0] in block and _NO_BREAK_SPACE in block:
            log.warning("%s holds no-break spaces (U+00A0); as in Kaldi, they do not separate words", source)
            warned = True
        if must_end and block[block.rfind(b"\n") + 1 :].strip():
            raise InputError(source, NO_LAST_NEWLINE)
        yield block if block.endswith(b"\n") else block + b"\n"


def read_blocks(path: PathLike, must_end: bool = False) -> Iterator[bytes]:
    with open_binary(path) as file:
        yield from clean_blocks(file, path, must_end)


def number_lines(blocks: Iterator[bytes]) -> Iterator[tuple[int, str]]:
    """The stripped lines that are not blank, with their numbers from 1."""
    lines = (line for block in blocks for line in decode(block[:-1]).split("\n"))
    for number, line in enumerate(lines, 1):
        if stripped := line.strip(WHITESPACE):
            yield number, stripped


def read_lines(path: PathLike, must_end: bool = False) -> Iterator[tuple[int, str]]:
    return number_lines(read_blocks(path, must_end))


def read_value(path: PathLike) -> str:
    """A file of one value, such as num_jobs. Further lines are kept, so that the caller refuses them."""
    return " ".join(line for _, line in read_lines(path))


def read_keyed(path: PathLike) -> dict[str, list[str]]:
    """Lines of `key word word ...`, such as transcripts and utt2spk."""
    table: dict[str, list[str]] = {}
    for number, line in read_lines(path):
        key, *words = split(line)
        if key in table:
            raise InputError(path, f"{key} is listed twice", f"line {number}")
        table[key] = words
    return table
