"""OpenFst's binary files with standard arcs, const and vector, and the header that lattices share."""

import mmap
import os
import struct
import sys
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode
from loglin.kaldi.source import Source
from loglin.kaldi.stream import open_input
from loglin.kernels import unpack
from loglin.runtime.arrays import Floats, Ints, Longs

MAGIC = struct.pack("<i", 2125659606)
ARC = np.dtype([("ilabel", "<i4"), ("olabel", "<i4"), ("weight", "<f4"), ("target", "<i4")])
_CONST_STATE = np.dtype([("final", "<f4"), ("first_arc", "<u4"), ("arcs", "<u4"), ("epsilons", "<u4", 2)])
_NUMBERS = "<iiQqqq"  # version, flags, properties, start, states, arcs
_INPUT_SYMBOLS, _OUTPUT_SYMBOLS, _ALIGNED = 1, 2, 4
_EXPANDED, _MUTABLE = 1, 2  # the only properties that we claim
_MAX_NAME_BYTES = 1 << 16
LOOKAHEAD = (
    "a lookahead graph, whose two halves loglin does not compose; make an HCLG.fst with "
    "`loglin graph` or `utils/mkgraph_lookahead.sh --compose-graph`"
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

    @property
    def sources(self) -> Ints:
        """The state that each arc leaves."""
        return np.repeat(np.arange(self.num_states, dtype=np.int32), np.diff(self.arc_start))

    @classmethod
    def from_arcs(cls, start: int, finals: ArrayLike, sources: ArrayLike, arcs: ArrayLike) -> Self:
        """Arcs in any order of their sources; those of a state are sorted by their input labels."""
        costs, states, rows = (
            np.array(finals, np.float32),
            np.asarray(sources, np.int64),
            np.asarray(arcs, ARC),
        )
        arc_start = np.cumsum(np.bincount(states + 1, minlength=len(costs) + 1))
        return cls(
            start, costs, arc_start, rows.take(np.argsort(states << 32 | rows["ilabel"], kind="stable"))
        )

    @classmethod
    def from_kernel(cls, arrays: tuple[Floats, Longs, NDArray[np.uint8]]) -> Self:
        return cls(0, arrays[0], arrays[1], arrays[2].view(ARC))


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
    return _magic_and_types("vector", arc_type) + struct.pack(
        _NUMBERS, 2, 0, _EXPANDED | _MUTABLE, start, num_states, 0
    )


def _magic_and_types(*names: str) -> bytes:
    return MAGIC + b"".join(struct.pack("<i", len(name)) + name.encode() for name in names)


def _parse_const(source: Source, header: Header) -> Fst:
    def section(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        source.skip(-source.offset % 16 if header.aligned else 0)
        return source.array(dtype, count)

    states, arcs = section(_CONST_STATE, header.num_states), section(ARC, header.num_arcs)
    arc_start = np.zeros(len(states) + 1, np.int64)
    np.cumsum(states["arcs"], out=arc_start[1:])
    if arc_start[-1] != len(arcs) or (arc_start[:-1] != states["first_arc"]).any():
        raise source.error("is damaged: its states' arc counts do not add up to its number of arcs")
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
        raise InputError(
            source.name, "is damaged: a final weight is not a valid cost", f"state {valid.argmin()}"
        )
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


def write_vector_fst(fst: Fst, file: IO[bytes]) -> None:
    """The form that Kaldi's programs need of an FST that they may change, such as G.fst."""
    heads = np.empty(fst.num_states, [("final", "<f4"), ("arcs", "<i8")])
    heads["final"], heads["arcs"] = fst.finals, np.diff(fst.arc_start)
    is_head = np.zeros(3 * len(heads) + 4 * len(fst.arcs), bool)  # by 32-bit word
    places = 3 * np.arange(len(heads)) + 4 * fst.arc_start[:-1]
    is_head[places] = is_head[places + 1] = is_head[places + 2] = True
    words = np.empty(len(is_head), np.int32)
    words[is_head], words[~is_head] = heads.view(np.int32), fst.arcs.view(np.int32)
    file.write(encode_header("standard", fst.start, fst.num_states))
    file.write(words.data)


def write_const_fst(fst: Fst, file: IO[bytes]) -> None:
    """The form that decoders can map into memory."""
    states = np.empty(fst.num_states, _CONST_STATE)
    states["final"], states["first_arc"] = fst.finals, fst.arc_start[:-1]
    states["arcs"] = np.diff(fst.arc_start)
    for side, labels in enumerate(("ilabel", "olabel")):
        so_far = np.zeros(len(fst.arcs) + 1, np.uint32)
        np.cumsum(fst.arcs[labels] == 0, out=so_far[1:])
        states["epsilons"][:, side] = np.diff(so_far[fst.arc_start])
    numbers = struct.pack(_NUMBERS, 2, 0, _EXPANDED, fst.start, fst.num_states, len(fst.arcs))
    file.writelines([_magic_and_types("const", "standard"), numbers, states.data, fst.arcs.data])
