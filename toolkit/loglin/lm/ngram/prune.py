"""Entropy pruning that suits Kneser-Ney models.

Stolcke's (1998) pruning takes a history's probability from the lower orders, and leaves those as they are.
Kneser-Ney's lower orders count contexts, not words, so both steps go wrong there (Chelba et al., 2010).
Here each n-gram's frequency is that in the text which the model itself would generate. The n-grams are ranked
by those frequencies, and the probabilities of those that stay are fitted to them again.
"""

import math
from collections.abc import Sequence

import numpy as np

from loglin.lm.ngram.backoff import LEAST_MASS, BackoffModel, sums
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints

MAX_STEPS, TOLERANCE = 30, 1e-3  # of the power iteration
FITTING_STEPS = 6
TINY = 1e-30


def frequencies(model: BackoffModel) -> list[Floats]:
    """For each n-gram, the share of the tokens of generated text at which it ends. <s> has that of </s>."""
    levels, (begin, end) = model.levels, map(model.words.index, (BEGIN_WORD, END_WORD))
    found = [levels[0].probabilities.copy()]
    found[0][begin] = found[0][end]
    found += [np.zeros(len(level), np.float32) for level in levels[1:]]
    last_words = [level.words[:, 0] == end for level in levels]
    for step in range(MAX_STEPS):
        before = found[0]
        # A sentence end is no history: <s> takes its place.
        histories = [np.where(ends, 0, each) for ends, each in zip(last_words[:-1], found, strict=False)]
        found = _next_frequencies(model, [np.ones(1, np.float32), *histories])
        total = found[0].sum(dtype=np.float64)
        for each in found:
            each /= np.float32(total)
        found[0][begin] = found[0][end]
        if step >= len(levels) and np.abs(found[0] - before).sum() < TOLERANCE:
            break
    return found


def _next_frequencies(model: BackoffModel, histories: list[Floats]) -> list[Floats]:
    """One more word of the chain. `histories[k]` has the frequencies of the histories of k words.

    With weight(h) = freq(h) + the sum over longer histories v h of (weight(v h) * backoff(v h) - freq(v h)),
    freq(h w) = weight(h) * p(w | h) + the sum over n-grams v h w of
    (freq(v h w) - weight(v h) * backoff(v h) * p(w | h)).
    """
    levels = model.levels
    weights = histories[-1]
    result = [weights[levels[-1].prefix] * levels[-1].probabilities]
    for order in reversed(range(len(levels) - 1)):
        level, longer = levels[order], levels[order + 1]
        passed = weights * level.backoffs
        extra = sums(level.suffix, passed - histories[order + 1], len(histories[order]))
        weights = np.maximum(histories[order] + extra, 0).astype(np.float32)
        own = weights[level.prefix] - sums(longer.suffix, passed[longer.prefix], len(level))
        total = np.maximum(own, 0) * level.probabilities + sums(longer.suffix, result[0], len(level))
        result.insert(0, total.astype(np.float32))
    return result


def _remainders(histories: Ints, probabilities: Floats, size: int) -> Floats:
    """For each n-gram, one less the sum of the probabilities of those with its history."""
    return np.maximum(1 - sums(histories, probabilities, size), LEAST_MASS).astype(np.float32).take(histories)


def losses(model: BackoffModel, found: Sequence[Floats]) -> list[Floats]:
    """The nats per token that removing each n-gram would cost; at least those of the ones that need it."""
    levels = model.levels
    result = [np.full(len(levels[0]), np.inf, np.float32)]
    shorter = found[0]
    for order, level in enumerate(levels[1:], 1):
        history = np.maximum(found[order - 1], TINY)
        own: Floats = np.divide(found[order], history[level.prefix])
        lower = np.maximum(shorter[level.suffix], TINY)
        left, unused = (_remainders(level.prefix, each, len(history)) for each in (own, lower))
        # Without the n-gram the history backs off by (left + own) / (unused + lower), not by left / unused.
        log_backoff = np.log((left + own) / (unused + lower))
        loss = own * (np.log(np.maximum(own, TINY) / lower) - log_backoff)
        loss += left * (np.log(left / unused) - log_backoff)
        result.append(loss * history[level.prefix])
        shorter = own
    for order in reversed(range(2, len(levels))):
        for rows in levels[order].prefix, levels[order].suffix:
            np.maximum.at(result[order - 1], rows, result[order])
    return result


def best(loss: Sequence[Floats], size: int) -> list[Bools]:
    """Exactly `size` n-grams, or all. Among equals the shorter come first, as the longer need them."""
    flat = np.concatenate(loss)
    kept = np.ones(len(flat), bool)
    if size < len(flat):
        least = np.partition(flat, len(flat) - size)[len(flat) - size]
        kept = flat > least
        kept[np.flatnonzero(flat == least)[: size - kept.sum()]] = True
    return np.split(kept, np.cumsum([len(each) for each in loss[:-1]]))


def fit(model: BackoffModel, found: Sequence[Floats]) -> None:
    """Makes text with these frequencies most probable, by expectation maximisation.

    A word that backs off from `v h` is one that `h` drew after some draws of words that `v h` lists.
    Those rejected draws are the hidden counts.
    """
    levels = model.levels
    histories = [np.ones(1), *(each.astype(np.float64) for each in found[:-1])]
    counts: list[Doubles] = [each.astype(np.float64) for each in found]
    counts[0][model.words.index(BEGIN_WORD)] = 0
    backing_off = []
    for level, history, own in zip(levels, histories, counts, strict=True):
        backing_off.append(np.maximum(history - sums(level.prefix, own, len(history)), LEAST_MASS * history))
    for order, longer in enumerate(levels[1:]):
        counts[order] = np.maximum(
            counts[order] - sums(longer.suffix, counts[order + 1], len(counts[order])), 0
        )
    for _ in range(FITTING_STEPS):
        for order in reversed(range(len(levels))):
            level, expected = levels[order], counts[order]
            if order + 1 < len(levels):
                longer, draws = levels[order + 1], backing_off[order + 1] / model.unused_mass(order + 1)
                expected = expected + level.probabilities * sums(
                    longer.suffix, draws[longer.prefix], len(level)
                )
            totals = sums(level.prefix, expected, len(backing_off[order])) + backing_off[order]
            np.divide(
                expected,
                totals[level.prefix],
                out=level.probabilities,
                where=expected > TINY,
                casting="same_kind",
            )
    model.normalise()


def pruned(model: BackoffModel, threshold: float | None = None, size: int | None = None) -> BackoffModel:
    """Keeps `size` n-grams, or those that each lower the perplexity by the share `threshold`."""
    found = frequencies(model)
    loss = losses(model, found)
    kept = best(loss, size) if size else [each >= math.log1p(threshold or 0) for each in loss]
    if all(each.all() for each in kept):
        return model
    result = model.only(kept)
    fit(result, [each[keep] for each, keep in zip(found, kept, strict=True) if keep.any()])
    return result
