"""Costs of hypotheses, in the files of Kaldi's n-best rescoring scripts."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_keyed, read_lines, split
from loglin.lm.coverage import SWITCH, check_vocabulary_option, require_model_coverage
from loglin.lm.load import ModelSource, as_model
from loglin.lm.protocol import LanguageModel, number_words, score_by_steps, sentence_starts, words_of
from loglin.lm.unknown import UnknownShare
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.runtime.options import Options, option, threads_option
from loglin.runtime.parallel import ordered_map

HYPOTHESES_AT_ONCE = 2048
FEWEST_LINES = 3  # that can show the keys to be missing

Hypothesis = tuple[str, Sequence[str]]  # a key such as utt-3, and the words


@dataclass(frozen=True)
class NbestOptions(Options):
    unknown_share: float = option(
        1e-7,
        "Give a word that no model has this share of the unknown word's probability.",
        above=0,
        maximum=1,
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
    model: ModelSource,
    hypotheses: PathLike | Iterable[Hypothesis],
    options: NbestOptions | None = None,
    unknown_shares: PathLike | Mapping[str, float] | None = None,
) -> Iterator[tuple[str, float]]:
    """Score n-best lists, as Kaldi's `rnnlm_compute_scores.sh` does.

    Parameters
    ----------
    model : LanguageModel or path
        Any model or mixture.
    hypotheses : path or iterable of (str, list of str)
        Keys with their words, or a file with lines of `key word word ...`.
    options : NbestOptions, optional
        The share of the unknown token for a word that the model lacks, and threads.
    unknown_shares : path or dict, optional
        Other shares for some such words, or a file of them like `unk.probs`.

    Returns
    -------
    iterator of (str, float)
        Each key, in order, with the negated natural log probability of its words and </s>.

    Examples
    --------
    >>> import loglin
    >>> costs = dict(loglin.hypothesis_costs("rnnme.lm", [("u-1", ["AT", "NOON"]), ("u-2", ["NOON", "AT"])]))
    >>> sorted(costs)
    ['u-1', 'u-2']
    """
    source: object = "the hypotheses"
    if isinstance(hypotheses, str | os.PathLike):
        source, hypotheses = hypotheses, read_hypotheses(hypotheses)
    if isinstance(unknown_shares, str | os.PathLike):
        unknown_shares = read_unknown_shares(unknown_shares)
    model, options = as_model(model), options or NbestOptions()
    listed = {**dict.fromkeys((model.unknown, *USUAL_UNKNOWNS), 1.0), **(unknown_shares or {})}

    def log_share(word: str) -> float:
        return (
            0 if model.knows(word) else UnknownShare.among(0, listed.get(word, options.unknown_share)).lacked
        )

    def costs(batch: list[Hypothesis]) -> list[tuple[str, float]]:
        words, tokens = number_words(words for _, words in batch)
        # A network gains from the starts that hypotheses share; for an n-gram, finding them costs more.
        scores = (
            model.score_text(words, tokens) if model.order else score_by_steps(model.scorer(words), tokens)
        )
        totals = np.add.reduceat(
            scores + np.array([*map(log_share, words), 0.0])[tokens], sentence_starts(tokens)
        )
        return [(key, -total) for (key, _), total in zip(batch, totals.tolist(), strict=True)]

    batches = map(list, batched(hypotheses, HYPOTHESES_AT_ONCE, strict=False))
    if first := next(batches, None):
        if options.check_vocabulary:
            _require_fit(source, first, model)
        for results in ordered_map(costs, chain([first], batches), 1 if model.order else options.threads):
            yield from results


def _require_fit(source: object, hypotheses: Sequence[Hypothesis], model: LanguageModel) -> None:
    words = [key for key, _ in hypotheses if not key.isdigit() and model.knows(key)]
    if len(hypotheses) >= FEWEST_LINES and len(words) > len(hypotheses) / 2:
        cause = f"its lines start with words, such as {words[0]}, where keys are expected"
        raise InputError(source, f"{cause}; `lm score` takes plain sentences ({SWITCH} accepts it as it is)")
    # The hypotheses of one utterance repeat its rare words, so each counts once.
    said = dict.fromkeys((key.rpartition("-")[0] or key, word) for key, words in hypotheses for word in words)
    require_model_coverage(source, Counter(word for _, word in said), model)
