"""An n-gram model in one of KenLM's binary forms."""

import tempfile
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from loglin.io.files import PathLike
from loglin.lm.ngram.binary import Binary, is_binary
from loglin.lm.ngram.probing import write_probing
from loglin.lm.ngram.queries import CheckedScorer, KenlmQueries, ProbingQueries
from loglin.lm.ngram.tables import Tables
from loglin.lm.protocol import END, LN_10, LanguageModel, Sampler, Scorer, Sentence, SummingScorer, checked
from loglin.lm.vocabulary import (
    BEGIN_WORD,
    DEFAULT_UNKNOWN,
    END_WORD,
    KENLM_UNKNOWNS,
    USUAL_UNKNOWNS,
    choose_unknown,
)
from loglin.runtime.arrays import Floats, Ints


class NgramModel(LanguageModel):
    """Opens a KenLM binary, whose pages are read as they are needed, or reads an ARPA file."""

    def __init__(self, path: PathLike, unknown: str = DEFAULT_UNKNOWN, tables: Tables | None = None) -> None:
        """`tables` has the ARPA file, if it is read already."""
        self.path = path
        if is_binary(path):
            self._open(path, path)
        else:
            # KenLM's own reader refuses much that SRILM, IRSTLM and the CMU tools write.
            from loglin.lm.ngram.arpa import read_arpa

            with tempfile.NamedTemporaryFile() as binary:
                write_probing(tables or read_arpa(path), binary.name)
                self._open(binary.name, path)
        self.order = self._binary.order
        marked = self._binary.marked_unknown()
        self._spellings = (marked, *USUAL_UNKNOWNS) if marked else USUAL_UNKNOWNS
        self.unknown = choose_unknown(unknown, self._was_trained, self._spellings)

    def _open(self, binary: PathLike, source: PathLike) -> None:
        self._binary = Binary(binary, source)
        tables = self._binary.tables
        self._queries = ProbingQueries(tables) if tables else KenlmQueries(binary)

    def _was_trained(self, token: str) -> bool:
        """KenLM always has <unk>. If another spelling is more probable, that one was in the text."""
        if token not in KENLM_UNKNOWNS:
            return token in self
        states = self._queries.states(self._spellings, token)
        scores = [states.score_text(np.array([i], np.int32), False)[0] for i in range(len(self._spellings))]
        return bool(scores[self._spellings.index(token)] == max(scores))

    @cached_property
    def words(self) -> list[str]:
        special = {BEGIN_WORD, END_WORD, self.unknown, *KENLM_UNKNOWNS}
        return [word for word in self._binary.words() if word not in special]

    def __contains__(self, word: str) -> bool:
        return word in self._queries

    def scorer(self, words: Sequence[str]) -> Scorer:
        return CheckedScorer(self._queries.states(words, self.unknown), len(words))

    def sampler(self, words: Sequence[str]) -> Sampler | None:
        return self._queries.successor_scorer(words, self.unknown)

    def summing_scorer(self, words: Sequence[str]) -> SummingScorer | None:
        return self._queries.successor_scorer(words, self.unknown)

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        return self._queries.states(words, self.unknown).score_text(checked(tokens, len(words), END), bos)

    def score(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> float:
        if isinstance(sentence, str) and "s>" not in sentence:  # with no marker, it need not be split here
            return self._queries.score_line(sentence, self.unknown, bos, eos) / LN_10
        return super().score(sentence, bos, eos)

    def ngram_lengths(self, words: Sequence[str], bos: bool) -> list[int]:
        return self._queries.ngram_lengths(words, self.unknown, bos)
