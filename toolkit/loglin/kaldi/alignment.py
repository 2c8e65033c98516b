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
    """Read a Kaldi table of integer vectors, such as alignments.

    Parameters
    ----------
    rspec : path or rspecifier
        An archive or a script, binary or text, perhaps gzipped or from a pipe.

    Yields
    ------
    key : str
        As a rule, an utterance.
    alignment : array of int32
        The transition-id of each frame.

    Examples
    --------
    >>> import loglin
    >>> key, alignment = next(loglin.read_alignments("ark:exp/tri2b_ali/ali.1.gz"))
    >>> pdfs = loglin.read_transition_model("exp/tri2b_ali/final.mdl").pdf[alignment]
    """
    return read_table(rspec, parse_alignment)


def alignment_writer(wspec: PathLike) -> AbstractContextManager[Callable[[str, Ints], None]]:
    """Write a Kaldi table of alignments. A file appears only if the `with` block ends without an error.

    Parameters
    ----------
    wspec : path or wspecifier
        Such as `ark:file`, `ark,t:-` or `ark,scp:file.ark,file.scp`.

    Returns
    -------
    context manager
        It gives a function that takes a key and an array.

    Examples
    --------
    >>> import loglin, numpy
    >>> with loglin.alignment_writer("ark,t:ali.txt") as write:
    ...     write("first", numpy.array([2, 1, 1, 8]))
    """
    return table_writer(wspec, encode_alignment, Format.INTEGERS, Format.TRANSCRIPTS)
