"""The data-parallel sum behind every exact objective and gradient: over threads, then over ranks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loglin.optim.objective import Array
from loglin.runtime.parallel import READ_AHEAD, ordered_map
from loglin.runtime.ranks import Ranks

LARGEST_PIECE = 2048
SMALLEST_PIECE = 256


def pieces_at_once(count: int | None, threads: int) -> int:
    """The most pieces whose terms `mean_over` holds in memory. None stands for any number of samples."""
    most = READ_AHEAD * threads + 1
    return min(most, -(-count // SMALLEST_PIECE), count // LARGEST_PIECE + threads) if count else most


def mean_over(
    count: int,
    terms: Callable[[slice], Sequence[Array]],
    threads: int,
    ranks: Ranks,
    precision: np.dtype[Any],
) -> list[Array]:
    """Each of `terms(piece)`, summed over the pieces of every rank's `count` samples, for one sample.

    The pieces are added in order and in the given precision. A rank without samples has one empty piece.
    """
    pieces = threads * max(-(-count // (threads * LARGEST_PIECE)), 1)
    size = max(-(-count // pieces), SMALLEST_PIECE)
    places = (slice(at, min(at + size, count)) for at in range(0, max(count, 1), size))
    parts = ordered_map(terms, places, threads if count > size else 1)
    totals = [term.astype(np.promote_types(term.dtype, precision), copy=False) for term in next(parts)]
    for part in parts:
        for total, term in zip(totals, part, strict=True):
            total += term
    samples = np.array(count)
    ranks.sum(samples)
    for total in totals:
        ranks.sum(total)
        total /= int(samples)
    return totals
