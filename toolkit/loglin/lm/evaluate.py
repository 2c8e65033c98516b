"""Scoring a text file with any model: perplexity, the scores of words, and the best mixture weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglin.io.files import PathLike
from loglin.lm.corpus import BLOCK_TOKENS, Corpus
from loglin.lm.coverage import require_model_coverage
from loglin.lm.mixture import Mixture, best_weights
from loglin.lm.protocol import END, LN_10, LanguageModel
from loglin.lm.vocabulary import BOUNDARY
from loglin.runtime.arrays import Bools, Floats, Ints
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

SMALLEST_BLOCK = 1 << 12


class ScoredText(NamedTuple):
    """Some whole sentences."""

    words: list[str]
    tokens: Ints  # indices into `words`, with END after each sentence
    scores: Floats  # natural log probabilities
    is_unknown: Bools


@dataclass(frozen=True)
class Perplexity:
    perplexity: float  # over all tokens: </s> is one, and an unknown word is scored as the unknown token
    perplexity_known: float  # without the unknown words, as SRILM and rnnlm give it
    tokens: int
    unknown: int
    sentences: int
    log10_probability: float


def score_file(
    model: LanguageModel, path: PathLike, threads: int = 1, *, check_vocabulary: bool = True
) -> Iterator[ScoredText]:
    """Scores a text of a sentence a line, and yields it in order, a block at a time."""
    return _score_blocks(model, model.score_text, path, threads, check_vocabulary)


def perplexity(
    model: LanguageModel, path: PathLike, threads: int = 1, *, check_vocabulary: bool = True
) -> Perplexity:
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


def _score_blocks(
    model: LanguageModel,
    score: Callable[[list[str], Ints], Floats],
    path: PathLike,
    threads: int,
    check: bool,
) -> Iterator[ScoredText]:
    with Corpus([path], check=check) as corpus:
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
