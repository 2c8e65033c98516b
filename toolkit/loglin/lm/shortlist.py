"""A network for the frequent words, and an n-gram for the rest."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from loglin.errors import LoglinError
from loglin.lm.mixture import JointScorer
from loglin.lm.protocol import END, LanguageModel, Scorer, score_by_steps
from loglin.runtime.arrays import Doubles, Floats, Ints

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
        raise LoglinError("`backoff` must name an n-gram, and needs a network among the models")
    return [model if model.order else Shortlist(model, ngram) for model in models]


class _Shares:
    """Scores a word's share of the network's unknown token, which is 1 for a word on the shortlist."""

    def __init__(self, model: Shortlist, words: Sequence[str]) -> None:
        all_words = [*words, *model.listed, *model.others]
        summing = model.ngram.summing_scorer(all_words)
        self._ngram = summing or model.ngram.scorer(all_words)
        self._is_other = np.array([*(not model.network.knows(word) for word in words), False])
        listed, others = np.split(np.arange(len(words), len(all_words), dtype=np.int32), [len(model.listed)])
        self._list_is_shorter = len(listed) + 1 < len(others)
        self._sum_listed, self._sum_others = (
            summing.summer(subset) if summing else partial(_sum_by_scoring, self._ngram, subset)
            for subset in (np.append(listed, np.int32(END)), others)
        )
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
        if new := list(set(states.tolist()) - self._log_masses.keys()):
            self._log_masses |= zip(new, np.log(self._masses(np.array(new, np.int32))).tolist(), strict=True)
        log_masses = [self._log_masses[state] for state in states.tolist()]
        shares[is_other] = self._ngram.score(states, words) - log_masses
        return shares

    def _masses(self, states: Ints) -> Doubles:
        """The n-gram's probability of a word outside the shortlist, by the shorter sum where that is safe."""
        masses = 1 - self._sum_listed(states) if self._list_is_shorter else np.zeros(len(states))
        unsafe = masses < SAFE_REMAINDER
        masses[unsafe] = self._sum_others(states[unsafe])
        return masses


def _sum_by_scoring(scorer: Scorer, words: Ints, states: Ints) -> Doubles:
    scores = (scorer.score(state.repeat(len(words)), words) for state in states)
    return np.array([np.exp(each, dtype=np.float64).sum() for each in scores])
