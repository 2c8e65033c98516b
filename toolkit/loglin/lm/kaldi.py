"""Kaldi's own language models, G.fst and G.carpa, whose words are the ids of a symbol table."""

import math
import mmap
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.fst import read_fst
from loglin.kaldi.source import BINARY_MARKER, Source
from loglin.kaldi.symbols import SymbolTable
from loglin.kernels import const_arpa, grammar
from loglin.lm.protocol import END, LanguageModel, Scorer, checked_pairs
from loglin.lm.unknown import ABSENT_COST
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD, choose_unknown
from loglin.runtime.arrays import Bools, Floats, Ints, Longs

CONST_ARPA_MAGIC = BINARY_MARKER + b"<ConstArpaLm> "
MAX_ORDER = 100
NO_LABEL = np.iinfo(np.int32).max
DISAMBIGUATION = re.compile(r"#\d+")


class _Walker(Protocol):
    def __len__(self) -> int: ...

    def step(self, handles: Ints, words: Ints) -> tuple[Floats, Ints]: ...


class _LabelledModel(LanguageModel):
    """`has_label[id]` says which words it knows. Any other becomes `unknown_label`."""

    def __init__(self, path: PathLike, symbols: SymbolTable, has_label: Bools, unknown_label: int) -> None:
        self.path = path
        self.unknown = symbols.words[unknown_label] if unknown_label != NO_LABEL else ""
        self._unknown_label = unknown_label
        self.absent_cost = math.inf  # of a word that it lacks, if it has no unknown word
        self._labels = {symbols.words[label]: label for label in np.flatnonzero(has_label).tolist()}
        if "" in self._labels:
            raise self._mismatch(symbols, f"has the word id {self._labels['']}, which is missing")

    def _mismatch(self, symbols: SymbolTable, cause: str) -> InputError:
        return InputError(self.path, f"{cause} in {symbols.source}; the two do not belong together")

    @property
    def words(self) -> list[str]:
        return [word for word in self._labels if word not in (BEGIN_WORD, END_WORD, self.unknown)]

    def __contains__(self, word: str) -> bool:
        return word in self._labels

    def scorer(self, words: Sequence[str]) -> Scorer:
        return _WalkerScorer(self, np.array([*map(self._label, words), END], np.int32))

    def _label(self, word: str) -> int:
        return self._labels.get(word, self._unknown_label)

    @abstractmethod
    def walk(self) -> tuple[_Walker, int]:
        """A new walker, and its handle at the start of a sentence."""


class _WalkerScorer:
    def __init__(self, model: _LabelledModel, labels: Ints) -> None:
        self._model, self._labels = model, labels
        self.clear()

    def clear(self) -> None:
        try:
            self._walker, self._start = self._model.walk()
        except ValueError as error:
            raise InputError(self._model.path, str(error)) from error
        self._last: tuple[Ints, Ints, tuple[Floats, Ints]] | None = None

    def start(self) -> int:
        return self._start

    def score(self, states: Ints, words: Ints) -> Floats:
        return -self._step(states, words)[0]

    def advance(self, states: Ints, words: Ints) -> Ints:
        return self._step(states, words)[1].copy()

    def _step(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        """One lookup gives both answers, and callers ask for one and then the other."""
        last = self._last
        if not (last and np.array_equal(states, last[0]) and np.array_equal(words, last[1])):
            states, words = checked_pairs(states, words, len(self._walker), len(self._labels) - 1)
            labels = self._labels[words]
            try:
                result = self._walker.step(states, labels)
            except ValueError as error:
                raise InputError(self._model.path, str(error)) from error
            result[0][np.isinf(result[0]) & (labels == NO_LABEL)] = self._model.absent_cost
            last = self._last = np.array(states), np.array(words), result
        return last[2]


class Grammar(_LabelledModel):
    """G.fst, on its output labels. Without `unknown` it gives no probability to a word that it lacks.

    A sentence costs what its cheapest path does, as in a lattice decoded from HCLG: backoff arcs are free to
    be taken even where the n-gram exists. With `exact_backoff` they are taken only where it does not.
    """

    order = MAX_ORDER  # An FST does not say. What counts is that it has states on which histories can merge.

    def __init__(
        self, path: PathLike, symbols: SymbolTable, exact_backoff: bool = False, unknown: str | None = None
    ) -> None:
        self.path = path
        fst = read_fst(path)
        inputs, labels = np.array(fst.arcs["ilabel"]), np.array(fst.arcs["olabel"])
        if (highest := max(inputs.max(initial=0), labels.max(initial=0))) >= len(symbols):
            raise self._mismatch(symbols, f"has the word id {highest}, which is missing")
        labels[labels == symbols.ids.get("#0", 0)] = 0
        for backoff in np.flatnonzero(np.bincount(inputs[labels == 0])).tolist():
            if backoff and not DISAMBIGUATION.fullmatch(word := symbols.words[backoff]):
                raise self._mismatch(symbols, f"backs off by the id {backoff}, which is {word!r} and not #0")
        has_label = np.zeros(len(symbols), bool)
        has_label[labels] = True
        has_label[0] = False
        super().__init__(path, symbols, has_label, NO_LABEL)
        if unknown is not None:
            self.unknown, self.absent_cost = choose_unknown(unknown, self.__contains__), ABSENT_COST
            self._unknown_label = self._labels.get(self.unknown, NO_LABEL)
        targets, costs = np.array(fst.arcs["target"]), np.array(fst.arcs["weight"])
        self._arcs = grammar.Arcs(fst.start, fst.finals, fst.arc_start, labels, targets, costs)
        self._exact_backoff = exact_backoff

    def walk(self) -> tuple[_Walker, int]:
        walker = grammar.ExactBackoff(self._arcs) if self._exact_backoff else grammar.CheapestPath(self._arcs)
        return walker, walker.start()


class ConstArpa(_LabelledModel):
    """G.carpa, as `arpa-to-const-arpa` writes it, memory-mapped. A sentence costs what Kaldi charges."""

    order: int

    def __init__(self, path: PathLike, symbols: SymbolTable) -> None:
        self.path = path
        with open(path, "rb") as file:
            mapped: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        source = Source(path, data=mapped)
        if source.take(len(CONST_ARPA_MAGIC)) != CONST_ARPA_MAGIC:
            raise InputError(path, "must be an uncompressed G.carpa, since it is memory-mapped")
        source.expect("<LmInfo>")
        self._begin, self._end, unknown, self.order = (source.integer() for _ in range(4))
        source.expect("</LmInfo>")
        source.expect("<LmStates>")
        self._trie = source.array(np.uint8, 4 * source.unpack("<bq")[1])
        source.expect("</LmStates>")
        self._unigrams = _read_nodes(source, "LmUnigram")
        self._overflow = _read_nodes(source, "LmOverflow")
        source.expect("</ConstArpaLm>")
        if not (1 <= self.order <= MAX_ORDER and unknown >= -1):
            raise InputError(path, "is damaged: its order or its unknown word is impossible")
        if len(self._unigrams) > len(symbols):
            raise self._mismatch(symbols, f"has the word id {len(self._unigrams) - 1}, which is missing")
        if (self._begin, self._end) != (symbols.ids.get(BEGIN_WORD), symbols.ids.get(END_WORD)):
            raise self._mismatch(symbols, f"has other ids for {BEGIN_WORD} and {END_WORD} than those")
        # Kaldi's script names the lang directory's unknown word, whether or not the model has it.
        has_unknown = 0 < unknown < len(self._unigrams) and self._unigrams[unknown] >= 0
        super().__init__(path, symbols, self._unigrams >= 0, unknown if has_unknown else NO_LABEL)
        self._ids = symbols.ids

    def _label(self, word: str) -> int:
        """The kernel tells a word that only the model lacks from the unknown word itself, as Kaldi does."""
        return self._ids.get(word, self._unknown_label)

    def walk(self) -> tuple[_Walker, int]:
        trie = self._trie, self._unigrams, self._overflow
        walker = const_arpa.Walker(*trie, self.order, self._end, self._unknown_label, ABSENT_COST)
        return walker, walker.start(self._begin)


def _read_nodes(source: Source, section: str) -> Longs:
    source.expect(f"<{section}>")
    nodes: Longs = source.array("<i8", source.integer()) - 1
    source.expect(f"</{section}>")
    return nodes
