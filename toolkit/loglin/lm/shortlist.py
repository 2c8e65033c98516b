"""A network for the frequent words, and an n-gram for the rest."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from loglin.errors import LoglinError
from loglin.lm.mixture import JointScorer
from loglin.lm.protocol import END, LanguageModel, Scorer, score_by_steps
from loglin.runtime.arrays import Floats, Ints

SAFE_REMAINDER = 0.01  # below this, one minus a sum of float32 probabilities has too few good digits


class Shortlist(LanguageModel):
    """The network's words are the shortlist, and its unknown token stands for all others.

    For one of those, P(w | h) = P_network(unknown | h) * P_ngram(w | h) / P_ngram(any of them | h).
    """

    def __init__(self, network: LanguageModel, ngram: LanguageModel) -> None:
        self.parts = self.network, self.ngram = network, ngram
        self.unknown = ngram.unknown
        self.order = network.order and ngram.order and max(network.order, ngram.order)
        self.merge_order = network.merge_order
        self.learns_from_text = network.learns_from_text
        self.listed = [word for word in ngram.words if network.knows(word)]
        self.others = [*(word for word in ngram.words if not network.knows(word)), ngram.unknown]

    @cached_property
    def words(self) -> list[str]:
        return [*self.network.words, *self.others[:-1]]

    def __contains__(self, word: str) -> bool:
        return self.network.knows(word) or word in self.ngram

    def scorer(self, words: Sequence[str]) -> Scorer:
        return JointScorer(
            [self.network.scorer(words), _Shares(self, words)], lambda scores, _: scores.sum(0)
        )

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        return self.network.score_text(words, tokens, bos) + score_by_steps(_Shares(self, words), tokens)


def with_backoff(models: Sequence[LanguageModel], ngram: LanguageModel) -> list[LanguageModel]:
    """The models, with each network as a shortlist."""
    if all(model.order for model in models) or not ngram.order:
        raise LoglinError("`backoff` names an n-gram, for a network among the models")
    return [model if model.order else Shortlist(model, ngram) for model in models]


class _Shares:
    """Scores a word's share of the network's unknown token, which is 1 for a word on the shortlist."""

    def __init__(self, model: Shortlist, words: Sequence[str]) -> None:
        self._ngram = model.ngram.scorer([*words, *model.listed, *model.others])
        self._is_other = np.array([*(not model.network.knows(word) for word in words), False])
        ids = np.arange(len(model.listed) + len(model.others), dtype=np.int32) + len(words)
        self._listed = np.append(ids[: len(model.listed)], np.int32(END))
        self._others = ids[len(model.listed) :]
        self._log_masses: dict[int, float] = {}

    def start(self) -> int:
        return self._ngram.start()

    def advance(self, states: Ints, words: Ints) -> Ints:
        return self._ngram.advance(states, words)

    def clear(self) -> None:
        self._ngram.clear()
        self._log_masses.clear()

    def score(self, states: Ints, words: Ints) -> Floats:
        shares, is_other = np.zeros(len(words), np.float32), self._is_other[words]
        states, words = states[is_other], np.asarray(words)[is_other]
        log_masses = list(map(self._log_mass, states.tolist()))
        shares[is_other] = self._ngram.score(states, words) - log_masses
        return shares

    def _log_mass(self, state: int) -> float:
        """The n-gram's probability of a word outside the shortlist, by the shorter sum where that is safe."""
        if state not in self._log_masses:
            mass = 1 - self._total(state, self._listed) if len(self._listed) < len(self._others) else 0
            if mass < SAFE_REMAINDER:
                mass = self._total(state, self._others)
            self._log_masses[state] = np.log(mass)
        return self._log_masses[state]

    def _total(self, state: int, words: Ints) -> float:
        scores = self._ngram.score(np.full(len(words), state, np.int32), words)
        return float(np.exp(scores, dtype=np.float64).sum())
