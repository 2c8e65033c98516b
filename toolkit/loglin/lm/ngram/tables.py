"""A backoff model on its way from the estimator or an ARPA file to a writer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglin.runtime.arrays import Bools, Floats, Ints

MAX_ORDER = 6  # KenLM's, unless it was compiled with another
NOT_A_CONTEXT = np.float32(-0.0)


class Grams(NamedTuple):
    """N-grams of one order. As in KenLM's binary, the signs of the log10 values are flags."""

    words: Ints  # [n, order], the last word first
    scores: Floats  # made positive if the n-gram is the suffix of a longer one
    backoffs: Floats  # NOT_A_CONTEXT if it is zero and no longer n-gram starts with this one


@dataclass(frozen=True)
class Tables:
    words: list[str]  # word 0 is KenLM's unknown word; the unigrams are one part, in this order
    counts: list[int]  # for each order
    parts: Sequence[Sequence[Callable[[], Grams]]]  # for each order; any thread may fetch a part
    unknown: str | None = None  # the token for unknown words, where its spelling does not give it away


def flag_scores(scores: Floats, is_suffix: Bools) -> Floats:
    """Log10 probabilities in the form of `Grams.scores`. Any above zero, from rounding, become zero."""
    flagged: Floats = np.copysign(np.minimum(scores, 0), is_suffix - np.float32(0.5))
    return flagged


def expected_counts(tables: Tables, tokens: int = 100_000) -> dict[str, int]:
    """Of the words of a text that the unigrams generate, by which a model's vocabulary can be checked."""
    counts = np.rint(tokens * 10 ** -np.abs(tables.parts[0][0]().scores)).astype(int)
    return dict(zip(tables.words, counts.tolist(), strict=True))
