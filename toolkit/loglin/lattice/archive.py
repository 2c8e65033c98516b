"""Tables of lattices in Kaldi's forms: compact or plain, binary or text, with float or double costs."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.data import job_files
from loglin.kaldi.formats import Format
from loglin.kaldi.fst import MAGIC, encode_header, read_header
from loglin.kaldi.source import Source
from loglin.kaldi.table import read_table, table_writer
from loglin.kernels import lattice_encode, lattice_parse
from loglin.lattice.lattice import FINAL, Lattice, LatticeError
from loglin.lattice.plain import fold, unfold, with_single_finals

log = logging.getLogger(__name__)

Keyed = tuple[str, Lattice]

ARC_TYPES = {  # whether it is compact, and whether its costs are doubles
    "compactlattice44": (True, False),
    "compactlattice84": (True, True),
    "lattice4": (False, False),
    "lattice8": (False, True),
}
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_TEXT_START = re.compile(rb"[ \t\r]*(\n|$)")


def read_lattices(rspec: PathLike) -> Iterator[Keyed]:
    """Stream the lattices of a table or of a decode directory.

    Parameters
    ----------
    rspec : str or Path
        A specifier such as ``ark:lat.1.gz``, or a directory of ``lat.N.gz``. Lattices may be binary or
        text, and compact or plain; plain ones become compact.

    Returns
    -------
    iterator of (str, Lattice)
        Each key with its lattice.

    Examples
    --------
    >>> import loglin
    >>> next(loglin.read_lattices("exp/tri2b/decode_dev"))
    ('dev00-01', <Lattice: ... states, ... arcs>)
    """
    return iter(DirectoryLattices(rspec)) if os.path.isdir(rspec) else read_table(rspec, read_lattice)


@dataclass(frozen=True)
class DirectoryLattices:
    """The lattices of a decode directory's jobs, which are read anew for each pass."""

    directory: PathLike

    def __iter__(self) -> Iterator[Keyed]:
        return chain.from_iterable(map(read_lattices, job_files(self.directory, "lat", ".gz")))


def lattice_writer(
    wspec: PathLike, compact: bool = True
) -> AbstractContextManager[Callable[[str, Lattice], None]]:
    """A context that yields `write(key, lattice)`. A file appears only if the context ends well."""
    return table_writer(wspec, partial(encode_lattice, compact=compact), Format.LATTICES)


def write_lattices(wspec: PathLike, lattices: Iterable[Keyed], compact: bool = True) -> int:
    """Write lattices to an archive, which appears only if all of them could be written.

    Parameters
    ----------
    wspec : str or Path
        A specifier such as ``ark:lat.1.gz`` or ``ark,t:-``.
    lattices : iterable of (str, Lattice)
        Each key with its lattice.
    compact : bool
        Whether to write Kaldi's CompactLattice, or one transition-id on each arc.

    Returns
    -------
    int
        The number of lattices.

    Examples
    --------
    >>> import loglin
    >>> loglin.write_lattices("ark:small.gz", loglin.LatticeReader("exp/tri2b/decode_dev").pruned(4)) > 0
    True
    """
    count = 0
    with lattice_writer(wspec, compact) as write:
        for key, lattice in lattices:
            write(key, lattice)
            count += 1
    return count


def counted(lattices: Iterable[Keyed], source: object) -> Iterator[Keyed]:
    """Names each empty lattice and logs the totals. No lattices at all is an error."""
    total = empty = 0
    for key, lattice in lattices:
        total += 1
        if not lattice.num_states:
            empty += 1
            log.warning("%s: the lattice is empty", key)
        yield key, lattice
    if not total:
        raise InputError(source, "holds no lattices")
    log.log(logging.WARNING if empty else logging.INFO, "%d lattices, %d of them empty", total, empty)


def read_lattice(source: Source) -> Lattice:
    try:
        return _read_binary(source) if MAGIC.startswith(source.peek(4)) else _read_text(source)
    except (LatticeError, ValueError) as error:
        raise source.error(str(error)) from error


def _read_binary(source: Source) -> Lattice:
    header = read_header(source)
    if header.fst_type != "vector" or header.arc_type not in ARC_TYPES:
        raise source.error(
            f"holds a {header.fst_type[:30]!a} FST of {header.arc_type[:30]!a} arcs, not a lattice"
        )
    compact, double_costs = ARC_TYPES[header.arc_type]
    parser = lattice_parse.BinaryParser(header.num_states, compact, double_costs)
    while parser.needed:
        window = source.window(parser.needed)
        if len(window) < parser.needed:
            raise source.error("is cut short inside a lattice")
        source.skip(parser.feed(window))
    if header.start < 0:
        return Lattice.empty()
    lattice = Lattice(*parser.arrays(header.start))
    return lattice if compact else fold(lattice)


def _read_text(source: Source) -> Lattice:
    window = source.window(64)
    if not _TEXT_START.match(window):
        raise source.error(
            "holds something other than a lattice (in text: LF or CRLF lines, up to a blank one)"
        )
    while not (blank := _BLANK_LINE.search(window)):
        longer = source.window(2 * len(window))
        if len(longer) == len(window):
            break
        window = longer
    text = bytes(source.take(blank.end() if blank else len(window)))
    lines = text.strip()
    if not (blank or (lines and text.rstrip(b" \t").endswith(b"\n"))):
        raise source.error("is cut short: the last line of a lattice in text needs its line break")
    if not lines:
        return Lattice.empty()
    arcs, plain = lattice_parse.parse_text(lines)
    # The last lattice needs no blank line. One that was cut has arcs to states whose lines are lost.
    if not blank and not np.isin(arcs[1], np.r_[arcs[0], FINAL]).all():
        raise source.error("is cut short: its last lattice has arcs to states that it lacks")
    lattice = Lattice.from_arcs(*arcs, start=int(lines[:64].split()[0]))
    return fold(lattice) if plain else lattice


def encode_lattice(lattice: Lattice, text: bool, compact: bool = True) -> bytes:
    """What follows a key and its blank in an archive."""
    lattice = with_single_finals(lattice if compact else unfold(lattice))
    if text:
        return lattice_encode.encode_text(lattice, compact)
    start = 0 if lattice.num_states else -1
    header = encode_header("compactlattice44" if compact else "lattice4", start, lattice.num_states)
    return lattice_encode.encode_binary(header, lattice, compact)
