"""One pass over the lattices of a specifier or a decode directory, with what their first ones show."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.transitions import TransitionModel
from loglin.lattice import paths
from loglin.lattice.archive import Keyed, read_lattices, tallied
from loglin.lattice.directory import read_directory
from loglin.lattice.lattice import Lattice, naming_utterance
from loglin.lattice.origin import check_word_list, look_ahead, recorded
from loglin.lattice.scale import Costs, with_scale
from loglin.runtime.parallel import ordered_map

Result = TypeVar("Result")


@dataclass(frozen=True)
class DirectoryLattices:
    """A decode directory's lattices, which are read anew for each pass."""

    directory: Path

    def __iter__(self) -> Iterator[Keyed]:
        return read_directory(self.directory)


class LatticeReader:
    """Names empty lattices and, unless told to keep them, skips them. Refuses `symbols` of another graph."""

    def __init__(
        self, source: PathLike, symbols: SymbolTable | None = None, keep_empty: bool = False
    ) -> None:
        self.source = source = Path(source) if os.path.isdir(source) else source
        lattices = read_directory(source) if os.path.isdir(source) else read_lattices(source)
        self.first, self._lattices = look_ahead(tallied(lattices, source, keep_empty))
        if symbols:
            check_word_list(symbols, source, self.first.values())

    def __iter__(self) -> Iterator[Keyed]:
        return self._lattices

    def with_scale(self, options: Costs) -> Costs:
        return with_scale(options, self.first.items(), self.source)[0]

    def check_model(self, transitions: TransitionModel, name: PathLike) -> None:
        if recorded(self.source).tree not in (None, transitions.fingerprint):
            raise InputError(name, f"has another tree than the model that made {self.source}")

    def map(
        self, function: Callable[[str, Lattice], Result], threads: int = 1
    ) -> Iterator[tuple[str, Result]]:
        """Each key with `function(key, lattice)`, in order. Its errors name the source and the key."""

        def apply(item: Keyed) -> tuple[str, Result]:
            with naming_utterance(self.source, item[0]):
                return item[0], function(*item)

        return ordered_map(apply, self, threads)


class Hypothesis(NamedTuple):
    words: list[str] | None  # None without a words.txt; `path.words` has the ids
    path: paths.Path


DEFAULTS = paths.CostOptions()


def nbest_lists(
    source: PathLike,
    count: int,
    words: PathLike | SymbolTable | None = None,
    options: paths.CostOptions = DEFAULTS,
    *,
    check_words: bool = True,
) -> Iterator[tuple[str, list[Hypothesis]]]:
    """The `count` best sentences of each lattice, best first."""
    symbols = words if words is None or isinstance(words, SymbolTable) else read_symbols(words)
    reader = LatticeReader(source, symbols if check_words else None)
    weights = reader.with_scale(options).scale, options.penalty

    def best(key: str, lattice: Lattice) -> list[Hypothesis]:
        found = paths.nbest(lattice, count, *weights)
        return [Hypothesis(path.spelled(symbols.words) if symbols else None, path) for path in found]

    return reader.map(best)
