"""Mapping a KenLM binary of any kind. Nothing reads it until it is known not to lead outside the file."""

import mmap
import struct
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode
from loglin.kernels.probing_query import MAX_ORDER, ProbingTables
from loglin.kernels.trie_check import highest_word, last_child
from loglin.lm.ngram.probing import HEADER, MAGIC, PROBING, SANITY, UNKNOWN_MARK, UNKNOWN_STRING, table_shapes

TRIE, QUANTISED_TRIE, ARRAY_TRIE, QUANTISED_ARRAY_TRIE = range(2, 6)  # 1 is probing with rest costs
PROBING_VERSION, TRIE_VERSION, QUANTISATION_VERSION, ARRAY_VERSION = 0, 1, 2, 0
MAX_MULTIPLIER = 1e6
MAX_QUANTISED_BITS = 25
PLAIN_BITS = 31, 32  # of a score, whose sign is left out, and of a backoff weight
DAMAGED = "is damaged or cut short, or was built on a machine of another byte order"


def is_binary(path: PathLike) -> bool:
    """Whether this is a KenLM binary of any kind or version."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)).startswith(MAGIC[: MAGIC.index(b"format")])


class Binary:
    """The file stays mapped, so it may be deleted. Errors name `source`."""

    tables: ProbingTables | None = None  # a trie has none

    def __init__(self, path: PathLike, source: PathLike) -> None:
        self._error = partial(InputError, source)
        with open(path, "rb") as file:
            self._data, self._offset = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), 0
        if self._data[: len(MAGIC)] != MAGIC:
            raise self._error("is cut short, or not of version 5; build it again from its ARPA file")
        magic, *sanity, order, multiplier, kind, self._has_words, version = self._unpack(HEADER.format)
        self._require((magic.rstrip(b"\0"), *sanity) == SANITY)
        self._require(order >= 2 and kind <= QUANTISED_ARRAY_TRIE)
        self._require(version == (PROBING_VERSION if kind < TRIE else TRIE_VERSION))
        if order > MAX_ORDER:
            raise self._error(f"has order {order}, and at most {MAX_ORDER} can be read")
        self.order: int = order
        self.counts = counts = self._unpack(f"={order}Q 4x")
        self._require(1 < counts[0] < 2**31 - 2 and max(counts) <= 8 * len(self._data))
        self._word_count, self._marked = counts[0], 0
        if kind < TRIE:
            self.tables = self._probing(counts, multiplier, kind)
        else:
            self._check_trie(counts, kind)
        first_word = self._data[self._offset : self._offset + len(UNKNOWN_STRING)]
        self._require(first_word == UNKNOWN_STRING or not self._has_words)

    def words(self) -> list[str]:
        """By id."""
        words = decode(self._data[self._offset :]).split("\0")[:-1] if self._has_words else []
        if len(words) < self._word_count:
            raise self._error("its list of words is cut short, or was left out by build_binary -v")
        return words

    def marked_unknown(self) -> str | None:
        """The token for unknown words, if `write_probing` noted one."""
        return self.words()[self._marked] if 0 < self._marked < self._word_count else None

    def _require(self, is_sound: bool) -> None:
        if not is_sound:
            raise self._error(DAMAGED)

    def _take(self, kind: DTypeLike, *shape: int) -> NDArray[Any]:
        start = self._offset
        self._offset += np.dtype(kind).itemsize * prod(shape)
        self._require(self._offset <= len(self._data))
        return np.ndarray(shape, kind, self._data, start)

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(np.uint8, struct.calcsize(layout)).data)

    def _probing(self, counts: Sequence[int], multiplier: float, kind: int) -> ProbingTables:
        version, words = self._unpack("=II")
        self._require(version == PROBING_VERSION and 1 <= multiplier <= MAX_MULTIPLIER)
        self._word_count = min(words, counts[0] + 1)  # the count leaves out an <unk> that KenLM added
        shapes = table_shapes(counts, multiplier, 2 if kind == PROBING else 3)
        vocabulary, unigrams, *grams = (self._take(np.int32, *shape) for shape in shapes)
        if unigrams[-1, 0] == UNKNOWN_MARK:
            self._marked = int(unigrams[-1, 1])
        self.rows = [unigrams, *grams]  # of int32, by order
        return ProbingTables(vocabulary, unigrams, grams, self._error)

    def _check_trie(self, counts: Sequence[int], kind: int) -> None:
        """An n-gram's children have one more word before it, and lie side by side in the next order."""
        (hashed,) = self._unpack("=Q")
        self._require(hashed == counts[0] - 1 and _ascends(self._take(np.uint64, counts[0])[:hashed]))
        score_bits, backoff_bits = PLAIN_BITS
        if kind in (QUANTISED_TRIE, QUANTISED_ARRAY_TRIE):
            version, score_bits, backoff_bits = self._unpack("=3B 5x")
            self._require(version == QUANTISATION_VERSION)
            self._require(all(0 < bits <= MAX_QUANTISED_BITS for bits in (score_bits, backoff_bits)))
            self._take(np.float32, (self.order - 1 << score_bits) + (self.order - 2 << backoff_bits))
        firsts = self._take(np.uint64, counts[0] + 2, 2)[:-1, 1]
        self._require(_ascends(firsts) and firsts[-1] == counts[1])
        word_bits = counts[0].bit_length()
        array_header = self._data[self._offset : self._offset + 2]  # KenLM reads only the first order's
        for size, children in pairwise(counts[1:]):
            child_bits, steps = children.bit_length(), np.zeros(1, np.uint64)
            if kind >= ARRAY_TRIE:
                child_bits, steps = self._steps(array_header, size, children)
            width = word_bits + score_bits + backoff_bits + child_bits
            entries = self._entries(size, width, counts[0])
            self._require(last_child(entries, size, width, child_bits, steps) == children)
        self._entries(counts[-1], word_bits + score_bits, counts[0])

    def _entries(self, size: int, width: int, words: int) -> NDArray[np.uint8]:
        entries = self._take(np.uint8, ((size + 1) * width + 7) // 8 + 8)
        self._require(highest_word(entries, size, width, words.bit_length()) < words)
        return entries

    def _steps(self, header: bytes, size: int, children: int) -> tuple[int, NDArray[np.uint64]]:
        """The bits of a child's place that stay in its parent's entry, and the array for the others."""
        self._require(len(header) == 2 and header[0] == ARRAY_VERSION)
        start, bits = self._offset, children.bit_length()
        # The header only limits how many bits move: KenLM takes the fewest that make the file smallest.
        choices = range(bits, max(bits - header[1], 0) - 1, -1)
        kept = min(choices, key=lambda kept: 64 * (children >> kept) + (size + 1) * kept)
        self._offset = start + -start % 8 + 8
        steps = self._take(np.uint64, (children >> kept) + 1)
        self._require(steps[0] == 0 and _ascends(steps))
        self._offset = start + 8 + steps.nbytes + 7
        return kept, steps


def _ascends(values: NDArray[np.uint64]) -> bool:
    return bool((values[1:] >= values[:-1]).all())
