"""The lattice of a long utterance, determinized piece by piece as the search goes.

The search cuts at a frame with few tokens. In a piece, each token at either end stands as a word of its own,
weighted by its forward or backward cost, so determinization keeps apart the paths that join different tokens,
and prunes by the cost of whole paths. Those arcs then lose the word and the weight, and join the pieces.
What results is as small as a finished lattice, and one last determinization makes it that. There an arc's
number stands for its transition-ids, which are most of the memory, so that they are copied only once.
"""

from array import array
from dataclasses import replace
from typing import Any

import numpy as np

from loglin.lattice.determinize import SPARE_WORK, determinize_quietly, warn_of_narrowing
from loglin.lattice.lattice import FINAL, Lattice
from loglin.runtime.arrays import Ints, ranges

LAST_WORD = 2**31 - 1  # token t stands as the word LAST_WORD - t
LEAST_BEAM = 0.1  # so that rounding cannot cut a path that may yet be the best
WORK_PER_ARC = 1000  # in the last determinization
LAST_SHORT_ID = 2**16 - 1
ARCS_AT_ONCE = 4096
Arrays = tuple[Any, ...]  # those that a Lattice is made of
Entries = list[tuple[int, float]]
Path = tuple[int, Ints]  # the token of the cut before, and the arcs from there


class LatticePieces:
    def __init__(self, beam: float, acoustic_scale: float) -> None:
        self._beam, self._narrowest_beam, self._scale = beam, beam, acoustic_scale
        self._paths: list[dict[int, Path]] = []
        # As for `Lattice.from_arcs`, but with each arc's count of ids.
        self._columns: list[list[Any]] = [[] for _ in range(6)]
        self._ids = array("H")  # it grows in place, and widens if it must
        self._first_token, self._states = 0, 1  # the tokens of a cut are states in a row; so is the start

    def add(self, arrays: Arrays, entries: Entries, paths: dict[int, Path]) -> None:
        """Takes what `Search.cut` gives."""
        needed = {origin for origin, _ in paths.values()}
        for earlier in reversed(self._paths):
            if len(earlier) == len(needed):
                break
            for token in earlier.keys() - needed:
                del earlier[token]
            needed = {origin for origin, _ in earlier.values()}
        self._paths.append(paths)
        self._add_lattice(arrays, entries or [(0, 0.0)], is_last=False)

    def path_to(self, token: int) -> list[Ints]:
        """The arcs in each piece, up to this token of the last cut."""
        parts = []
        for paths in reversed(self._paths):
            token, arcs = paths[token]
            parts.append(arcs)
        return parts[::-1]

    def finish(self, arrays: Arrays, entries: Entries, name: str) -> Lattice:
        """Takes what `Search.take_lattice` gives."""
        self._add_lattice(arrays, entries, is_last=True)
        source, target, word, graph, acoustic, counts = (
            np.concatenate(self._columns.pop(0)) for _ in range(6)
        )
        numbers, number_start = np.flatnonzero(counts), np.r_[0, np.cumsum(counts > 0)]
        result = Lattice.from_arcs(source, target, word, graph, acoustic, number_start, numbers + 1)
        del source, target, word, graph, acoustic, numbers, number_start
        result = self._determinized(result, self._beam, SPARE_WORK + WORK_PER_ARC * result.num_arcs)
        if self._narrowest_beam < self._beam:
            warn_of_narrowing(name, self._narrowest_beam)
        return self._with_ids(result, counts)

    def _with_ids(self, lattice: Lattice, counts: Ints) -> Lattice:
        """Puts each numbered arc's ids in the place of its number."""
        numbers, stored = lattice.transition_ids - 1, np.frombuffer(self._ids, self._ids.typecode)
        firsts, lengths = (np.cumsum(counts) - counts)[numbers], counts[numbers]
        starts = np.r_[0, np.cumsum(lengths)]
        ids = np.empty(starts[-1], np.int32)
        for at in range(0, len(numbers), ARCS_AT_ONCE):
            some = ranges(firsts[at : at + ARCS_AT_ONCE], lengths[at : at + ARCS_AT_ONCE])
            ids[starts[at] : starts[at] + len(some)] = stored[some]
        return replace(lattice, id_start=starts[lattice.id_start], transition_ids=ids)

    def _determinized(self, lattice: Lattice, beam: float, spare_work: int = SPARE_WORK) -> Lattice:
        result, narrowest = determinize_quietly(lattice, beam, self._scale, spare_work=spare_work)
        self._narrowest_beam = min(self._narrowest_beam, narrowest)
        return result

    def _add_lattice(self, arrays: Arrays, entries: Entries, is_last: bool) -> None:
        arc_start, word, target, graph, acoustic, id_start, ids = arrays
        tokens, forward = map(np.array, zip(*entries, strict=True))
        count, end = len(tokens), len(arc_start) - 1
        exits = target == end
        backward = np.zeros(np.count_nonzero(exits), np.float32)
        if not is_last:
            backward[word[exits]] = graph[exits]
        word[exits] = LAST_WORD - word[exits]
        # A new start leads to the entries, and the old end to a new one.
        piece = Lattice(
            np.r_[0, arc_start + count, len(word) + count + 1],
            np.r_[LAST_WORD - tokens, word, 0],
            np.r_[1 : count + 1, target + 1, end + 2],
            np.r_[forward, graph, 0],
            np.r_[np.zeros(count, np.float32), acoustic, 0],
            np.r_[np.zeros(count, np.int32), id_start, len(ids)],
            ids,
        )
        piece = self._determinized(piece, max(self._beam, LEAST_BEAM))

        source, word, graph = piece.source, piece.word.copy(), piece.graph.copy()
        entering, leaving = source == 0, np.isin(piece.target, source[piece.is_final])
        entry_tokens, exit_tokens = LAST_WORD - word[entering], LAST_WORD - word[leaving]
        order = np.argsort(tokens)
        graph[entering] -= forward[order[np.searchsorted(tokens, entry_tokens, sorter=order)]]
        graph[leaving] -= backward[exit_tokens]
        word[entering | leaving] = 0
        source, target = source + self._states, piece.target + self._states
        source[entering] = self._first_token + entry_tokens
        self._first_token = self._states + piece.num_states
        self._states = self._first_token + len(backward)
        # A final weight of the piece is zero and has no ids, so it need not be reached.
        target[leaving] = FINAL if is_last else self._first_token + exit_tokens
        target[piece.is_final] = FINAL
        columns = source, target, word, graph, piece.acoustic, np.diff(piece.id_start)
        if self._ids.typecode == "H" and piece.transition_ids.max(initial=0) > LAST_SHORT_ID:
            self._ids = array("i", self._ids)
        self._ids.frombytes(piece.transition_ids.astype(self._ids.typecode).tobytes())
        for column, values in zip(self._columns, columns, strict=True):
            column.append(values)
