"""The one rule for dividing a model's unknown-word probability among the words that it stands for."""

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
    def equal(cls, lacking: int) -> Self:
        """The probabilities still sum to one."""
        return cls(-math.log1p(lacking), -math.log1p(lacking))

    @classmethod
    def fixed(cls, share: float) -> Self:
        return cls(math.log(share), 0.0)

    def of(self, model: LanguageModel, words: Sequence[str]) -> Floats:
        """What to add to the model's score of each word, and last to that of END."""
        return self.where(*unknown_words(model, words))

    def where(self, is_lacked: Bools, is_token: Bools) -> Floats:
        return np.append(self.lacked * is_lacked + self.token * is_token, 0).astype(np.float32)


def unknown_words(model: LanguageModel, words: Sequence[str]) -> tuple[Bools, Bools]:
    """Which of the words the model lacks, and which is its unknown token."""
    is_token = np.array([word == model.unknown for word in words], bool)
    return np.array([word not in model for word in words], bool) & ~is_token, is_token


def has_unknown_word(model: LanguageModel) -> bool:
    """A model of a closed vocabulary has not."""
    scorer = model.scorer([model.unknown])
    (score,) = scorer.score(np.array([scorer.start()], np.int32), np.zeros(1, np.int32))
    return bool(score > -0.9 * ABSENT_COST)  # ARPA files also write an impossible word as -99
