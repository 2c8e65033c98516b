"""Dividing the words into ranges whose n-grams fit in memory."""

from dataclasses import dataclass

import numpy as np

from loglin.errors import LoglinError
from loglin.lm.corpus import WORD_BYTES
from loglin.runtime.arrays import Ints, Longs

MEGABYTE = 1 << 20
BASE_BYTES = 64 * MEGABYTE  # the interpreter, NumPy and blocks of text
CACHED_ROWS = 1 << 17  # a shard of this size is sorted within the cache
MAX_SHARDS = 256  # unless memory demands more: each shard reads a piece of every other
MAX_ROWS = 2**31 - 2


@dataclass(frozen=True)
class Shards:
    bounds: Longs  # shard i has the words from bounds[i] to before bounds[i + 1]
    threads: int  # how many shards fit in memory at once

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def of_words(self) -> Ints:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.bounds))


def plan_shards(counts: Longs, words_held: int, order: int, memory: int, threads: int) -> Shards:
    """A shard has a row for each occurrence of its words, so the most frequent word sets the least memory."""
    largest, row_bytes = int(counts.max()), 12 * order + 80
    fixed = BASE_BYTES + WORD_BYTES * words_held
    least = row_bytes * max(largest, CACHED_ROWS)
    if largest > MAX_ROWS:
        raise LoglinError(f"a word occurs {largest:,} times, and the limit is {MAX_ROWS:,}")
    require_budget(fixed + least, memory, f" at order {order}")
    threads = min(threads, (memory - fixed) // least)
    wanted = max(CACHED_ROWS, int(counts.sum()) // MAX_SHARDS, len(counts))
    rows = min(wanted, (memory - fixed) // (threads * row_bytes), MAX_ROWS)
    return Shards(word_ranges(counts, rows), threads)


def require_budget(needed: int, memory: int, condition: str = "") -> None:
    if needed > memory:
        raise LoglinError(f"this text needs --memory {needed // MEGABYTE + 1}M or more{condition}")


def word_ranges(counts: Longs, rows: int) -> Longs:
    """The bounds of ranges whose counts sum to `rows` at most, or that have one word."""
    before = np.append(0, np.cumsum(counts))
    bounds = [0]
    while (start := bounds[-1]) < len(counts):
        bounds.append(max(start + 1, int(np.searchsorted(before, before[start] + rows, "right")) - 1))
    return np.array(bounds)
