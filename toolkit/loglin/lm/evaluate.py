"""Scoring a text file with any model: perplexity, the scores of words, and the mixture that suits it."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from loglin.errors import LoglinError
from loglin.io.files import PathLike, as_paths
from loglin.io.text import decode, encode
from loglin.kernels.arpa_lines import Printer
from loglin.lm.corpus import BLOCK_TOKENS, TextCorpus
from loglin.lm.coverage import require_model_coverage
from loglin.lm.load import ModelSource, as_model, load_model
from loglin.lm.mixture import Mixture, best_weights, checked_weights
from loglin.lm.protocol import END, LN_10, LanguageModel, sentence_starts
from loglin.lm.shortlist import with_backoff
from loglin.lm.vocabulary import BOUNDARY, DEFAULT_UNKNOWN
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

SMALLEST_BLOCK = 1 << 12


class ScoredText(NamedTuple):
    """Some whole sentences."""

    words: list[str]
    tokens: Ints  # indices into `words`, with END after each sentence
    scores: Floats  # natural log probabilities
    is_unknown: Bools

    def __repr__(self) -> str:
        return f"ScoredText({len(self.tokens):,} tokens)"

    def sentence_scores(self) -> Doubles:
        """The log10 probability of each sentence."""
        return np.add.reduceat(self.scores, sentence_starts(self.tokens), dtype=np.float64) / LN_10

    def lines(self) -> str:
        """Each sentence after its log10 probability and a tab."""
        printer = Printer(encode("\n".join(self.words)).split(b"\n"))
        return decode(printer.sentences(self.tokens, self.sentence_scores().round(6)).tobytes())


@dataclass(frozen=True)
class Perplexity:
    perplexity: float  # over all tokens: </s> is one, and an unknown word is scored as the unknown token
    perplexity_known: float  # without the unknown words, as SRILM and rnnlm give it
    tokens: int
    unknown: int
    sentences: int = field(repr=False)
    log10_probability: float = field(repr=False)


def score_file(
    model: ModelSource, path: PathLike, threads: int = 1, *, check_vocabulary: bool = True
) -> Iterator[ScoredText]:
    """Score each word of a text.

    Parameters
    ----------
    model : LanguageModel or path
        Any model or mixture.
    path : path
        Text with one sentence per line, plain or compressed.
    threads : int, default 1
        Threads that score.
    check_vocabulary : bool, default True
        Refuse text that does not fit the vocabulary, such as text in another case.

    Returns
    -------
    iterator of ScoredText
        Blocks of whole sentences, in order. `tokens` index `words`, with -1 after each sentence; `scores` are
        their natural log probabilities.

    Examples
    --------
    >>> import loglin
    >>> block = next(loglin.score_file("4gram.bin", "lm/dev.txt"))
    >>> bool(block.sentence_scores().max() < 0)
    True
    """
    model = as_model(model)
    return _score_blocks(model, model.score_text, path, threads, check_vocabulary)


def perplexity(
    model: ModelSource, path: PathLike, threads: int = 1, *, check_vocabulary: bool = True
) -> Perplexity:
    """Measure the perplexity of a language model on a text.

    Parameters
    ----------
    model : LanguageModel or path
        Any model or mixture.
    path : path
        Text with one sentence per line, plain or compressed.
    threads : int, default 1
        Threads that score.
    check_vocabulary : bool, default True
        Refuse text that does not fit the vocabulary, such as text in another case.

    Returns
    -------
    Perplexity
        `perplexity` counts </s> and unknown words, as KenLM does. `perplexity_known` leaves the unknown words
        out, as SRILM does.

    Examples
    --------
    >>> import loglin
    >>> loglin.perplexity("4gram.bin", "lm/dev.txt").perplexity < 200
    True
    """
    known_total = unknown_total = 0.0
    tokens = unknown = sentences = 0
    for block in score_file(model, path, threads, check_vocabulary=check_vocabulary):
        known_total += float(block.scores[~block.is_unknown].sum(dtype=np.float64))
        unknown_total += float(block.scores[block.is_unknown].sum(dtype=np.float64))
        tokens += len(block.tokens)
        unknown += int(np.count_nonzero(block.is_unknown))
        sentences += int(np.count_nonzero(block.tokens == END))
    total = known_total + unknown_total
    known = math.exp(-known_total / (tokens - unknown))
    return Perplexity(math.exp(-total / tokens), known, tokens, unknown, sentences, total / LN_10)


def tune_mixture(
    models: Sequence[LanguageModel], path: PathLike, threads: int = 1, *, check_vocabulary: bool = True
) -> Mixture:
    """The mixture of these models that has the lowest perplexity on a text."""
    mixture = Mixture(models)
    blocks = _score_blocks(mixture, mixture.score_parts, path, threads, check_vocabulary)
    return Mixture(models, best_weights(np.concatenate([block.scores for block in blocks], axis=1)))


def load_mixture(
    paths: PathLike | Sequence[PathLike],
    weights: Sequence[float] | None = None,
    *,
    tune: PathLike | None = None,
    backoff: PathLike | None = None,
    dynamic_rate: float | None = None,
    unknown: str = DEFAULT_UNKNOWN,
    threads: int = 1,
    check_vocabulary: bool = True,
) -> Mixture:
    """Open language models and mix them word by word, as the `lm` commands do.

    Parameters
    ----------
    paths : path or list of paths
        The models, of any kind that `load_model` opens.
    weights : list of float, optional
        They sum to 1, and are equal by default.
    tune : path, optional
        A text, to take the weights that give it the lowest perplexity.
    backoff : path, optional
        An n-gram for the words that a network lacks, which is then a shortlist.
    dynamic_rate : float, optional
        Let networks learn from each sentence of a text once it is scored, at this times the learning rates.
    unknown : str, default "<unk>"
        The token that stands for words outside the vocabulary.
    threads : int, default 1
        Threads that score `tune`.
    check_vocabulary : bool, default True
        Refuse a `tune` that does not fit the vocabulary.

    Returns
    -------
    Mixture
        With the `weights` that were given or found.

    Examples
    --------
    >>> import loglin
    >>> mixture = loglin.load_mixture(["rnnme.lm", "4gram.bin"], tune="lm/dev.txt")
    >>> round(sum(mixture.weights), 6)
    1.0
    """
    if weights and tune:
        raise LoglinError("give `weights` or `tune`, not both")
    paths = as_paths(paths)
    weights, opened = checked_weights(weights, len(paths)), cache(lambda path: load_model(path, unknown))
    models = [opened(os.fspath(path)) for path in paths]
    if dynamic_rate is not None:
        models = [model.adapting(dynamic_rate) for model in models]
        if not any(model.learns_from_text for model in models):
            raise LoglinError("dynamic evaluation needs a network among the models; n-grams do not learn")
    if backoff:
        models = with_backoff(models, opened(os.fspath(backoff)))
    if tune:
        return tune_mixture(models, tune, threads, check_vocabulary=check_vocabulary)
    return Mixture(models, weights)


def _score_blocks(
    model: LanguageModel,
    score: Callable[[list[str], Ints], Floats],
    path: PathLike,
    threads: int,
    check: bool,
) -> Iterator[ScoredText]:
    with TextCorpus([path], check=check) as corpus:
        if check:
            require_model_coverage(path, corpus.word_counts(), model)
        spellings = np.array(corpus.vocabulary.words, object)
        is_unknown = np.array([not model.knows(word) for word in corpus.vocabulary.words])
        is_unknown[BOUNDARY] = False

        def score_block(ids: Ints) -> ScoredText:
            """A model looks up each word that it is given, so it gets only this block's, numbered anew."""
            is_present = np.bincount(ids) > 0
            ranks = np.cumsum(is_present, dtype=np.int32) - 1  # </s> is always present, and has rank 0
            tokens, words = (END + ranks).take(ids), spellings[np.flatnonzero(is_present)[1:]].tolist()
            return ScoredText(words, tokens, score(words, tokens), is_unknown.take(ids))

        size = BLOCK_TOKENS
        if model.learns_from_text:
            size = len(corpus)
        elif model.order is None:
            size = min(max(len(corpus) // (4 * threads), SMALLEST_BLOCK), BLOCK_TOKENS)
        blocks = ordered_map(score_block, corpus.blocks(size), threads)
        yield from progress(blocks, total=math.ceil(len(corpus) / size), desc="scoring", unit="blocks")
