"""From a lang directory and a model to a graph directory, as `utils/mkgraph.sh` goes."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.fst import grammar as grammars
from loglin.fst.hmm import HmmOptions, Hmms
from loglin.fst.lang import LANG_FILES, Lang, append_lines
from loglin.fst.pronunciations import RESERVED
from loglin.io.files import PathLike, open_binary
from loglin.io.store import is_stored
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.fst import MAGIC, Fst, read_fst, write_const_fst, write_vector_fst
from loglin.kaldi.lang import check_phones, read_words
from loglin.kaldi.outputs import Kind, check_directory, new_directory
from loglin.kaldi.record import Record, word_list
from loglin.kaldi.stream import as_file
from loglin.kaldi.symbols import SymbolTable
from loglin.kaldi.transitions import read_transition_model
from loglin.kaldi.tree import read_tree
from loglin.lm.ngram.grammar import LEFT_OUT, ngram_grammar, word_labels
from loglin.lm.ngram.recover import read_tables
from loglin.runtime.options import option

GRAPH = Kind(
    "a graph", "HCLG.fst", ("HCLG.fst*", "G.fst", "disambig_tid.int", "num_pdfs", "report/*.txt", *LANG_FILES)
)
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
    inputs = [lang_dir, model_dir]
    if lm is not None and Path(lm).name.startswith("G.fst"):
        inputs.append(Path(lm).parent)
    check_directory(graph_dir, GRAPH, inputs)
    if lm is None and phrases is None and not (lm := maybe_gzipped(lang_dir / "G.fst")).exists():
        raise InputError(lang_dir, "has no G.fst; give a language model as `lm`, or use `phrases`")

    model = read_transition_model(model_dir / "final.mdl")
    hmms = Hmms(read_tree(model_dir / "tree"), model, options.transition_scale, options.self_loop_scale)
    check_phones(lang_dir / "phones.txt", model_dir / "phones.txt")
    lang = Lang(lang_dir, model.topology.keys())
    asked = lang.add(lexicon) if lexicon is not None else []

    unspoken: list[str] = []
    if lm is None:
        assert phrases is not None
        grammar = grammars.phrase_grammar(phrases, lang.spoken)
    else:
        grammar, unspoken = _read_grammar(lm, lang)
    used = set(np.unique(grammar.arcs["ilabel"]).tolist())
    known = {word for word, label in lang.spoken.items() if label in used}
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
        append_lines(
            scratch / "disambig_tid.int", list(map(str, _disambiguation_ids(lang, hmms, model.num_ids)))
        )
        lang.write(scratch)
        for name, meaning in _LISTS.items():
            if words := getattr(report, name):
                append_lines(scratch / "report" / f"{name}.txt", words)
                meaning = meaning.format(options.new_word_probability)
                examples, place = " ".join(words[:SHOWN_WORDS]), Path(graph_dir, "report", f"{name}.txt")
                log.info("%d %s: %s (see %s)", len(words), meaning, examples, place)
    return report


def _disambiguation_ids(lang: Lang, hmms: Hmms, last_id: int) -> range:
    """As `make-h-transducer` numbers the symbols. Right context needs one more, for the first phone."""
    symbols = lang.lexicon.symbols.intersection(lang.lexicon.fst.arcs["ilabel"].tolist())
    return range(last_id + 1, last_id + 1 + len(symbols) + (hmms.tree.centre < hmms.tree.width - 1))


def _read_grammar(path: PathLike, lang: Lang) -> tuple[Fst, list[str]]:
    """The grammar on the words that have a pronunciation, and its other words."""
    with as_file(path) as file:
        with open_binary(file) as opened:
            is_fst = opened.read(len(MAGIC)) == MAGIC
        if is_fst:
            has_words = file == path and maybe_gzipped(Path(path).parent / "words.txt").exists()
            return _read_fst_grammar(file, read_words(Path(path).parent) if has_words else lang.words, lang)
        if is_stored(file):
            raise InputError(
                path, "is a network, which only rescoring can use; a graph needs an n-gram model"
            )
        tables = read_tables(file)
    unspoken = [word for word in tables.words[1:] if word not in lang.spoken and not RESERVED.fullmatch(word)]
    return ngram_grammar(tables, word_labels(tables, lang.spoken), lang.backoff), unspoken


def _read_fst_grammar(path: PathLike, symbols: SymbolTable, lang: Lang) -> tuple[Fst, list[str]]:
    fst = read_fst(path)
    used = np.union1d(fst.arcs["ilabel"], fst.arcs["olabel"]).tolist()
    if used and used[-1] >= len(symbols):
        raise InputError(path, f"has the word id {used[-1]}, which is missing in {symbols.source}")
    special = {word: label for word, label in lang.words.ids.items() if word[0] == "#"}
    ids = special | lang.spoken | {symbols.words[0]: 0}
    labels = np.array([ids.get(word, LEFT_OUT) for word in symbols.words], np.int32)
    unspoken = [symbols.words[label] for label in used if labels[label] == LEFT_OUT]
    return grammars.relabelled(fst, labels), unspoken
