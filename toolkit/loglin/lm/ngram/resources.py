"""The memory and the disk that n-gram jobs take, so that what cannot fit is refused early."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from loglin.errors import LoglinError
from loglin.io.files import COMPRESSED_SUFFIXES, PathLike, is_stream
from loglin.lm.corpus import ID_BYTES, WORD_BYTES
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.probing import table_shapes
from loglin.runtime.arrays import Longs
from loglin.runtime.memory import require_disk, require_memory

MEGABYTE = 1 << 20
BASE_BYTES = 64 * MEGABYTE  # the interpreter, NumPy and blocks of text
CACHED_ROWS = 1 << 17  # a shard of this size is sorted within the cache
MAX_SHARDS = 256  # unless memory demands more: each shard reads a piece of every other
MAX_ROWS = 2**31 - 2
DISK_REMEDY = "; `temp_dir` chooses another place"
ARPA_NUMBER_BYTES = 10
ARPA_WORD_BYTES = 4  # with its space; most words of most n-grams are frequent, and so short
COMPRESSION = 5
# The measured peak of each job that holds whole models, for an n-gram, besides its word ids.
NGRAM_BYTES = {"KENLM": 30, "FST": 190, "CONST_ARPA": 105, "prune": 65, "merge": 90}


def plan_shards(counts: Longs, words_in_memory: int, options: NgramOptions) -> tuple[Longs, int]:
    """The bounds of each shard's range of words, and how many shards fit in memory at once.

    A shard has a row for each occurrence of its words, so the most frequent word sets the least memory.
    """
    order, memory = options.order, options.memory_bytes()
    largest, row_bytes = int(counts.max()), 12 * order + 80
    fixed = BASE_BYTES + WORD_BYTES * words_in_memory
    least = row_bytes * max(largest, CACHED_ROWS)
    if largest > MAX_ROWS:
        raise LoglinError(f"a word occurs {largest:,} times, and the limit is {MAX_ROWS:,}")
    require_budget(fixed + least, memory, f" at order {order}")
    threads = min(options.threads, (memory - fixed) // least)
    wanted = max(CACHED_ROWS, int(counts.sum()) // MAX_SHARDS, len(counts))
    rows = min(wanted, (memory - fixed) // (threads * row_bytes), MAX_ROWS)
    return word_ranges(counts, rows), threads


def require_budget(needed: int, memory: int, condition: str = "") -> None:
    if needed > memory:
        raise LoglinError(f"this text needs `memory` {needed // MEGABYTE + 1}M or more{condition}")


def word_ranges(counts: Longs, rows: int) -> Longs:
    """The bounds of ranges whose counts sum to `rows` at most, or that have one word."""
    before = np.r_[0, np.cumsum(counts)]
    bounds = [0]
    while (start := bounds[-1]) < len(counts):
        bounds.append(max(start + 1, int(np.searchsorted(before, before[start] + rows, "right")) - 1))
    return np.array(bounds)


class ReadingBudget:
    """Refuses, at the header of an ARPA file, a job for which the models so far are too large."""

    def __init__(self, job: str, memory: int) -> None:
        self._ngram_bytes, self._memory, self._needed = NGRAM_BYTES[job], memory, BASE_BYTES

    def admit(self, path: PathLike, counts: Sequence[int]) -> None:
        self._needed += WORD_BYTES * counts[0]
        self._needed += sum((self._ngram_bytes + ID_BYTES * order) * n for order, n in enumerate(counts, 1))
        require_memory(self._needed, f"the job, with the n-grams of {path},", "; see `memory`", self._memory)


def require_counting_disk(directory: Path, tokens: int, order: int, ids_written: bool) -> None:
    """Each token's id, and its window twice: as it was read, and sorted with two more columns."""
    columns = (2 * order + 2 if order > 1 else 0) + (not ids_written)
    require_disk(directory, ID_BYTES * columns * tokens, "counting", DISK_REMEDY)


def require_model_disk(
    directory: Path, output: Path, is_binary: bool, ngrams: Sequence[int], tokens: int
) -> None:
    """For the estimated n-grams in `directory`, and then for the output."""
    longer = list(enumerate(ngrams, 1))[1:]
    shards = sum(ID_BYTES * (order + 1) * count for order, count in longer)
    require_disk(directory, shards, "estimating", DISK_REMEDY)
    if is_stream(output):
        return
    if is_binary:
        size = sum(4 * rows * columns for rows, columns in table_shapes(ngrams))
    else:
        size = sum((ARPA_NUMBER_BYTES + ARPA_WORD_BYTES * order) * count for order, count in longer)
        size //= COMPRESSION if output.suffix in COMPRESSED_SUFFIXES else 1
    if output.resolve().parent.stat().st_dev == directory.stat().st_dev:
        size += shards - ID_BYTES * (len(ngrams) + 2) * tokens  # the sorted windows are gone by then
    require_disk(output.resolve().parent, size, "the model")
