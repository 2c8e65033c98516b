"""Queries of a KenLM binary: the probing kind in batches, and a trie through KenLM's binding."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import encode, split
from loglin.kernels.lm_states import KenlmStates
from loglin.kernels.probing_query import ProbingStates, ProbingTables, Successors
from loglin.lm.protocol import END, checked, checked_pairs
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD
from loglin.runtime.arrays import Doubles, Floats, Ints
from loglin.runtime.extras import extra

CPP_PLACE = re.compile(r"^.* threw \w+( because `.*?')?\.", re.DOTALL)


class CheckedScorer:
    def __init__(self, states: ProbingStates | KenlmStates, words: int) -> None:
        self._states, self._words = states, words

    def start(self) -> int:
        return self._states.start()

    def score(self, states: Ints, words: Ints) -> Floats:
        return self._states.score(*checked_pairs(states, words, len(self._states), self._words))

    def advance(self, states: Ints, words: Ints) -> Ints:
        return self._states.advance(*checked_pairs(states, words, len(self._states), self._words))

    def clear(self) -> None:
        self._states.clear()


class _SuccessorScorer(CheckedScorer):
    _states: ProbingStates

    def __init__(self, tables: ProbingTables, ids: Ints) -> None:
        super().__init__(ProbingStates(tables, ids), len(ids))
        self._ids = ids

    def summer(self, words: Ints) -> Callable[[Ints], Doubles]:
        successors = Successors(self._states, checked(words, self._words, END))
        return lambda states: successors.totals(checked(states, len(self._states)))

    @cached_property
    def _all_words(self) -> Successors:
        _, distinct = np.unique(self._ids, return_index=True)
        return Successors(self._states, np.r_[distinct, END].astype(np.int32))

    def draw(self, states: Ints, random: np.random.Generator) -> Ints:
        drawn = self._all_words.draw(checked(states, len(self._states)), int(random.integers(2**63)))
        if (drawn < END).any():
            raise LoglinError("the model gives no word any probability after some history")
        return drawn


class ProbingQueries:
    def __init__(self, tables: ProbingTables) -> None:
        self._tables = tables

    def __contains__(self, word: str) -> bool:
        return self._tables.index(encode(word)) != 0

    def _ids(self, words: Sequence[str], unknown: str) -> Ints:
        ids = self._tables.indices(list(words))
        ids[ids == 0] = self._tables.index(encode(unknown))
        return ids

    def states(self, words: Sequence[str], unknown: str) -> ProbingStates:
        return ProbingStates(self._tables, self._ids(words, unknown))

    def successor_scorer(self, words: Sequence[str], unknown: str) -> _SuccessorScorer:
        return _SuccessorScorer(self._tables, self._ids(words, unknown))

    def score_line(self, line: str, unknown: str, bos: bool, eos: bool) -> float:
        return self._tables.score_line(encode(line), encode(unknown), bos, eos)

    def ngram_lengths(self, words: Sequence[str], unknown: str, bos: bool) -> list[int]:
        tokens = np.array([*range(len(words)), END], np.int32)
        lengths = np.empty_like(tokens)
        self.states(words, unknown).score_text(tokens, bos, lengths)
        return list(map(int, lengths))


class KenlmQueries:
    def __init__(self, path: PathLike) -> None:
        with extra("kenlm"):
            import kenlm

        config, self._new_state = kenlm.Config(), kenlm.State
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
        return KenlmStates(self._model, self._new_state, spelled)

    def successor_scorer(self, words: Sequence[str], unknown: str) -> None:
        """The binding does not show which n-grams a trie has."""

    def score_line(self, line: str, unknown: str, bos: bool, eos: bool) -> float:
        words = split(line)
        tokens = np.array([*range(len(words)), *[END] * eos], np.int32)
        return float(self.states(words, unknown).score_text(tokens, bos).sum(dtype=np.float64))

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
