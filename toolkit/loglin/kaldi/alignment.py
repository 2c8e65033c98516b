"""Tables of integer vectors: alignments, and word sequences as ids."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from loglin.io.files import PathLike
from loglin.kaldi.formats import Format
from loglin.kaldi.source import BINARY_MARKER, Source, encode_integer
from loglin.kaldi.table import read_table, table_writer
from loglin.runtime.arrays import Ints

_ELEMENT = np.dtype([("size", "i1"), ("value", "<i4")])


def parse_alignment(source: Source) -> Ints:
    if not source.start_object():
        return source.numbers(source.line(), np.int32)
    elements = source.array(_ELEMENT, source.integer())
    if (elements["size"] != 4).any():
        raise source.error("is damaged or of another type: a vector of 32-bit integers should be here")
    return elements["value"].astype(np.int32)


def encode_alignment(alignment: Ints, text: bool = False) -> bytes:
    if text:
        return "".join([*(f"{value} " for value in np.asarray(alignment).tolist()), "\n"]).encode()
    elements = np.empty(len(alignment), _ELEMENT)
    elements["size"], elements["value"] = 4, alignment
    return BINARY_MARKER + encode_integer(len(alignment)) + elements.tobytes()


def read_alignments(rspec: PathLike) -> Iterator[tuple[str, Ints]]:
    return read_table(rspec, parse_alignment)


def alignment_writer(wspec: PathLike) -> AbstractContextManager[Callable[[str, Ints], None]]:
    return table_writer(wspec, encode_alignment, Format.INTEGERS, Format.TRANSCRIPTS)
