"""What the `lattice` commands do, as the methods of a reader of an archive or a decode directory."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_keyed, word_set
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.lattice import paths, spelling
from loglin.lattice.archive import Keyed, counted, read_lattices
from loglin.lattice.ctm import CtmOptions, TimedWord, timed_words
from loglin.lattice.frame_shift import find_frame_shift
from loglin.lattice.lattice import DRAWN_BEAM, Lattice, naming_utterance
from loglin.lattice.mbr import ConfusionNetwork, confusion_network
from loglin.lattice.origin import (
    check_word_list,
    check_words_option,
    find_model,
    find_words,
    look_ahead,
    recorded,
)
from loglin.lattice.scale import find_scale
from loglin.lattice.word_ids import check_word_ids
from loglin.runtime.arrays import Records
from loglin.runtime.options import threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

if TYPE_CHECKING:
    from loglin.lattice.draw import Drawing
    from loglin.lattice.oracle import OracleTotals
    from loglin.lattice.word_align import WordAligner

type Results[Result] = Iterator[tuple[str, Result]]
SLF = "slf:"
GROUP_ARCS = 20_000  # given to a thread at once; one usual lattice takes less time than handing it over


@dataclass(frozen=True)
class LatticeOptions(CtmOptions):
    """How `LatticeReader` weighs paths: a path costs graph + acoustic_scale * acoustic + penalty * words."""

    check_words: bool = check_words_option()
    threads: int = threads_option()


def _groups(lattices: Iterable[Keyed]) -> Iterator[list[Keyed]]:
    group, arcs = [], 0
    for keyed in lattices:
        group.append(keyed)
        if (arcs := arcs + 1 + keyed[1].num_arcs) >= GROUP_ARCS:
            yield group
            group, arcs = [], 0
    yield group


class LatticeReader:
    """Streams a set of lattices. Each `loglin lattice` tool is one of its methods.

    A method yields a key and a result for each lattice, in order. The acoustic scale and the frame shift
    default to what the lattices and the files beside them show. Iterating gives the lattices themselves.
    Each call reads the source from its start, so standard input serves only one.

    Parameters
    ----------
    source : str or Path
        A decode directory, a specifier such as ``ark:lat.1.gz``, or ``slf:`` and an SLF file or directory.
    words : str or Path, optional
        The lattices' ``words.txt``. A table of another graph is refused. Methods that spell words take by
        default that of the graph which the decode directory's record names.
    options : LatticeOptions, optional
        The weights of the costs.

    Examples
    --------
    >>> import loglin
    >>> lattices = loglin.LatticeReader("exp/tri2b/decode_dev", "data/lang/words.txt")
    >>> key, paths = next(lattices.nbest(2))
    >>> key, len(paths), paths[0].spelled(lattices.words) != paths[1].spelled(lattices.words)
    ('dev00-01', 2, True)
    """

    def __init__(
        self, source: PathLike, words: PathLike | None = None, options: LatticeOptions | None = None
    ) -> None:
        self.source = source = Path(source) if os.path.isdir(source) else source
        self.options, self._symbols = options or LatticeOptions(), read_symbols(words) if words else None
        self._begun: Iterator[Keyed] | None  # the first pass goes on from the look at the first lattices
        self.first, self._begun = look_ahead(self._read())
        if self._symbols and self.options.check_words:
            check_word_list(self._symbols, source, self.first.values())

    def __repr__(self) -> str:
        return f"LatticeReader({os.fspath(self.source)!r})"

    def __iter__(self) -> Iterator[Keyed]:
        begun, self._begun = self._begun, None
        return begun or self._read()

    def _read(self) -> Iterator[Keyed]:
        if isinstance(self.source, str) and self.source.startswith(SLF):
            from loglin.lattice.slf_files import read_slf_files

            return counted(read_slf_files(self.source.removeprefix(SLF), self.symbols), self.source)
        return counted(read_lattices(self.source), self.source)

    @property
    def symbols(self) -> SymbolTable:
        self._symbols = self._symbols or find_words(self.source)
        if self._symbols is None:
            raise LoglinError(
                f"spelling the words of {self.source} needs `words`: no record shows their graph"
            )
        return self._symbols

    @property
    def words(self) -> list[str]:
        """The spelling of each word id; empty until `words` is given or `symbols` has found it."""
        return self._symbols.words if self._symbols else []

    @cached_property
    def weights(self) -> tuple[float, float]:
        """The acoustic scale and the word insertion penalty."""
        scale = (
            self.options.scale if self.options.has_scale else find_scale(self.first.items(), self.source)[0]
        )
        return scale, self.options.penalty

    def map[Result](
        self, function: Callable[[str, Lattice], Result], threads: int = 1, keep_empty: bool = False
    ) -> Results[Result]:
        """Each key with `function(key, lattice)`, whose errors then name the source and the key."""

        def apply(item: Keyed) -> tuple[str, Result]:
            with naming_utterance(self.source, item[0]):
                return item[0], function(*item)

        items = self if keep_empty else self._not_empty()
        if threads == 1:  # nothing here calls BLAS, and looking for it takes a tenth of a small job's time
            return map(apply, items)
        return chain.from_iterable(ordered_map(lambda group: [*map(apply, group)], _groups(items), threads))

    def _not_empty(self) -> Iterator[Keyed]:
        found = False
        for key, lattice in self:
            if lattice.num_states:
                found = True
                yield key, lattice
        if not found:
            raise InputError(self.source, "holds only empty lattices")

    def _spellable(self, lattice: Lattice) -> Lattice:
        if self._symbols:
            spelling.check_words(lattice, self._symbols.words)
        return lattice

    def best_paths(self) -> Results[paths.BestPath]:
        """The best path of each lattice that is not empty."""
        return self.map(lambda _, lattice: paths.best_path(lattice, *self.weights))

    def nbest(self, count: int) -> Results[list[paths.BestPath]]:
        """The best paths of the `count` best word sequences, best first."""
        return self.map(lambda _, lattice: paths.nbest(lattice, count, *self.weights))

    def posteriors(self, least: float = 0.0) -> Results[Records]:
        """Records of the `start`, `frames`, `posterior` and `word` of the arcs that are so probable."""
        return self.map(lambda _, each: paths.likely_arcs(self._spellable(each), least, *self.weights))

    def pruned(self, beam: float) -> Results[Lattice]:
        """The arcs that lie on a path within `beam` of the best."""
        return self.map(lambda _, lattice: paths.prune(lattice, beam, *self.weights), keep_empty=True)

    def confusion_networks(self) -> Results[ConfusionNetwork]:
        """Each network's `words` are those of least Bayes risk."""
        weights = self.weights
        return self.map(
            lambda _, each: confusion_network(self._spellable(each), *weights), self.options.threads
        )

    def word_aligned(self, model: PathLike, word_boundary: PathLike) -> Results[Lattice]:
        """Lattices in which each arc is one word or one silence. `model` is the ``final.mdl``."""
        from loglin.lattice.word_align import WordAligner  # the other tools start without its kernels

        aligner, scale = WordAligner(self._transitions(model), word_boundary), self.weights[0]
        return self.map(
            lambda key, each: aligner.align(each, key, scale), self.options.threads, keep_empty=True
        )

    def word_times(
        self,
        model: PathLike | None = None,
        word_boundary: PathLike | None = None,
        lengths: Iterable[Path] = (),
        aligned: bool = False,
    ) -> Results[list[TimedWord]]:
        """The words with their confidences, and their times from the start of the utterance.

        `model` is the ``final.mdl``: by default that which the record names, or that above the decode
        directory. Lattices that are `aligned` already need none. `word_boundary` is by default that beside
        `words`, or the graph's. `lengths` are files that show the frame shift, as ``utt2dur``.
        """
        if aligned and model:
            raise LoglinError("lattices that are `aligned` already take no `model`")
        if not aligned:
            model = model or find_model(self.source)
            if not model:
                cause = "has no final.mdl in its record or beside it: give `model` or `aligned`"
                raise InputError(self.source, cause)
        words = self.symbols.words
        transitions = self._transitions(model) if model else None
        aligner = self._aligner(transitions, word_boundary) if transitions else None
        frame_shift = self.options.frame_shift or find_frame_shift(
            self.first, self.source, model=model, transitions=transitions, lengths=lengths
        )
        options = replace(
            self.options, acoustic_scale=self.weights[0], lm_weight=None, frame_shift=frame_shift
        )

        def timed(key: str, lattice: Lattice) -> list[TimedWord]:
            lattice = self._spellable(lattice)
            if aligner is None:
                return timed_words(lattice, words, options)
            return timed_words(aligner.align(lattice, key, options.scale), words, options, lattice)

        return self.map(timed, options.threads)

    def _aligner(self, transitions: TransitionModel, word_boundary: PathLike | None) -> WordAligner:
        from loglin.lattice.word_align import WordAligner

        if word_boundary:
            return WordAligner(transitions, word_boundary)
        has_phones = Path(self.symbols.source).with_name("phones").is_dir()
        symbols = self.symbols if has_phones else find_words(self.source) or self.symbols
        return WordAligner.for_lang(transitions, Path(symbols.source).parent)

    def _transitions(self, model: PathLike) -> TransitionModel:
        transitions = read_transition_model(model)
        if recorded(self.source).tree not in (None, transitions.fingerprint):
            raise InputError(model, f"has another tree than the model that made {self.source}")
        return transitions

    def oracle(
        self,
        text: PathLike,
        ignore: Collection[str] = (),
        on_path: Callable[[str, paths.BestPath], None] | None = None,
        check_vocabulary: bool = True,
    ) -> OracleTotals:
        """The lowest WER against `text` that any choice of paths has. `on_path` gets each key and path."""
        from loglin.lattice.oracle import oracle_totals  # the other tools start without language models

        references = read_keyed(text)
        if self.options.check_words:
            best = {
                key: paths.best_path(each, *self.weights).words.tolist() for key, each in self.first.items()
            }
            check_word_ids(best, references, self.symbols)
        return oracle_totals(
            progress(self, unit="lattices"),
            references,
            self.symbols,
            word_set(ignore),
            self.source,
            on_path,
            check_vocabulary=check_vocabulary,
        )

    def write_slf(self, path: PathLike) -> None:
        """Writes HTK's format: one file or, if `path` ends in a slash, a file for each lattice."""
        from loglin.lattice.slf_files import write_slf_files

        lattices = progress(self, unit="lattices")
        write_slf_files(os.fspath(path), lattices, self.symbols, self.options.frame_shift, self.source)

    def drawing(self, key: str | None = None, beam: float = DRAWN_BEAM, costs: bool = False) -> Drawing:
        """The paths within `beam` of one lattice, by default the first. A notebook shows the result."""
        from loglin.lattice.draw import Drawing, to_dot

        words = self.symbols.words
        for name, lattice in self:
            if key in (None, name):
                with naming_utterance(self.source, name):
                    return Drawing(to_dot(name, self._spellable(lattice), words, self.weights, beam, costs))
        raise InputError(self.source, f"has no lattice for {key}")
