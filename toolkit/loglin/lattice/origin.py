"""What the files around a set of lattices say of them. A source is a specifier, an archive or a directory."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from loglin.errors import InputError
from loglin.kaldi.record import Record, record_of
from loglin.kaldi.shell import is_command
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.table import named_file, named_files
from loglin.lattice.archive import Keyed
from loglin.lattice.lattice import Lattice
from loglin.runtime.options import option

UNNAMED = "lattices"  # what messages call lattices in memory, and so no directory
NEARLY_ALL = 0.9  # of their words, which two versions of one word list share
WORDS_ADVICE = "give the words.txt of their graph, or `check_words=False`"
_UNPACKING = re.compile(r"\s*(?:cat|gunzip|gzip|pigz|unpigz|zcat)\s[^|;&]*\|\s*")


def check_words_option() -> Any:
    return option(True, "Refuse a words.txt that is not the lattices' own.")


def look_ahead(
    lattices: Iterable[Keyed], count: int = 50, most_arcs: int = 20_000
) -> tuple[dict[str, Lattice], Iterator[Keyed]]:
    """The first lattices that are not empty, and the whole stream again. It is read once."""
    rest, first, arcs = iter(lattices), [], 0
    for item in rest:
        first.append(item)
        arcs += item[1].num_arcs
        if len(first) == count or arcs >= most_arcs:
            break
    return {key: lattice for key, lattice in first if lattice.num_states}, chain(first, rest)


def archives_of(source: object) -> list[Path]:
    if not isinstance(source, str | os.PathLike) or source == UNNAMED:
        return []
    names = named_files(source)
    return [Path(name) for name in names if os.path.isfile(name) and Path(name).parts[:2] != ("/", "dev")]


def directory_of(source: object) -> Path | None:
    """Where the lattices lie. Of the files in a pipe, only one with Kaldi's name for lattices tells."""
    archives = archives_of(source)
    if _is_piped(source):
        archives = [path for path in archives if path.name.startswith("lat.")]
    return Path(os.path.abspath(archives[0])).parent if archives else None


def _is_piped(source: object) -> bool:
    return isinstance(source, str) and is_command(str(named_file(source)))


def recorded(source: object) -> Record:
    """The record of the lattices' directory, less what a program in a pipe may have changed."""
    record = record_of(path for path in archives_of(source) if path.name.startswith("lat."))
    if _is_piped(source) and not _UNPACKING.fullmatch(str(named_file(str(source)))):
        return Record(tree=record.tree, words=record.words, frame_shift=record.frame_shift)
    return record


def check_word_list(symbols: SymbolTable, source: object, first: Iterable[Lattice]) -> None:
    """Refuses a words.txt that the record, or else the graphs beside the decode directory, contradict."""
    record = recorded(source)
    if not record.fits_words(symbols):
        raise InputError(symbols.source, f"is not the word list that {source} was made with: {WORDS_ADVICE}")
    given, directory = Path(symbols.source), directory_of(source)
    if record.words or not directory or not given.is_file() or any(given.parent.glob("HCL*.fst*")):
        return
    graphs = sorted(directory.parent.glob("graph*/words.txt")) if (directory / "num_jobs").exists() else []
    if any(filecmp.cmp(given, path, shallow=False) for path in graphs):
        return
    used = sorted({word for lattice in first for word in lattice.word.tolist()} - {0})
    rivals = []
    for graph in map(read_symbols, graphs):
        differing = [word for word in used if graph.words[word : word + 1] != symbols.words[word : word + 1]]
        if not differing:
            return
        shared = len(graph.ids.keys() & symbols.ids.keys())
        if used[-1] < len(graph) and shared >= NEARLY_ALL * max(len(graph.ids), len(symbols.ids)):
            rivals.append((graph, differing[0]))
    if rivals:
        graph, word = rivals[0]
        cause = f"does not give the lattices' word id {word} to {graph.words[word]}, as {graph.source} does"
        raise InputError(symbols.source, f"{cause}: {WORDS_ADVICE}")
