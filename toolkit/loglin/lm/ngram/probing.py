"""KenLM's binary format, version 5: its header, and writing the probing kind.

A probing file is a header; a hash table from words to ids; the unigrams by id; a hash table for each
higher order; and the words, each ended by NUL.
"""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from loglin.io.files import PathLike
from loglin.io.scratch import ShardedArray
from loglin.io.text import encode
from loglin.kernels.ngram_rows import sort_rows
from loglin.kernels.probing import gram_keys, insert, make_slots, word_keys
from loglin.lm.ngram.tables import Grams, Tables
from loglin.runtime.arrays import Ints
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

MAGIC = b"mmap lm http://kheafield.com/code format version 5\n"
# The magic; values that show the byte order; then order, multiplier, kind, whether words follow, version.
HEADER = struct.Struct("=56s 3f 3I Q B3x f I ?3x I")
SANITY = (MAGIC, 0, 1, -0.5, 1, 2**32 - 1, 0, 1)
PROBING = 0
MULTIPLIER = 1.5  # slots for each entry
UNKNOWN_STRING = b"<unk>\0"
# KenLM leaves room for one more unigram than there is. This NaN there says that an id follows: that of the
# token for unknown words.
UNKNOWN_MARK = 0x7FC04C4C
SPARE_UNIGRAM = struct.Struct("=II")
PART_BITS = 16  # a table is filled in parts that fit the cache, or in MAX_PARTS larger ones
MAX_PARTS = 1024

Entries = tuple[NDArray[np.uint64], list[Ints]]  # keys, and columns of values


def table_size(entries: int, multiplier: float = MULTIPLIER) -> int:
    return max(entries + 1, int(np.float32(multiplier) * np.float32(entries)))


def table_shapes(
    counts: Sequence[int], multiplier: float = MULTIPLIER, weights: int = 2
) -> list[tuple[int, int]]:
    """The rows and int32 columns of the vocabulary, the unigrams, and each higher order. A key takes two."""
    sizes = [table_size(count, multiplier) for count in counts]
    middle = [(size, 2 + weights) for size in sizes[1:-1]]
    return [(sizes[0], 3), (counts[0] + 1, weights), *middle, (sizes[-1], 3)]


def write_probing(
    tables: Tables, path: PathLike, threads: int = 1, directory: PathLike | None = None
) -> None:
    """Unigrams alone get an empty table of bigrams, since KenLM needs one."""
    counts, parts = tables.counts, list(tables.parts)
    if len(counts) == 1:
        counts, parts = [*counts, 0], [*parts, []]
    words = [encode(word) for word in tables.words[1:]]
    unigrams = parts[0][0]()
    with open(path, "w+b") as file:
        file.write(HEADER.pack(*SANITY, len(counts), MULTIPLIER, PROBING, True, 0))
        # Each order's count, then the vocabulary's version and size.
        file.write(struct.pack(f"={len(counts)}Q 4x II", *counts, 0, counts[0]))
        ids = np.arange(1, counts[0], dtype=np.int32)
        _write_table(file, counts[0], 3, [lambda: (word_keys(words), [ids])], 1, directory)
        scores = unigrams.scores + np.float32(0)  # as in KenLM, a zero here has no sign
        file.write(np.column_stack([scores, unigrams.backoffs]).data)
        mark = (UNKNOWN_MARK, tables.words.index(tables.unknown)) if tables.unknown else (0, 0)
        file.write(SPARE_UNIGRAM.pack(*mark))
        for order in progress(range(2, len(counts) + 1), desc="writing", unit="orders"):
            values = 1 if order == len(counts) else 2
            entries = [partial(_entries, part, values) for part in parts[order - 1]]
            _write_table(file, counts[order - 1], 2 + values, entries, threads, directory)
        file.write(UNKNOWN_STRING + b"\0".join(words) + b"\0")


def _entries(part: Callable[[], Grams], values: int) -> Entries:
    grams = part()
    columns = (grams.scores, grams.backoffs)[:values]
    return gram_keys(grams.words), [column.view(np.int32) for column in columns]


def _write_table(
    file: BinaryIO,
    count: int,
    width: int,
    sources: Sequence[Callable[[], Entries]],
    threads: int,
    directory: PathLike | None,
) -> None:
    """Sorts the entries into a shard for each part of the table, then fills one part at a time."""
    size = table_size(count)
    bits = max(PART_BITS, (size // MAX_PARTS).bit_length())
    starts = range(0, size, 1 << bits)
    shards = ShardedArray(directory, width)

    def distribute(number: int) -> None:
        slots, homes = make_slots(*sources[number](), size, bits)
        shards.scatter(number, *sort_rows(slots, homes, len(starts)))

    def fill(start: int) -> tuple[Ints, Ints]:
        part = np.zeros((min(1 << bits, size - start), width), np.int32)
        return part, insert(part, start, size, shards.read(start >> bits), False)

    list(ordered_map(distribute, range(len(sources)), threads))
    origin = file.tell()
    carried = np.empty((0, width), np.int32)
    for part, overflow in ordered_map(fill, starts, threads):
        carried = np.concatenate([insert(part, 0, size, carried, True), overflow])
        file.write(part.data)
    end = file.tell()
    # Probing wraps around, so what ran off the end goes to the first free slots.
    for start in starts:
        if not len(carried):
            break
        file.seek(origin + start * width * 4)
        part = np.fromfile(file, np.int32, min(1 << bits, size - start) * width).reshape(-1, width)
        carried = insert(part, 0, size, carried, True)
        file.seek(origin + start * width * 4)
        file.write(part.data)
    file.seek(end)
