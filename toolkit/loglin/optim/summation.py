"""The data-parallel sum behind every exact objective and gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loglin.optim.objective import Array, Batch
from loglin.parallel import ordered_map

LARGEST_PIECE = 2048
SMALLEST_PIECE = 256


def sum_over(
    batch: Batch, terms: Callable[[Batch], Sequence[Array]], threads: int, precision: np.dtype[Any]
) -> list[Array]:
    """Adds up each of `terms(piece)` over the pieces of a batch, in order and in the given precision."""
    rounds = -(-len(batch) // (threads * LARGEST_PIECE))
    size = max(-(-len(batch) // (threads * rounds)), SMALLEST_PIECE)
    parts = ordered_map(terms, batch.split(size), threads if len(batch) > size else 1)
    totals = [term.astype(np.promote_types(term.dtype, precision), copy=False) for term in next(parts)]
    for part in parts:
        for total, term in zip(totals, part, strict=True):
            total += term
    return totals
