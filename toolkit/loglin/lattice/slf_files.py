"""Many SLF lattices: all in one file or, as HTK keeps them, a file each in a directory."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from loglin.io.files import PathLike
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import SLF, new_directory
from loglin.kaldi.record import Record
from loglin.kaldi.stream import open_output
from loglin.kaldi.symbols import SymbolTable
from loglin.kaldi.table import check_output, named_file
from loglin.lattice.archive import Keyed
from loglin.lattice.frame_shift import find_frame_shift
from loglin.lattice.lattice import LatticeError, naming_utterance
from loglin.lattice.origin import look_ahead
from loglin.lattice.slf import read_slf, to_slf
from loglin.lattice.spelling import check_words

MAX_KEY_BYTES = 255 - len(".slf")
SUFFIXES = (".slf", ".lat", ".slf.gz", ".lat.gz")


def read_slf_files(path: str, symbols: SymbolTable) -> Iterator[Keyed]:
    """The lattices of a file, or of a directory's .slf and .lat files in the order of their names."""
    files = [Path(path)]
    if os.path.isdir(path):
        files = sorted(file for file in Path(path).iterdir() if file.name.endswith(SUFFIXES))
    for file in files:
        yield from read_slf(file, symbols.ids)


def write_slf_files(
    path: str,
    lattices: Iterable[Keyed],
    symbols: SymbolTable,
    frame_shift: float | None = None,
    source: PathLike = "lattices",
) -> None:
    """A path that ends in a slash, or is a directory, gets KEY.slf for each lattice, and keeps no other."""
    first, lattices = look_ahead(lattices)
    frame_shift = frame_shift or find_frame_shift(first, source)

    def encoded() -> Iterator[tuple[str, bytes]]:
        for key, lattice in lattices:
            with naming_utterance(source, key):
                check_words(lattice, symbols.words)
                text = to_slf(key, lattice, symbols.words, frame_shift)
            yield key, encode(text)

    if not (path.endswith("/") or os.path.isdir(path)):
        check_output(path, [Format.SLF], [source])
        with open_output(path) as file:
            file.writelines(text for _, text in encoded())
        return
    with new_directory(path, SLF, Record(), [named_file(source)]) as scratch:
        for key, text in encoded():
            with naming_utterance(source, key):
                if "/" in key or "\0" in key or len(encode(key)) > MAX_KEY_BYTES:
                    raise LatticeError("its key has a slash or NUL or is too long, so it cannot name a file")
                if (scratch / f"{key}.slf").exists():
                    raise LatticeError("its key comes twice, so it cannot name a file")
            (scratch / f"{key}.slf").write_bytes(text)
