"""Queries of a trie through KenLM's binding, a word at a time."""

import os
import re
from collections.abc import Sequence
from typing import Any

import kenlm

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import encode
from loglin.kernels.lm_states import KenlmStates
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD

CPP_PLACE = re.compile(r"^.* threw \w+( because `.*?')?\.", re.DOTALL)


class KenlmQueries:
    def __init__(self, path: PathLike) -> None:
        config = kenlm.Config()
        config.load_method, config.show_progress = kenlm.LoadMethod.LAZY, False
        try:
            self._model = kenlm.Model(os.fsencode(path), config)
        except OSError as error:
            cause = CPP_PLACE.sub("", str(error.__cause__ or error)).strip()
            raise InputError(path, f"KenLM cannot open it: {cause}") from error

    def __contains__(self, word: str) -> bool:
        return encode(word) in self._model

    def states(self, words: Sequence[str], unknown: str) -> KenlmStates:
        spelled = [*self._spell(words, unknown), END_WORD]
        try:
            "".join(spelled).encode()
        except UnicodeEncodeError:
            return KenlmStates(_ByteQueries(self._model), _History, spelled)
        return KenlmStates(self._model, kenlm.State, spelled)

    def ngram_lengths(self, words: Sequence[str], unknown: str, bos: bool) -> list[int]:
        sentence = encode(" ".join(self._spell(words, unknown)))
        return [length for _, length, _ in self._model.full_scores(sentence, bos=bos)]

    def _spell(self, words: Sequence[str], unknown: str) -> list[str]:
        return [word if word in self else unknown for word in words]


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
