"""Kaldi's matrices and vectors: float, double, text and the three compressed forms."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loglin.io.files import PathLike
from loglin.kaldi.formats import Format
from loglin.kaldi.source import BINARY_MARKER, Source, encode_integer
from loglin.kaldi.stream import open_input
from loglin.kaldi.table import Entry, read_table, table_writer
from loglin.kernels import unpack
from loglin.runtime.arrays import Floats

Matrix = NDArray[Any]  # float32, or float64 where it was stored so
ROW_RANGE_SLACK = 3  # Kaldi lets a range overshoot, since segment times are rounded
_SPAN = re.compile(r":|([0-9]{1,18}):([0-9]{1,18})")


def _checked_size(source: Source, rows: int, columns: int) -> int:
    if rows < 0 or columns < 0 or (rows == 0) != (columns == 0):
        raise source.error(f"is damaged: it claims a matrix of {rows} by {columns}")
    return rows * columns


def _decompress(source: Source, form: str) -> Floats:
    minimum, width, rows, columns = source.unpack("<ffii")
    size = _checked_size(source, rows, columns)
    if not np.isfinite([minimum, width]).all():
        raise source.error("is damaged: the range of a compressed matrix is not finite")
    if form == "CM":
        codes = source.array("<u2", 4 * columns).reshape(columns, 4)
        quartiles = np.float32(minimum) + np.float32(width) * np.float32(1 / 65535) * codes.astype(np.float32)
        return unpack.interpolate_quartiles(quartiles, source.array(np.uint8, size).reshape(columns, rows))
    dtype = np.dtype("<u2" if form == "CM2" else "u1")
    codes = source.array(dtype, size).reshape(rows, columns)
    matrix: Floats = codes.astype(np.float32) * np.float32(width / np.iinfo(dtype).max)
    matrix += np.float32(minimum)
    return matrix


def _parse_text(source: Source) -> Floats:
    source.expect("[")
    text = source.bracketed()
    widths = [len(fields) for row in text.replace(b";", b"\n").splitlines() if (fields := row.split())]
    if len(set(widths)) > 1:
        raise source.error(f"has rows of {min(widths)} and of {max(widths)} numbers in one matrix")
    return source.numbers(text.replace(b";", b" "), np.float32).reshape(len(widths), max(widths, default=0))


def parse_matrix(source: Source) -> Matrix:
    if not source.start_object():
        return _parse_text(source)
    form = source.expect("FM", "DM", "CM", "CM2", "CM3")
    if form.startswith("CM"):
        return _decompress(source, form)
    rows, columns = source.integer(), source.integer()
    values = source.own_array("<f4" if form == "FM" else "<f8", _checked_size(source, rows, columns))
    return values.reshape(rows, columns)


def parse_vector(source: Source) -> Matrix:
    """A vector inside an object whose mode is already known."""
    if not source.binary:
        return _parse_text(source).reshape(-1)
    dtype = "<f4" if source.expect("FV", "DV") == "FV" else "<f8"
    return source.array(dtype, source.integer()).copy()


def select_range(matrix: Matrix, entry: Entry) -> Matrix:
    """Applies `[first:last]` or `[first:last,first:last]`, whose ends are inclusive."""
    spans = [_SPAN.fullmatch(span) for span in str(entry.range).split(",")]
    slices = []
    for span, size, slack in zip(spans, matrix.shape, (ROW_RANGE_SLACK, 0), strict=False):
        if span is not None:
            first, last = (int(span[1]), int(span[2])) if span[1] else (0, size - 1)
            if first <= last < size + slack and first < size:
                slices.append(slice(first, last + 1))
    if len(slices) != len(spans):
        raise entry.error(
            f"[{entry.range}] is not a valid range for a matrix of {matrix.shape[0]} by {matrix.shape[1]}"
        )
    return matrix[tuple(slices)].copy()


def encode_matrix(matrix: Matrix, text: bool = False) -> bytes:
    """Float64 is written as double, and any other type as float."""
    double = matrix.dtype == np.float64
    matrix = np.ascontiguousarray(matrix, "<f8" if double else "<f4")
    rows, columns = matrix.shape if matrix.size else (0, 0)
    if text:
        row_format = "\n  " + ("%.17g " if double else "%.9g ") * columns
        body = (row_format * rows) % tuple(matrix.ravel().tolist())
        return f" [{body or ' '}]\n".encode()
    head = BINARY_MARKER + (b"DM " if double else b"FM ") + encode_integer(rows) + encode_integer(columns)
    return head + matrix.reshape(-1).data


def compress_matrix(matrix: Floats, text: bool = False) -> bytes:
    """Kaldi's CM form, a byte for each value. Each column's 256 levels are evenly spaced over its range."""
    if text or not matrix.size:
        return encode_matrix(matrix, text)
    lowest, highest = matrix.min(axis=0).astype(np.float64), matrix.max(axis=0).astype(np.float64)
    minimum = np.float32(lowest.min())
    width = np.float32(highest.max() - minimum) or np.float32(1)
    unit = float(width) / 65535
    first, last = np.floor((lowest - minimum) / unit), np.minimum(np.ceil((highest - minimum) / unit), 65535)
    steps = np.maximum(last - first, 1) / 255
    quartiles = np.minimum(np.rint(first[:, None] + np.outer(steps, [0, 64, 192, 255])), 65535).astype("<u2")
    levels = (matrix - (minimum + first * unit).astype(np.float32)) / (steps * unit).astype(np.float32)
    codes = np.rint(levels, out=levels).clip(0, 255).astype(np.uint8)
    head = BINARY_MARKER + b"CM " + struct.pack("<ffii", minimum, width, *matrix.shape)
    return b"".join([head, quartiles.tobytes(), codes.T.tobytes()])


def read_matrix(name: PathLike) -> Matrix:
    """One matrix with no key, such as `final.mat`."""
    with open_input(name) as source:
        return parse_matrix(source)


def read_matrices(rspec: PathLike) -> Iterator[tuple[str, Matrix]]:
    """Read a Kaldi table of matrices, such as features or log-likelihoods.

    Parameters
    ----------
    rspec : path or rspecifier
        An archive or a script, binary or text, perhaps gzipped or from a pipe.

    Yields
    ------
    key : str
        As a rule, an utterance.
    matrix : array
        Float32, or float64 where it was stored so. Compressed matrices are expanded.

    Examples
    --------
    >>> import loglin
    >>> key, features = next(loglin.read_matrices("scp:data/dev/feats.scp"))
    >>> features.shape[1]
    13
    """
    return read_table(rspec, parse_matrix, select_range)


def matrix_writer(wspec: PathLike) -> AbstractContextManager[Callable[[str, Matrix], None]]:
    """Write a Kaldi table of matrices. A file appears only if the `with` block ends without an error.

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
    >>> with loglin.matrix_writer("ark,scp:zeros.ark,zeros.scp") as write:
    ...     write("first", numpy.zeros((100, 13), "float32"))
    """
    return table_writer(wspec, encode_matrix, Format.MATRICES)
