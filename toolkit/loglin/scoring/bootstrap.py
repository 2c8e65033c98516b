"""How far a WER can be trusted: the bootstrap over utterances (Bisani and Ney, 2004)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loglin.errors import LoglinError
from loglin.runtime.arrays import Doubles
from loglin.runtime.options import Options, option, seed_option
from loglin.scoring.wer import Counts

DRAWS_AT_ONCE = 1 << 16
DRAWS_A_KIND = 8  # a binomial number costs about as much as this many uniform ones


@dataclass(frozen=True)
class BootstrapOptions(Options):
    replications: int = option(10_000, "The number of bootstrap samples.", minimum=100, maximum=10_000_000)
    seed: int = seed_option()


DEFAULTS = BootstrapOptions()


class Interval(NamedTuple):
    """Holds the central 95 % of the samples."""

    low: float
    high: float

    @classmethod
    def of(cls, samples: Doubles) -> Interval:
        ordered, tail = np.sort(samples), len(samples) // 40
        return cls(float(ordered[tail]), float(ordered[-1 - tail]))


class Comparison(NamedTuple):
    """The second system against the first. `difference` is in points of WER; below zero it is better."""

    difference: float
    interval: Interval
    probability_of_improvement: float
    p_value: float  # two-sided


def _sample_rates(errors: list[int], words: list[int], options: BootstrapOptions) -> Doubles:
    """Errors per 100 words in sets drawn with replacement."""
    generator = np.random.default_rng(options.seed)
    units = np.array(errors) + 1j * np.array(words)  # one gather and one sum serve both
    kinds, counts = np.unique(units, return_counts=True)
    by_kind = len(kinds) * DRAWS_A_KIND < len(units)

    def draw(sets: int) -> NDArray[np.complex128]:
        if by_kind:  # how often each kind is drawn has the same distribution, and needs no draw for each unit
            drawn = generator.multinomial(len(units), counts / len(units), sets) * kinds
        else:
            drawn = units.take(generator.integers(len(units), size=(sets, len(units))))
        return np.asarray(drawn.sum(axis=1))

    step, total = max(1, DRAWS_AT_ONCE // len(kinds if by_kind else units)), options.replications
    sums = np.concatenate([draw(min(step, total - done)) for done in range(0, total, step)])
    rates: Doubles = 100 * sums.real / np.maximum(sums.imag, 1)
    return rates


def wer_interval(counts: Mapping[str, Counts], options: BootstrapOptions = DEFAULTS) -> Interval:
    """The 95 % interval of the WER, from the counts of each utterance or of each speaker."""
    units = counts.values()
    return Interval.of(
        _sample_rates([unit.errors for unit in units], [unit.words for unit in units], options)
    )


def paired_bootstrap(
    first: Mapping[str, Counts], second: Mapping[str, Counts], options: BootstrapOptions = DEFAULTS
) -> Comparison:
    """Compares two systems on the same draws, from the counts of each utterance or of each speaker."""
    if first.keys() != second.keys() or any(first[key].words != second[key].words for key in first):
        raise LoglinError("a paired test needs two systems scored against the same references")
    errors = [second[key].errors - first[key].errors for key in first]
    words = [counts.words for counts in first.values()]
    samples = _sample_rates(errors, words, options)
    other_side = min(np.count_nonzero(samples >= 0), np.count_nonzero(samples <= 0))
    return Comparison(
        100 * sum(errors) / max(sum(words), 1),
        Interval.of(samples),
        float(np.mean(samples < 0)),
        min(1.0, 2 * (int(other_side) + 1) / (len(samples) + 1)),
    )
