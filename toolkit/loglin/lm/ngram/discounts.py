"""The discounts of modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

import numpy as np

from loglin.runtime.arrays import Floats, Ints, Longs

FALLBACK = np.array([0, 0.5, 1, 1.5], np.float32)
MANY = 5


def count_counts(counts: Ints | Longs) -> Longs:
    """How many of the counts are 0, 1, 2, 3, 4, and more."""
    return np.bincount(np.minimum(counts, MANY), minlength=MANY + 1)


def estimate_discounts(having: Longs) -> Floats | None:
    """What to take from a count of 0, 1, 2, and 3 or more; None where the formula gives nothing usable."""
    if not having[1:4].all():
        return None
    ratio = np.float32(having[1]) / np.float32(having[1] + 2 * having[2])
    count, seen = np.arange(1, 4, dtype=np.float32), having.astype(np.float32)
    discounts = count - (count + 1) * ratio * seen[2:5] / seen[1:4]
    return np.append(np.float32(0), discounts) if (discounts > 0).all() else None
