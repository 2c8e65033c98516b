"""An n-gram model as Kaldi's G.fst or G.carpa, whose words are the ids of a words.txt."""

import logging
from pathlib import Path
from typing import BinaryIO

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.formats import Format
from loglin.kaldi.fst import write_vector_fst
from loglin.kaldi.symbols import read_symbols
from loglin.lm.coverage import require_coverage
from loglin.lm.ngram.const_arpa import write_const_arpa
from loglin.lm.ngram.grammar import ngram_grammar, usable_grams, word_labels
from loglin.lm.ngram.tables import Tables, expected_counts
from loglin.lm.vocabulary import (
    BEGIN_WORD,
    DEFAULT_UNKNOWN,
    END_WORD,
    oov_beside,
    spelled_unknown,
)

log = logging.getLogger(__name__)

BACKOFF_SYMBOL = "#0"
NO_UNKNOWN = -1


class KaldiWriter:
    """Reads and checks words.txt at once, so that a fault shows before the model is read."""

    def __init__(self, form: Format, words: PathLike) -> None:
        self._form, self._symbols = form, read_symbols(words)
        ids = self._symbols.ids
        for symbol in [BACKOFF_SYMBOL] if form is Format.FST else [BEGIN_WORD, END_WORD]:
            if symbol not in ids:
                raise InputError(words, f"has no {symbol}, which {form.description} of n-grams needs")
        self._unknown = ids.get(spelled_unknown(DEFAULT_UNKNOWN, ids, oov_beside(Path(words))), NO_UNKNOWN)

    def write(self, tables: Tables, source: PathLike, file: BinaryIO, check_vocabulary: bool) -> None:
        self._check_words(tables, source, check_vocabulary)
        ids = self._symbols.ids
        labels = word_labels(tables, ids)
        if self._form is Format.FST:
            write_vector_fst(ngram_grammar(tables, labels, ids[BACKOFF_SYMBOL]), file)
        else:
            begin, end = map(tables.words.index, (BEGIN_WORD, END_WORD))
            orders = [usable_grams(parts, labels, begin, end) for parts in tables.parts if parts]
            orders = [grams for grams in orders if len(grams.words)]
            write_const_arpa(orders, labels, (ids[BEGIN_WORD], ids[END_WORD], self._unknown), file)

    def _check_words(self, tables: Tables, source: PathLike, check_vocabulary: bool) -> None:
        """As in Kaldi, a word that words.txt lacks is left out, with every n-gram that has it."""
        symbols, words = self._symbols, tables.words
        if check_vocabulary:
            require_coverage(source, expected_counts(tables), symbols.ids, symbols.source)
        if lacking := [
            word for word in words[1:] if word not in symbols.ids and word not in (BEGIN_WORD, END_WORD)
        ]:
            examples = ", ".join(lacking[:3])
            log.warning("left out %d words that %s lacks, such as %s", len(lacking), symbols.source, examples)
