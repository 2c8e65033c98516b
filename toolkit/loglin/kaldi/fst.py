"""OpenFst's binary files with standard arcs, const and vector, and the header that lattices share."""

import mmap
import os
import struct
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode
from loglin.kaldi.source import Source
from loglin.kaldi.stream import open_input
from loglin.kernels import unpack
from loglin.runtime.arrays import Floats, Longs

MAGIC = struct.pack("<i", 2125659606)
ARC = np.dtype([("ilabel", "<i4"), ("olabel", "<i4"), ("weight", "<f4"), ("target", "<i4")])
_CONST_STATE = np.dtype([("final", "<f4"), ("first_arc", "<u4"), ("arcs", "<u4"), ("epsilons", "<u4", 2)])
_NUMBERS = "<iiQqqq"  # version, flags, properties, start, states, arcs
_INPUT_SYMBOLS, _OUTPUT_SYMBOLS, _ALIGNED = 1, 2, 4
_EXPANDED_AND_MUTABLE = 3  # the only properties that we claim
_MAX_NAME_BYTES = 1 << 16
LOOKAHEAD = (
    "a lookahead graph, whose two halves loglin does not compose; make an HCLG.fst with "
    "`utils/mkgraph_lookahead.sh --compose-graph` or `utils/mkgraph.sh`"
)


class Header(NamedTuple):
    fst_type: str
    arc_type: str
    start: int  # -1 where there are no states
    num_states: int
    num_arcs: int  # kept only by const FSTs
    aligned: bool


@dataclass(frozen=True, eq=False)
class Fst:
    """The arcs of state s are `arcs[arc_start[s] : arc_start[s + 1]]`. A final cost of inf means none."""

    start: int
    finals: Floats
    arc_start: Longs
    arcs: NDArray[Any]  # of ARC; read-only, and unaligned where it maps a file

    @property
    def num_states(self) -> int:
        return len(self.finals)


def _read_string(source: Source) -> str:
    (length,) = source.unpack("<i")
    if length > _MAX_NAME_BYTES:
        raise source.error("is damaged: a name in the FST's header has an impossible length")
    return decode(source.take(length))


def _skip_symbols(source: Source) -> None:
    source.skip(4)
    _read_string(source)
    _, count = source.unpack("<qq")
    for _ in range(count):
        _read_string(source)
        source.skip(8)


def read_header(source: Source) -> Header:
    """Consumes the header, and any symbol tables after it."""
    if source.take(4) != MAGIC:
        raise source.error("is not a binary FST (fstcompile makes one from text)")
    fst_type, arc_type = _read_string(source), _read_string(source)
    version, flags, _, start, num_states, num_arcs = source.unpack(_NUMBERS)
    for table in (_INPUT_SYMBOLS, _OUTPUT_SYMBOLS):
        if flags & table:
            _skip_symbols(source)
    if not -1 <= start < num_states < 2**31:
        raise source.error(f"is damaged: the FST claims {num_states} states and the start state {start}")
    return Header(fst_type, arc_type, start, num_states, num_arcs, bool(flags & _ALIGNED) or version == 1)


def encode_header(arc_type: str, start: int, num_states: int) -> bytes:
    """The header of a vector FST."""
    names = b"".join(struct.pack("<i", len(name)) + name.encode() for name in ("vector", arc_type))
    return MAGIC + names + struct.pack(_NUMBERS, 2, 0, _EXPANDED_AND_MUTABLE, start, num_states, 0)


def _parse_const(source: Source, header: Header) -> Fst:
    def section(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        source.skip(-source.offset % 16 if header.aligned else 0)
        return source.array(dtype, count)

    states, arcs = section(_CONST_STATE, header.num_states), section(ARC, header.num_arcs)
    arc_start = np.zeros(len(states) + 1, np.int64)
    np.cumsum(states["arcs"], out=arc_start[1:])
    if arc_start[-1] != len(arcs) or (arc_start[:-1] != states["first_arc"]).any():
        raise source.error("is damaged: the states do not add up to the arcs")
    return Fst(header.start, states["final"].copy(), arc_start, arcs)


def _parse_vector(source: Source, header: Header) -> Fst:
    parts = unpack.vector_fst(source.window(sys.maxsize), header.num_states)
    if parts is None:
        raise source.error(
            f"is cut short or damaged: it does not hold the {header.num_states:,} states it claims"
        )
    finals, arc_start, arc_bytes = parts
    return Fst(header.start, finals, arc_start, arc_bytes.view(ARC))


def _parse(source: Source) -> Fst:
    header = read_header(source)
    if header.fst_type.endswith("lookahead"):
        raise InputError(source.name, f"is half of {LOOKAHEAD}")
    if header.fst_type == "ngram":
        cause = "is an FST of OpenFst's ngram type; `fstconvert --fst_type=const` makes one that loglin reads"
        raise InputError(source.name, cause)
    parsers = {"const": _parse_const, "vector": _parse_vector}
    if header.arc_type != "standard" or header.fst_type not in parsers:
        kind = f"{header.fst_type[:30]!a} with {header.arc_type[:30]!a} arcs"
        raise InputError(
            source.name, f"is an FST of type {kind}; const or vector with standard arcs is needed"
        )
    fst = parsers[header.fst_type](source, header)
    if fst.start < 0:
        raise InputError(source.name, "is an empty FST")
    if (arc := unpack.first_bad_arc(fst.arcs.view(np.uint8), fst.num_states)) >= 0:
        state = np.searchsorted(fst.arc_start, arc, "right") - 1
        raise InputError(
            source.name, "is damaged: an arc has an impossible label, weight or target", f"state {state}"
        )
    if not (valid := fst.finals > -np.inf).all():
        raise InputError(source.name, "is damaged: a final weight is no cost", f"state {valid.argmin()}")
    return fst


def read_fst(name: PathLike) -> Fst:
    """An uncompressed const FST is memory-mapped, so processes share it."""
    if os.path.isfile(name):
        with open(name, "rb") as file:
            if file.read(4) == MAGIC:
                mapped: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                fst = _parse(Source(name, data=mapped))
                mapped.madvise(mmap.MADV_DONTNEED)  # the table of states is never read again
                return fst
    with open_input(name) as source:
        return _parse(source)
