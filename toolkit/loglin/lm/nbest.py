"""Costs of hypotheses, in the files of Kaldi's n-best rescoring scripts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_keyed, read_lines, split
from loglin.lm.coverage import SWITCH, check_vocabulary_option, require_model_coverage
from loglin.lm.protocol import LanguageModel, number_words, score_by_steps, sentence_starts, words_of
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.runtime.options import Options, option, threads_option
from loglin.runtime.parallel import ordered_map

HYPOTHESES_AT_ONCE = 2048
FEWEST_LINES = 3  # that can show the keys to be missing

Hypothesis = tuple[str, Sequence[str]]  # a key such as utt-3, and the words


@dataclass(frozen=True)
class NbestOptions(Options):
    unknown_share: float = option(
        1e-7, "The share of the unknown token's probability for a word that no model has.", above=0, maximum=1
    )
    check_vocabulary: bool = check_vocabulary_option()
    threads: int = threads_option()


def read_hypotheses(path: PathLike) -> Iterator[Hypothesis]:
    """Lines of `key word word ...`, like `words_text`. A key alone is an empty hypothesis."""
    for number, line in read_lines(path):
        key, *words = split(line)
        try:
            yield key, words_of(words)
        except LoglinError as error:
            raise InputError(path, str(error), f"line {number}") from error


def read_unknown_shares(path: PathLike) -> dict[str, float]:
    """Lines of `word probability`, like `unk.probs`."""
    shares = {}
    for word, fields in read_keyed(path).items():
        try:
            (shares[word],) = map(float, fields)
        except ValueError:
            shares[word] = math.nan
        if not 0 < shares[word] <= 1:
            raise InputError(path, "expected one probability, above 0 and at most 1", word)
    return shares


def hypothesis_costs(
    model: LanguageModel,
    hypotheses: Iterable[Hypothesis],
    options: NbestOptions | None = None,
    unknown_shares: Mapping[str, float] | None = None,
    source: object = "the hypotheses",
) -> Iterator[tuple[str, float]]:
    """Yields each key with the negated natural log probability of its words and </s>, in order."""
    settings, shares = options or NbestOptions(), dict.fromkeys((model.unknown, *USUAL_UNKNOWNS), 1.0)
    shares |= unknown_shares or {}

    def costs(batch: list[Hypothesis]) -> list[tuple[str, float]]:
        words, tokens = number_words(words for _, words in batch)
        # A network gains from the starts that hypotheses share; for an n-gram, finding them costs more.
        scores = (
            model.score_text(words, tokens) if model.order else score_by_steps(model.scorer(words), tokens)
        )
        kept = [1.0 if model.knows(word) else shares.get(word, settings.unknown_share) for word in words]
        totals = np.add.reduceat(scores + np.log([*kept, 1.0])[tokens], sentence_starts(tokens))
        return [(key, -total) for (key, _), total in zip(batch, totals.tolist(), strict=True)]

    remaining = iter(hypotheses)
    batches = iter(lambda: list(islice(remaining, HYPOTHESES_AT_ONCE)), [])
    if first := next(batches, None):
        if settings.check_vocabulary:
            _require_fit(source, first, model)
        for results in ordered_map(costs, chain([first], batches), 1 if model.order else settings.threads):
            yield from results


def _require_fit(source: object, hypotheses: Sequence[Hypothesis], model: LanguageModel) -> None:
    words = [key for key, _ in hypotheses if not key.isdigit() and model.knows(key)]
    if len(hypotheses) >= FEWEST_LINES and len(words) > len(hypotheses) / 2:
        cause = f"its lines start with words, such as {words[0]}, where keys are expected"
        raise InputError(source, f"{cause}; `lm score` takes plain sentences ({SWITCH} accepts it as it is)")
    # The hypotheses of one utterance repeat its rare words, so each counts once.
    said = dict.fromkeys((key.rpartition("-")[0] or key, word) for key, words in hypotheses for word in words)
    require_model_coverage(source, Counter(word for _, word in said), model)
