"""Dynamic evaluation as a model, so that it can be mixed and measured like any other."""

from collections.abc import Sequence

import numpy as np

from loglin.lm.protocol import LanguageModel, Scorer, sentence_starts
from loglin.lm.rnnme import Rnnme
from loglin.lm.rnnme.dynamic import adapting_scores
from loglin.runtime.arrays import Floats, Ints


class Adapting(LanguageModel):
    """Within one call of `score_text`, a copy of the network learns each sentence after scoring it.

    A scorer, whose histories have no order in time, does not learn.
    """

    learns_from_text = True

    def __init__(self, network: Rnnme, rate: float = 1.0) -> None:
        self.network, self.rate, self.unknown = network, rate, network.unknown

    @property
    def words(self) -> Sequence[str]:
        return self.network.words

    def __contains__(self, word: str) -> bool:
        return word in self.network

    def scorer(self, words: Sequence[str]) -> Scorer:
        return self.network.scorer(words)

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        pieces = np.split(tokens, sentence_starts(tokens))[1:]
        sentences = ([words[token] for token in piece[:-1].tolist()] for piece in pieces)
        return np.concatenate([np.empty(0, np.float32), *adapting_scores(self.network, sentences, self.rate)])
