"""The one rule for dividing a model's unknown-word probability among the words that it stands for.

The token and the words that the model lacks, of those that can occur, get equal shares, so that the
probabilities still sum to one. Those words are a mixture's own, or the first pass's in rescoring. Where
they cannot be listed, as in n-best lists, or where the user says so, each gets a fixed share instead.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from loglin.lm.protocol import LN_10, LanguageModel
from loglin.runtime.arrays import Bools, Floats

ABSENT_COST = 100 * LN_10  # what KenLM charges for an unknown word where the model has none


class UnknownShare(NamedTuple):
    """Natural logarithms of the shares of each word that a model lacks, and of its unknown token."""

    lacked: float = 0.0
    token: float = 0.0

    @classmethod
    def among(cls, lacking: int, fixed: float | None = None) -> Self:
        """For a model that lacks this many words. A `fixed` share leaves the token whole, as Kaldi does."""
        return cls(math.log(fixed)) if fixed else cls(-math.log1p(lacking), -math.log1p(lacking))

    def of(self, model: LanguageModel, words: Sequence[str]) -> Floats:
        """What to add to the model's score of each word, and last to that of END."""
        return self.where(*unknown_words(model, words))

    def where(self, is_lacked: Bools, is_token: Bools) -> Floats:
        return np.r_[self.lacked * is_lacked + self.token * is_token, 0].astype(np.float32)


def unknown_words(model: LanguageModel, words: Sequence[str]) -> tuple[Bools, Bools]:
    """Which of the words the model lacks, and which is its unknown token."""
    is_token = np.array([word == model.unknown for word in words], bool)
    return np.array([word not in model for word in words], bool) & ~is_token, is_token


def has_unknown_word(model: LanguageModel) -> bool:
    """A model of a closed vocabulary has not."""
    scorer = model.scorer([model.unknown])
    (score,) = scorer.score(np.array([scorer.start()], np.int32), np.zeros(1, np.int32))
    return bool(score > -0.9 * ABSENT_COST)  # ARPA files also write an impossible word as -99
