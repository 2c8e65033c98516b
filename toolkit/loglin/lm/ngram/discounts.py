"""The discounts of modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

import numpy as np

from loglin.runtime.arrays import Floats, Ints, Longs

FALLBACK = np.array([0, 0.5, 1, 1.5], np.float32)
MANY = 5


def count_counts(counts: Ints | Longs) -> Longs:
    """How many of the counts are 0, 1, 2, 3, 4, and more."""
    return np.bincount(np.minimum(counts, MANY), minlength=MANY + 1)


def estimate_discounts(counts_of_counts: Longs) -> Floats:
    """What to take from a count of 0, 1, 2, and 3 or more; FALLBACK where the formula fails."""
    if not counts_of_counts[1:4].all():
        return FALLBACK
    ones, twos = counts_of_counts[1:3]
    ratio = np.float32(ones) / np.float32(ones + 2 * twos)
    count, seen = np.arange(1, 4, dtype=np.float32), counts_of_counts.astype(np.float32)
    discounts = count - (count + 1) * ratio * seen[2:5] / seen[1:4]
    return np.append(np.float32(0), discounts) if (discounts > 0).all() else FALLBACK
