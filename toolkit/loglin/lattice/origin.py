"""What the files around a set of lattices say of them. A source is a specifier, an archive or a directory."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from loglin.errors import InputError
from loglin.kaldi.data import maybe_gzipped
from loglin.kaldi.record import Record, record_of
from loglin.kaldi.shell import is_command
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.table import named_file, named_files
from loglin.kaldi.transitions import read_transition_model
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
        kept = "tree", "words", "model_dir", "graph_dir", "frame_shift"
        return Record(**{name: getattr(record, name) for name in kept})
    return record


def find_model(source: object) -> Path | None:
    """The final.mdl of the record, or that in or above a decode directory, if it has the recorded tree."""
    record, directory = recorded(source), directory_of(source)
    places = [Path(record.model_dir)] if record.model_dir else []
    if directory and (directory / "num_jobs").exists():
        places += [directory, directory.parent]
    for path in filter(os.path.isfile, (place / "final.mdl" for place in places)):
        if record.tree is None or record.tree == read_transition_model(path).fingerprint:
            return path
    return None


def find_words(source: object) -> SymbolTable | None:
    """The words.txt of the recorded graph, or of one beside the decode directory, if it fits the record."""
    record, directory = recorded(source), directory_of(source)
    if not (record.words and directory):
        return None
    places = [Path(record.graph_dir)] if record.graph_dir else []
    paths = (
        maybe_gzipped(place / "words.txt") for place in [*places, *sorted(directory.parent.glob("graph*"))]
    )
    return next(filter(record.fits_words, map(read_symbols, filter(os.path.isfile, paths))), None)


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
