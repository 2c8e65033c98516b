"""An n-gram model, scored by KenLM."""

import os
import re
import tempfile
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import kenlm

from loglin.arrays import Floats, Ints
from loglin.errors import InputError
from loglin.files import PathLike
from loglin.kernels.lm_states import KenlmStates
from loglin.lm.ngram.arpa import read_arpa
from loglin.lm.ngram.probing import BinaryWords, is_binary, write_probing
from loglin.lm.protocol import END, LanguageModel, Scorer, checked
from loglin.lm.vocabulary import (
    BEGIN_WORD,
    DEFAULT_UNKNOWN,
    END_WORD,
    KENLM_UNKNOWNS,
    USUAL_UNKNOWNS,
    choose_unknown,
)
from loglin.text import encode

CPP_PLACE = re.compile(r"^.* threw \w+( because `.*?')?\.", re.DOTALL)


class NgramModel(LanguageModel):
    """Opens a KenLM binary, whose pages are read as they are needed, or reads an ARPA file."""

    def __init__(self, path: PathLike, unknown: str = DEFAULT_UNKNOWN) -> None:
        if is_binary(path):
            self._open(path, path)
        else:
            # KenLM's own reader refuses much that SRILM, IRSTLM and the CMU tools write.
            with tempfile.NamedTemporaryFile() as binary:
                write_probing(read_arpa(path), binary.name)
                self._open(binary.name, path)
        self.order = self._kenlm.order
        marked = self._vocabulary.marked_unknown()
        self._spellings = (marked, *USUAL_UNKNOWNS) if marked else USUAL_UNKNOWNS
        self.unknown = choose_unknown(unknown, self._was_trained, self._spellings)

    def _open(self, binary: PathLike, source: PathLike) -> None:
        config = kenlm.Config()
        config.load_method, config.show_progress = kenlm.LoadMethod.LAZY, False
        try:
            self._kenlm = kenlm.Model(os.fsencode(binary), config)
        except OSError as error:
            cause = CPP_PLACE.sub("", str(error.__cause__ or error)).strip()
            raise InputError(source, f"KenLM cannot open it: {cause}") from error
        self._vocabulary = BinaryWords(binary)

    def _was_trained(self, token: str) -> bool:
        """KenLM always has <unk>. If another spelling is more probable, that one was in the text."""
        if token not in KENLM_UNKNOWNS:
            return token in self
        unigram = {word: self._kenlm.score(encode(word), bos=False, eos=False) for word in self._spellings}
        return bool(unigram[token] == max(unigram.values()))

    @cached_property
    def words(self) -> list[str]:
        special = {BEGIN_WORD, END_WORD, self.unknown, *KENLM_UNKNOWNS}
        return [word for word in self._vocabulary.all() if word not in special]

    def __contains__(self, word: str) -> bool:
        return encode(word) in self._kenlm

    def scorer(self, words: Sequence[str]) -> Scorer:
        return self._scorer(words)

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        return self._scorer(words).score_text(tokens, bos)

    def ngram_lengths(self, words: Sequence[str], bos: bool) -> list[int]:
        sentence = encode(" ".join(self._spell(words)))
        return [length for _, length, _ in self._kenlm.full_scores(sentence, bos=bos)]

    def _spell(self, words: Sequence[str]) -> list[str]:
        known, unknown = self._kenlm, self.unknown
        return [word if word.encode("utf-8", "surrogateescape") in known else unknown for word in words]

    def _scorer(self, words: Sequence[str]) -> "_KenlmScorer":
        spelled = [*self._spell(words), END_WORD]
        try:
            "".join(spelled).encode()
        except UnicodeEncodeError:
            return _KenlmScorer(_ByteQueries(self._kenlm), _History, spelled)
        return _KenlmScorer(self._kenlm, kenlm.State, spelled)


class _KenlmScorer:
    def __init__(self, model: Any, state_type: type, words: list[str]) -> None:
        self._model, self._state_type, self._size = model, state_type, len(words) - 1
        self._states = KenlmStates(model.BaseScore, state_type, words)

    def _first_state(self, bos: bool) -> object:
        state = self._state_type()
        (self._model.BeginSentenceWrite if bos else self._model.NullContextWrite)(state)
        return state

    def start(self) -> int:
        return self._states.add(self._first_state(True))

    def score(self, states: Ints, words: Ints) -> Floats:
        return self._states.score(*self._checked(states, words))

    def advance(self, states: Ints, words: Ints) -> Ints:
        return self._states.advance(*self._checked(states, words))

    def clear(self) -> None:
        self._states.clear()

    def score_text(self, tokens: Ints, bos: bool) -> Floats:
        return self._states.score_text(self._first_state(bos), checked(tokens, self._size, END))

    def _checked(self, states: Ints, words: Ints) -> tuple[Ints, Ints]:
        if len(states) != len(words):
            raise ValueError(f"{len(states)} states for {len(words)} words")
        return checked(states, len(self._states)), checked(words, self._size, END)


class _History:
    """Stands in for `kenlm.State`."""

    words: tuple[bytes, ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _History) and self.words == other.words

    def __hash__(self) -> int:
        return hash(self.words)


class _ByteQueries:
    """The binding's stateful calls refuse words that are not UTF-8, but its sentence calls take any bytes."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def BeginSentenceWrite(self, state: _History) -> None:
        state.words = (encode(BEGIN_WORD),)

    def NullContextWrite(self, state: _History) -> None:
        state.words = ()

    def BaseScore(self, state: _History, word: str, after: _History) -> float:
        words = (*state.words, encode(word))
        *_, (score, length, _) = self._model.full_scores(b" ".join(words), bos=False, eos=False)
        after.words = words[-min(length, self._model.order - 1) :]
        return float(score)
