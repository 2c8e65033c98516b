"""Queries of a mapped probing binary, in batches."""

import mmap
import struct
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from loglin.errors import InputError
from loglin.files import PathLike
from loglin.kernels.probing_query import MAX_ORDER, ProbingStates, ProbingTables
from loglin.lm.ngram.probing import (
    HEADER,
    PROBING,
    SANITY,
    UNKNOWN_STRING,
    counts_format,
    table_shapes,
    table_starts,
)
from loglin.lm.protocol import END
from loglin.text import encode

MAX_MULTIPLIER = 1e6


class ProbingQueries:
    def __init__(self, tables: ProbingTables, order: int) -> None:
        self._tables, self.order = tables, order

    @classmethod
    def open(cls, path: PathLike, source: PathLike) -> Self | None:
        """None unless this is a whole probing file of the version that we know. Errors name `source`."""
        with open(path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            *sanity, order, multiplier, kind, has_words, version = HEADER.unpack_from(data)
            *counts, vocabulary_version, _ = struct.unpack_from(counts_format(order), data, HEADER.size)
        except struct.error:
            return None
        sanity[0] = sanity[0].rstrip(b"\0")
        if (tuple(sanity), kind, version, vocabulary_version) != (SANITY, PROBING, 0, 0):
            return None
        if not (2 <= order <= MAX_ORDER and 1 <= multiplier <= MAX_MULTIPLIER):
            return None
        shapes = table_shapes(counts, multiplier)
        *starts, end = table_starts(counts, multiplier)
        if end > len(data) or (has_words and data[end : end + len(UNKNOWN_STRING)] != UNKNOWN_STRING):
            return None
        vocabulary, unigrams, *grams = (
            np.ndarray(shape, np.int32, data, start) for shape, start in zip(shapes, starts, strict=True)
        )
        return cls(ProbingTables(vocabulary, unigrams, grams, partial(InputError, source)), order)

    def __contains__(self, word: str) -> bool:
        return self._tables.index(encode(word)) != 0

    def states(self, words: Sequence[str], unknown: str) -> ProbingStates:
        ids = self._tables.indices(list(words))
        ids[ids == 0] = self._tables.index(encode(unknown))
        return ProbingStates(self._tables, ids)

    def score_line(self, line: str, unknown: str, bos: bool, eos: bool) -> float:
        return self._tables.score_line(encode(line), encode(unknown), bos, eos)

    def ngram_lengths(self, words: Sequence[str], unknown: str, bos: bool) -> list[int]:
        tokens = np.array([*range(len(words)), END], np.int32)
        lengths = np.empty_like(tokens)
        self.states(words, unknown).score_text(tokens, bos, lengths)
        return list(map(int, lengths))
