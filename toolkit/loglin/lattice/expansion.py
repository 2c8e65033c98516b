"""Expanding lattices until each arc has one history under each language model, and scoring the arcs."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglin.kernels import lattice_expand, lattice_paths
from loglin.lattice.lattice import Lattice, LatticeError, trim_and_sort
from loglin.lattice.replacement import Replacement
from loglin.lm.bounded_scorer import BoundedScorer
from loglin.lm.protocol import END, Scorer
from loglin.runtime.arrays import Doubles, Floats, Ints

SHARED_ARCS = 150_000  # Lattices that advance together fill one cache of states, which this bounds.
CACHED_ARCS = 40_000  # A lattice that goes alone empties a network's cache after this many.


class GroupTooLargeError(Exception):
    """The lattices grow too large to advance together. Each must go alone."""


class ExpansionError(LatticeError):
    """A fault in the lattice at `index` of those that advanced together."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


@dataclass(frozen=True)
class Limits:
    """How far to expand. With no beam the expansion is exact, and passing `max_arcs` is an error."""

    acoustic_scale: float
    beam: float | None
    merged_words: int
    max_arcs: int


@dataclass(frozen=True, eq=False)
class Expansion:
    """An expanded lattice that still has its old costs, and `scores[model, arc]` in natural logarithms."""

    lattice: Lattice
    scores: Floats


class Histories:
    """Keeps each hypothesis as a column of numbers, of which the first `key_size` decide what merges.

    A model with finitely many states is always followed exactly, as is any model in an exact search: its
    handle is part of the key. Any other model is merged on the last words. Its handle lies outside the key,
    so it is that of the best whole history, and it is advanced only once the hypothesis has survived.

        exact handles | last words | other handles | the word that the other handles still lack, or 0
    """

    def __init__(self, scorers: Sequence[Scorer], exact: Sequence[bool], merged_words: int) -> None:
        self.scorers = scorers
        self.exact = [model for model, is_exact in enumerate(exact) if is_exact]
        self.lazy = [model for model, is_exact in enumerate(exact) if not is_exact]
        self.key_size = len(self.exact) + (merged_words if self.lazy else 0)
        self.row = {model: row for row, model in enumerate(self.exact)}
        self.row |= {model: row for row, model in enumerate(self.lazy, self.key_size)}

    def start(self) -> Ints:
        column = np.zeros(self.key_size + len(self.lazy) + bool(self.lazy), np.int32)
        for model, scorer in enumerate(self.scorers):
            column[self.row[model]] = scorer.start()
        return column

    def follow(self, histories: Ints, nodes: Ints, words: Ints) -> tuple[Ints, Floats]:
        """The history after each arc, and each model's score of it. An epsilon changes nothing."""
        self._catch_up(histories)
        after = histories.take(nodes, axis=1)
        scores = np.zeros((len(self.scorers), len(words)), np.float32)
        for arcs, ends in ((np.flatnonzero(words > 0), False), (np.flatnonzero(words == END), True)):
            if not len(arcs):
                continue
            chosen = slice(None) if len(arcs) == len(words) else arcs
            columns, said = np.ascontiguousarray(after[:, chosen]), words[chosen]
            for model, scorer in enumerate(self.scorers):
                scores[model, chosen] = scorer.score(columns[self.row[model]], said)
            if ends:
                after[:, chosen] = 0
            else:
                after[:, chosen] = self._advanced(columns, said)
        return after, scores

    def _catch_up(self, histories: Ints) -> None:
        if self.lazy and len(due := np.flatnonzero(histories[-1])):
            for model in self.lazy:
                handles = histories[self.row[model]]
                handles[due] = self.scorers[model].advance(handles[due], histories[-1, due])
            histories[-1] = 0

    def _advanced(self, columns: Ints, words: Ints) -> Ints:
        after = columns.copy()
        for model in self.exact:
            after[self.row[model]] = self.scorers[model].advance(columns[self.row[model]], words)
        if self.lazy:
            after[-1] = words
        if len(last_words := after[len(self.exact) : self.key_size]):
            last_words[:-1] = last_words[1:]
            last_words[-1] = words
        return after


class _Arcs(NamedTuple):
    """The arcs that a search followed in one lattice, dead ends included."""

    source: Ints
    target: Ints
    origin: Ints
    scores: Floats


def expand(lattices: Sequence[Lattice], replacement: Replacement, limits: Limits) -> list[Expansion]:
    """Expands the lattices together, for larger batches."""
    costs = [lattice.costs(limits.acoustic_scale) for lattice in lattices]
    scorers = replacement.scorers(pruned=limits.beam is not None)
    if limits.beam is not None and len(lattices) == 1:
        scorers = [
            scorer if model.order else BoundedScorer(scorer, CACHED_ARCS)
            for model, scorer in zip(replacement.models, scorers, strict=True)
        ]
    guesses = costs if limits.beam is None else _guess_costs(lattices, costs, replacement, scorers)
    exact = [limits.beam is None or model.order is not None for model in replacement.models]
    histories = Histories(scorers, exact, limits.merged_words)
    found = _search(lattices, costs, guesses, replacement, histories, limits.beam, limits.max_arcs)
    expansions = []
    for lattice, arcs in zip(lattices, found, strict=True):
        arc_start, kept, target = trim_and_sort(arcs.source, arcs.target)
        expanded = lattice.copy_arcs(arcs.origin[kept], arc_start, target)
        expansions.append(Expansion(expanded, arcs.scores.take(kept, axis=1)))
    return expansions


def _guess_costs(
    lattices: Sequence[Lattice], costs: list[Doubles], replacement: Replacement, scorers: Sequence[Scorer]
) -> list[Doubles]:
    """Each arc's new cost after the best history of its state: a pass with no expansion and no pruning.

    The old costs would be a poor guide, and the poorer the more the new models have to offer.
    """
    histories = Histories(scorers, [False] * len(scorers), merged_words=0)
    found = _search(lattices, costs, costs, replacement, histories, math.inf, sys.maxsize)
    guesses = [cost.copy() for cost in costs]
    for guess, arcs in zip(guesses, found, strict=True):
        guess[arcs.origin] += replacement.change(arcs.scores)
    return guesses


def _search(
    lattices: Sequence[Lattice],
    costs: list[Doubles],
    guesses: list[Doubles],
    replacement: Replacement,
    histories: Histories,
    beam: float | None,
    max_arcs: int,
) -> Iterator[_Arcs]:
    try:
        search = lattice_expand.Search(
            histories.start(), histories.key_size, -1 if beam is None else beam, max_arcs
        )
        for lattice, cost, guess in zip(lattices, costs, guesses, strict=True):
            search.add(lattice, cost, guess, lattice_paths.backward_costs(lattice, guess))
        waves = [np.zeros((len(histories.scorers), 0), np.float32)]
        followed = 0
        while not search.finished:
            columns, nodes, words = search.select()
            if search.overflowing >= 0:
                raise ExpansionError(
                    search.overflowing,
                    f"exact rescoring needs more than {max_arcs:,} arcs; "
                    "use `search='pruned'`, or raise `max_arcs`",
                )
            followed += len(words)
            if followed > SHARED_ARCS and len(lattices) > 1:
                raise GroupTooLargeError
            after, scores = histories.follow(columns, nodes, words)
            replacement.share_unknown_mass(scores, words)
            waves.append(scores)
            search.extend(after, _checked_change(replacement, scores, words, search))
    finally:
        for scorer in histories.scorers:
            scorer.clear()
    scores = np.concatenate(waves, axis=1)
    for index in range(len(lattices)):
        source, target, origin, place = search.arcs(index)
        yield _Arcs(source, target, origin, scores.take(place, axis=1))


def _checked_change(
    replacement: Replacement, scores: Floats, words: Ints, search: lattice_expand.Search
) -> Doubles:
    finite = np.isfinite(scores)
    if not finite.all():
        model, arc = np.argwhere(~finite)[0].tolist()
        raise ExpansionError(search.lattice_of(arc), replacement.impossible(model, int(words[arc])))
    return replacement.change(scores)
