"""The LM weights that a sweep tries: 4 to 30, and the same steps in the decades below and above."""

import math

from loglin.lattice.paths import DEFAULT_ACOUSTIC_SCALE

# Kaldi's 7 to 17 cuts off the best weight of small GMM systems above, and of hybrid models below.
LOWEST, HIGHEST = 4, 30
_DECADE = [*range(LOWEST, HIGHEST + 1), 33, 36]


def plain(weight: float) -> float:
    """Whole weights are integers, as in the names of Kaldi's files."""
    weight = float(f"{weight:.6g}")
    return int(weight) if weight.is_integer() else weight


LADDER = [plain(step * 10.0**power) for power in range(-2, 2) for step in _DECADE]


def first_weights(lowest: float | None, highest: float | None, acoustic_scale: float) -> list[float]:
    """The decade that suits the scale. Between whole bounds lie whole weights, as in Kaldi's scripts."""
    if lowest is None and highest is None:
        unit = 10.0 ** max(-2, min(1, round(math.log10(DEFAULT_ACOUSTIC_SCALE / acoustic_scale))))
        return [plain(step * unit) for step in range(LOWEST, HIGHEST + 1)]
    low = plain(lowest or min(LOWEST, highest or LOWEST))
    high = plain(highest or max(HIGHEST, low))
    if isinstance(low, int) and isinstance(high, int):
        return list(range(low, high + 1))
    return sorted({low, high, *(weight for weight in LADDER if low < weight < high)})


def beyond(edge: float, upwards: bool) -> list[float]:
    """The next decade of weights, the nearest first."""
    if upwards:
        return [weight for weight in LADDER if weight > edge][: len(_DECADE)]
    return [weight for weight in reversed(LADDER) if weight < edge][: len(_DECADE)]
