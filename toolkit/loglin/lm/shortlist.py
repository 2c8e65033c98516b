"""A network for the frequent words, and an n-gram for the rest."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from loglin.arrays import Floats, Ints
from loglin.lm.mixture import JointStates
from loglin.lm.protocol import END, LanguageModel, Scorer

SAFE_REMAINDER = 0.01  # below this, one minus a sum of float32 probabilities has too few good digits


class Shortlist(LanguageModel):
    """The network's words are the shortlist, and its unknown token stands for all others.

    For one of those, P(w | h) = P_network(unknown | h) * P_ngram(w | h) / P_ngram(any of them | h).
    """

    def __init__(self, network: LanguageModel, ngram: LanguageModel) -> None:
        self.network, self.ngram = network, ngram
        self.unknown = ngram.unknown
        self.order = network.order and ngram.order and max(network.order, ngram.order)
        self.listed = [word for word in ngram.words if network.knows(word)]
        self.others = [*(word for word in ngram.words if not network.knows(word)), ngram.unknown]

    @cached_property
    def words(self) -> list[str]:
        return [*self.network.words, *self.others[:-1]]

    def __contains__(self, word: str) -> bool:
        return self.network.knows(word) or word in self.ngram

    def scorer(self, words: Sequence[str]) -> Scorer:
        return _ShortlistScorer(self, words)


class _ShortlistScorer(JointStates):
    def __init__(self, model: Shortlist, words: Sequence[str]) -> None:
        super().__init__([model.network.scorer(words), model.ngram.scorer([*words, *model.listed, *model.others])])
        self._is_other = np.array([*(not model.network.knows(word) for word in words), False])
        ids = np.arange(len(model.listed) + len(model.others), dtype=np.int32) + len(words)
        self._listed, self._others = np.append(ids[: len(model.listed)], np.int32(END)), ids[len(model.listed) :]
        self._log_masses: dict[int, float] = {}

    def score(self, states: Ints, words: Ints) -> Floats:
        (network, ngram), (network_states, ngram_states) = self.scorers, self.split(states)
        scores = network.score(network_states, words)
        is_other = self._is_other[words]
        contexts = ngram_states[is_other]
        masses = np.array([self._log_mass(state) for state in contexts.tolist()], np.float32)
        scores[is_other] += ngram.score(contexts, np.asarray(words)[is_other]) - masses
        return scores

    def clear(self) -> None:
        super().clear()
        self._log_masses.clear()

    def _log_mass(self, state: int) -> float:
        """The n-gram's probability of a word outside the shortlist, by the shorter sum where that is safe."""
        if state not in self._log_masses:
            mass = 1 - self._total(state, self._listed) if len(self._listed) < len(self._others) else 0
            if mass < SAFE_REMAINDER:
                mass = self._total(state, self._others)
            self._log_masses[state] = np.log(mass)
        return self._log_masses[state]

    def _total(self, state: int, words: Ints) -> float:
        scores = self.scorers[1].score(np.full(len(words), state, np.int32), words)
        return float(np.exp(scores, dtype=np.float64).sum())
