"""Drawing sentences from any model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from loglin.errors import LoglinError
from loglin.lm.coverage import check_vocabulary_option, require_model_coverage
from loglin.lm.load import ModelSource, as_model
from loglin.lm.protocol import END, Scorer, words_of
from loglin.runtime.arrays import Doubles, Ints, Longs
from loglin.runtime.options import Options, option, seed_option

SENTENCES_AT_ONCE = 128
FIRST_WORDS, MOST_WORDS = 32, 2048  # scored at a time


@dataclass(frozen=True)
class SampleOptions(Options):
    """The options of `sample`.

    Examples
    --------
    >>> import loglin
    >>> loglin.SampleOptions(count=5, prefix="AT NOON").count
    5
    """

    count: int = option(10, "The number of sentences to draw.", minimum=1)
    prefix: str = option("", "Start every sentence with these words.")
    max_words: int = option(200, "Cut a sentence off after this many words have been drawn.", minimum=1)
    check_vocabulary: bool = check_vocabulary_option()
    seed: int = seed_option()


def sample(model: ModelSource, options: SampleOptions | None = None) -> Iterator[list[str]]:
    """Draw sentences with the probabilities that a language model gives them.

    Parameters
    ----------
    model : LanguageModel or path
        Any model or mixture.
    options : SampleOptions, optional
        How many sentences, their prefix, and the seed.

    Returns
    -------
    iterator of list of str
        The words of each sentence.

    Examples
    --------
    >>> import loglin
    >>> [words[:2] for words in loglin.sample("rnnme.lm", loglin.SampleOptions(count=2, prefix="AT NOON"))]
    [['AT', 'NOON'], ['AT', 'NOON']]
    """
    model, options = as_model(model), options or SampleOptions()
    random = np.random.default_rng(options.seed)
    prefix, words = words_of(options.prefix), [*model.words, model.unknown]
    if options.check_vocabulary:
        require_model_coverage("`prefix`", Counter(prefix), model)
    sampler = model.sampler([*words, *prefix])
    scorer = sampler or model.scorer([*words, *prefix])
    draw = sampler.draw if sampler else partial(_draw, scorer, _likeliest_first(scorer, len(words)))
    for done in range(0, options.count, SENTENCES_AT_ONCE):
        sentences = [prefix.copy() for _ in range(min(SENTENCES_AT_ONCE, options.count - done))]
        state = np.array([scorer.start()], np.int32)
        for word in range(len(words), len(words) + len(prefix)):
            state = scorer.advance(state, np.array([word], np.int32))
        unfinished, states = np.arange(len(sentences)), state.repeat(len(sentences))
        for _ in range(options.max_words):
            drawn = draw(states, random)
            going = drawn != END
            unfinished, states, drawn = unfinished[going], states[going], drawn[going]
            if not len(unfinished):
                break
            for sentence, word in zip(unfinished.tolist(), drawn.tolist(), strict=True):
                sentences[sentence].append(words[word])
            states = scorer.advance(states, drawn)
        scorer.clear()
        yield from sentences


def _likeliest_first(scorer: Scorer, words: int) -> Ints:
    candidates = np.arange(END, words, dtype=np.int32)
    at_start = scorer.score(np.full(len(candidates), scorer.start(), np.int32), candidates)
    at_start[0] = 0  # </s> is rare at the start, but common elsewhere
    return candidates[np.argsort(-at_start, kind="stable")]


def _draw(scorer: Scorer, candidates: Ints, states: Ints, random: np.random.Generator) -> Ints:
    """A word for each state. A model that sums to less than one is drawn from again, within its sum."""
    drawn = np.empty(len(states), np.int32)
    waiting, totals = np.arange(len(states)), np.ones(len(states))
    while len(waiting):
        targets = random.random(len(waiting)) * totals
        waiting, totals = _invert(scorer, states, candidates, waiting, targets, drawn)
        if not (totals > 0).all():
            raise LoglinError("the model gives no word any probability after some history")
    return drawn


def _invert(
    scorer: Scorer, states: Ints, candidates: Ints, waiting: Longs, targets: Doubles, drawn: Ints
) -> tuple[Longs, Doubles]:
    """Finds where running sums pass their targets. Likely words come first, so few need to be scored.

    Returns the states whose sums never did, and those sums.
    """
    totals, start = np.zeros(len(waiting)), 0
    while len(waiting) and start < len(candidates):
        words = candidates[start : start + min(max(start, FIRST_WORDS), MOST_WORDS)]
        scores = scorer.score(states[waiting].repeat(len(words)), np.tile(words, len(waiting)))
        sums = totals[:, None] + np.exp(scores, dtype=np.float64).reshape(-1, len(words)).cumsum(axis=1)
        passed = sums > targets[:, None]
        found = passed[:, -1]
        drawn[waiting[found]] = words[passed[found].argmax(axis=1)]
        waiting, targets, totals = waiting[~found], targets[~found], sums[~found, -1]
        start += len(words)
    return waiting, totals
