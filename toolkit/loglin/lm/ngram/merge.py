"""One backoff model for a mixture of several.

Each n-gram of any model gets the mixture's probability. Only the words that no model has after a history
differ from the mixture: one backoff weight then stands for the models' own.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.ngram.backoff import BackoffModel, Level, linked
from loglin.lm.unknown import UnknownShare
from loglin.lm.vocabulary import BEGIN_WORD
from loglin.runtime.arrays import Floats, Ints

SPARE_SHARE = 1e-3  # readers take the more probable of two unknown tokens for the real one


def merged(models: Sequence[BackoffModel], weights: Sequence[float]) -> BackoffModel:
    """As in a `Mixture`, a model shares its unknown word's probability with the words that it lacks."""
    unknown = models[0].unknown
    # Word 0 is KenLM's unknown word, which is one word however each file spells it.
    spelled = [[models[0].words[0], *model.words[1:]] for model in models]
    for model, own_words in zip(models, spelled, strict=True):
        own_words[model.words.index(model.unknown)] = unknown
    words = list(dict.fromkeys(chain(*spelled)))
    ids = {word: index for index, word in enumerate(words)}
    to_union = [np.array([ids[word] for word in each], np.int32) for each in spelled]

    has_spare = words[0] != unknown  # word 0 is then there only because KenLM needs it

    grams = [np.arange(len(words), dtype=np.int32)[:, None]]
    for level in range(1, max(len(model.levels) for model in models)):
        renamed = zip(models, to_union, strict=True)
        grams.append(
            _union([own[model.levels[level].words] for model, own in renamed if level < len(model.levels)])
        )
    levels = linked(grams)
    for each in levels:
        each.probabilities[:] = 0
    for model, own, weight in zip(models, to_union, weights, strict=True):
        unknown_id = model.words.index(model.unknown)
        from_union = np.full(len(words), unknown_id, np.int32)
        from_union[own] = np.arange(len(own))
        from_union[ids[unknown]] = unknown_id
        is_unknown = from_union == unknown_id
        lacking = int(is_unknown[has_spare:].sum()) - 1
        share = math.exp(UnknownShare.among(lacking).lacked)
        shares = (weight * np.where(is_unknown, share, 1)).astype(np.float32)
        for each, probabilities in zip(levels, _probabilities(model, levels, from_union), strict=True):
            each.probabilities[:] += probabilities * shares[each.words[:, 0]]
    unigrams = levels[0].probabilities
    unigrams[ids[BEGIN_WORD]] = 0
    if has_spare:
        unigrams[0] = SPARE_SHARE * unigrams[ids[unknown]]
    result = BackoffModel(words, levels, unknown)
    result.normalise()
    return result


def _union(parts: list[Ints]) -> Ints:
    """The distinct rows, in the order of their first appearance."""
    rows = np.concatenate(parts)
    keys = gram_keys(rows)
    found = KeyIndex(keys).find(keys)
    distinct: Ints = rows[found == np.arange(len(rows))]
    return distinct


def _probabilities(model: BackoffModel, levels: list[Level], own_ids: Ints) -> Iterator[Floats]:
    """What the model gives the n-grams of each level: its own value, or backoff(prefix) * p(suffix)."""
    probabilities, backoffs = model.levels[0].probabilities[own_ids], model.levels[0].backoffs[own_ids]
    yield probabilities
    for order, level in enumerate(levels[1:], 1):
        probabilities = backoffs[level.prefix] * probabilities[level.suffix]
        backoffs = np.ones(len(level), np.float32)
        if order < len(model.levels):
            own = model.levels[order]
            rows = KeyIndex(gram_keys(own.words)).find(gram_keys(own_ids[level.words]))
            listed = np.flatnonzero(rows >= 0)
            probabilities[listed] = own.probabilities[rows[listed]]
            backoffs[listed] = own.backoffs[rows[listed]]
        yield probabilities
