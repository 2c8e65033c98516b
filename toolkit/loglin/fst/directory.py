"""From a lang directory and a model to a graph directory, as `utils/mkgraph.sh` goes."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.fst import grammar as grammars
from loglin.fst.hmm import HmmOptions, Hmms
from loglin.fst.lexicon import RESERVED, Lexicon, Pronunciation, read_lexicon
from loglin.io.files import PathLike, open_binary
from loglin.io.store import is_stored
from loglin.io.text import encode, read_blocks
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.fst import MAGIC, Fst, read_fst, write_const_fst, write_vector_fst
from loglin.kaldi.lang import check_phones, read_words
from loglin.kaldi.outputs import Kind, check_directory, new_directory
from loglin.kaldi.record import Record, word_list
from loglin.kaldi.stream import as_file
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.transitions import read_transition_model
from loglin.kaldi.tree import read_tree
from loglin.lm.ngram.grammar import LEFT_OUT, ngram_grammar, word_labels
from loglin.lm.ngram.recover import read_tables
from loglin.runtime.options import option

BACKOFF = "#0"
PHONE_FILES = ("silence", "optional_silence", "word_boundary", "disambig", "align_lexicon")
COPIED = ("phones.txt", "oov.txt", "oov.int", *(f"phones/{name}.*" for name in PHONE_FILES))
GRAPH = Kind("a graph", "HCLG.fst", ("HCLG.fst*", "G.fst", "words.txt", "num_pdfs", "report/*.txt", *COPIED))
SHOWN_WORDS = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphOptions(HmmOptions):
    """The options of `build_graph`."""

    new_word_probability: float = option(
        1e-5,
        "Give this unigram probability to each word of `lexicon` that the language model lacks.",
        above=0,
        maximum=1,
    )


@dataclass(frozen=True, repr=False)
class GraphReport:
    states: int
    arcs: int
    words: int  # that can be recognised
    new_pronunciations: int
    given_a_probability: list[str]  # words of the added lexicon that the language model lacks
    not_in_language_model: list[str]  # words of the lang directory, left out
    not_in_lexicon: list[str]  # words of the language model, left out

    def __repr__(self) -> str:
        return f"<Graph of {self.words:,} words: {self.states:,} states, {self.arcs:,} arcs>"

    def summary(self) -> dict[str, int]:
        return {name: len(value) if isinstance(value, list) else value for name, value in vars(self).items()}


_LISTS = {
    "given_a_probability": "of the added words are not in the language model, and get the probability {:g}",
    "not_in_language_model": "words of the lang directory are not in the language model, and are left out",
    "not_in_lexicon": "words of the language model have no pronunciation, and are left out",
}


def build_graph(
    lang_dir: PathLike,
    model_dir: PathLike,
    graph_dir: PathLike,
    lm: PathLike | None = None,
    lexicon: PathLike | None = None,
    phrases: PathLike | None = None,
    options: GraphOptions | None = None,
) -> GraphReport:
    """Build a decoding graph for loglin's decoder or Kaldi's, as `loglin graph` does.

    Parameters
    ----------
    lang_dir : path
        Holds `L_disambig.fst`, `words.txt` and `phones.txt`.
    model_dir : path
        Holds `tree` and `final.mdl`.
    graph_dir : path
        Gets `HCLG.fst`, `G.fst` and the other files of a graph directory.
    lm : path, optional
        An ARPA file, a KenLM binary or a `G.fst`; by default the lang directory's `G.fst`.
    lexicon : path, optional
        Words and pronunciations to add, as lines of `word [probability] phone ...`.
    phrases : path, optional
        In place of `lm`: a file of all that may be said, one phrase per line.
    options : GraphOptions, optional
        The probability of new words, and the scales of the HMMs.

    Returns
    -------
    GraphReport
        The graph's size, and the words that only the lexicon or only the language model has.

    Examples
    --------
    >>> import loglin
    >>> loglin.build_graph("data/lang", "exp/tri2b", "exp/my_graph", lm="lm/first_pass.arpa.gz")
    <Graph of 329 words: ...>
    """
    from loglin.fst.hclg import compose_graph

    options = options or GraphOptions()
    if lm is not None and phrases is not None:
        raise LoglinError("a graph has a language model or a list of phrases, not both")
    lang_dir, model_dir = existing_directory(lang_dir), existing_directory(model_dir)
    inputs = [lang_dir, model_dir, *(Path(lm).parent for lm in [lm] if lm and Path(lm).name == "G.fst")]
    check_directory(graph_dir, GRAPH, inputs)
    if lm is None and phrases is None and not (lm := maybe_gzipped(lang_dir / "G.fst")).exists():
        raise InputError(lang_dir, "has no G.fst; give a language model as `lm`, or use `phrases`")

    model = read_transition_model(model_dir / "final.mdl")
    hmms = Hmms(read_tree(model_dir / "tree"), model, options.transition_scale, options.self_loop_scale)
    check_phones(lang_dir / "phones.txt", model_dir / "phones.txt")
    lang = _Lang(lang_dir, model.topology.keys())
    asked = lang.add(lexicon) if lexicon is not None else []

    unspoken: list[str] = []
    if lm is None:
        assert phrases is not None
        grammar = grammars.phrase_grammar(phrases, lang.spoken)
    else:
        grammar, unspoken = _read_grammar(lm, lang)
    known = {
        lang.words.words[label] for label in np.unique(grammar.arcs["ilabel"]).tolist()
    } & lang.spoken.keys()
    given = [word for word in asked if word not in known] if lm else []
    if given:
        labels = [lang.spoken[word] for word in given]
        extended = grammars.with_unigrams(grammar, labels, options.new_word_probability, lang.backoff)
        if extended is None:
            cause = f"is not a backoff model, so it has no place for {given[0]}; use `lm` or `phrases`"
            raise InputError(lm, cause)
        grammar = extended
        known.update(given)
    if not known:
        raise InputError(lm, f"has no word in common with the lexicon of {lang_dir}")
    unused = [word for word in lang.spoken if word not in known] if lm else []

    try:
        graph = compose_graph(lang.lexicon.fst, grammar, hmms, lang.lexicon.symbols)
    except LoglinError as error:
        raise InputError(f"{lang_dir}, {lm or phrases} and {model_dir}", str(error)) from error
    report = GraphReport(
        graph.num_states, len(graph.arcs), len(known), len(lang.added), given, unused, unspoken
    )
    record = Record(tree=model.fingerprint, words=word_list(lang.words))
    with new_directory(graph_dir, GRAPH, record, inputs) as scratch:
        with open(scratch / "HCLG.fst", "wb") as file:
            write_const_fst(graph, file)
        with open(scratch / "G.fst", "wb") as file:
            write_vector_fst(grammar, file)
        (scratch / "num_pdfs").write_text(f"{model.num_pdfs}\n")
        lang.write(scratch)
        for name, meaning in _LISTS.items():
            if words := getattr(report, name):
                _append(scratch / "report" / f"{name}.txt", words)
                meaning = meaning.format(options.new_word_probability)
                examples, place = " ".join(words[:SHOWN_WORDS]), Path(graph_dir, "report", f"{name}.txt")
                log.info("%d %s: %s (see %s)", len(words), meaning, examples, place)
    return report


class _Lang:
    """A lang directory's words and lexicon, with those that are added."""

    def __init__(self, directory: Path, model_phones: Collection[int]) -> None:
        self.directory, self.words = directory, read_words(directory)
        self.phones = read_symbols(directory / "phones.txt")
        self._model_phones = model_phones
        if (directory / "phones/nonterm_phones_offset.int").exists():
            raise InputError(
                directory, "has nonterminals, for Kaldi's grammar decoding, which needs mkgraph.sh"
            )
        if BACKOFF not in self.words.ids:
            raise InputError(self.words.source, f"lacks {BACKOFF}, which utils/prepare_lang.sh puts there")
        self.backoff = self.words.ids[BACKOFF]
        symbols = [label for phone, label in self.phones.ids.items() if phone.startswith("#")]
        if {*self.phones.ids.values()} - {0, *symbols} != {*model_phones}:
            raise InputError(self.phones.source, "has other phones than the model")
        fst = read_fst(path := maybe_gzipped(directory / "L_disambig.fst"))
        self.lexicon = Lexicon(fst, symbols, self.backoff)
        if not len(self.lexicon.words) or self.lexicon.words[-1] >= len(self.words):
            raise InputError(path, f"does not have the words of {self.words.source}")
        self.spoken = {self.words.words[label]: label for label in self.lexicon.words.tolist()}
        self.added: list[Pronunciation] = []

    def add(self, path: PathLike) -> list[str]:
        """Returns the file's words. New ones get ids after all the others."""
        entries = read_lexicon(
            path, {p: label for p, label in self.phones.ids.items() if label in self._model_phones}
        )
        asked = list(dict.fromkeys(entry.word for entry in entries))
        new = [word for word in asked if word not in self.words.ids]
        ids = self.words.ids | {word: label for label, word in enumerate(new, len(self.words))}
        self.words = SymbolTable(self.words.words + new, ids, self.words.source)
        self.added = [entry for entry in entries if self.lexicon.lacks(ids[entry.word], entry.phones)]
        if self.added:
            self.lexicon = self.lexicon.extended(((ids[e.word], e) for e in self.added), len(self.phones))
        self.spoken |= {word: ids[word] for word in asked}
        return asked

    def write(self, graph_dir: Path) -> None:
        (graph_dir / "phones").mkdir()
        for path in (path for pattern in COPIED for path in self.directory.glob(pattern)):
            (graph_dir / path.relative_to(self.directory)).write_bytes(b"".join(read_blocks(path)))
        _append(
            graph_dir / "words.txt",
            [f"{word} {label}" for label, word in enumerate(self.words.words) if word],
        )
        spellings: dict[str, list[list[object]]] = {
            "txt": [[word, word, *(self.phones.words[p] for p in phones)] for word, phones, _ in self.added],
            "int": [[self.words.ids[word], self.words.ids[word], *phones] for word, phones, _ in self.added],
        }
        for suffix, rows in spellings.items():
            if (path := graph_dir / f"phones/align_lexicon.{suffix}").exists():
                _append(path, [" ".join(map(str, row)) for row in rows])


def _append(path: Path, lines: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    with open(path, "ab") as file:
        file.write(encode("".join(f"{line}\n" for line in lines)))


def _read_grammar(path: PathLike, lang: _Lang) -> tuple[Fst, list[str]]:
    """The grammar on the words that have a pronunciation, and its other words."""
    with as_file(path) as file:
        with open_binary(file) as opened:
            is_fst = opened.read(len(MAGIC)) == MAGIC
        if is_fst:
            return _read_fst_grammar(Path(file), lang)
        if is_stored(file):
            raise InputError(
                path, "is a network, which only rescoring can use; a graph needs an n-gram model"
            )
        tables = read_tables(file)
    unspoken = [word for word in tables.words[1:] if word not in lang.spoken and not RESERVED.fullmatch(word)]
    return ngram_grammar(tables, word_labels(tables, lang.spoken), lang.backoff), unspoken


def _read_fst_grammar(path: Path, lang: _Lang) -> tuple[Fst, list[str]]:
    """Its ids are those of the words.txt beside it, if there is one."""
    fst = read_fst(path)
    symbols = read_words(path.parent) if maybe_gzipped(path.parent / "words.txt").exists() else lang.words
    used = np.union1d(fst.arcs["ilabel"], fst.arcs["olabel"]).tolist()
    if used and used[-1] >= len(symbols):
        raise InputError(path, f"has the word id {used[-1]}, which is missing in {symbols.source}")
    special = {word: label for word, label in lang.words.ids.items() if word[0] == "#"}
    ids = special | lang.spoken | {symbols.words[0]: 0}
    labels = np.array([ids.get(word, LEFT_OUT) for word in symbols.words], np.int32)
    unspoken = [symbols.words[label] for label in used if labels[label] == LEFT_OUT]
    return grammars.relabelled(fst, labels), unspoken
