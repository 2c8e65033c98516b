"""Queries of a mapped probing binary, in batches."""

from collections.abc import Sequence

import numpy as np

from loglin.io.text import encode
from loglin.kernels.probing_query import ProbingStates, ProbingTables
from loglin.lm.protocol import END


class ProbingQueries:
    def __init__(self, tables: ProbingTables) -> None:
        self._tables = tables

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
