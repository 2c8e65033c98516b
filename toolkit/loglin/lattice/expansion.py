"""Expanding lattices until each arc has one history under each language model, and scoring the arcs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loglin.arrays import Doubles, Floats, Ints
from loglin.kernels import lattice_expand, lattice_paths
from loglin.lattice.lattice import Lattice, LatticeError, trim_and_sort
from loglin.lattice.replacement import Replacement
from loglin.lm.protocol import END, Scorer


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
            newest = self.key_size - 1
            after[len(self.exact) : newest] = columns[len(self.exact) + 1 : self.key_size]
            after[newest] = after[-1] = words
        return after


def expand(lattices: Sequence[Lattice], replacement: Replacement, limits: Limits) -> list[Expansion]:
    """Expands the lattices together, for larger batches. Each result is what it would be alone."""
    scorers = replacement.scorers()
    exact = [limits.beam is None or model.order is not None for model in replacement.models]
    histories = Histories(scorers, exact, limits.merged_words)
    beam = -1 if limits.beam is None else limits.beam
    try:
        search = lattice_expand.Search(histories.start(), histories.key_size, beam, limits.max_arcs)
        for lattice in lattices:
            costs = lattice.costs(limits.acoustic_scale)
            search.add(lattice, costs, lattice_paths.backward_costs(lattice, costs))
        waves = [np.zeros((len(scorers), 0), np.float32)]
        while not search.finished:
            columns, nodes, words = search.select()
            if search.overflowing >= 0:
                raise ExpansionError(
                    search.overflowing,
                    f"exact rescoring needs more than {limits.max_arcs:,} arcs; "
                    "use --search pruned, or raise --max-arcs",
                )
            after, scores = histories.follow(columns, nodes, words)
            replacement.share_unknown_mass(scores, words)
            waves.append(scores)
            search.extend(after, _checked_change(replacement, scores, words, search))
    finally:
        for scorer in scorers:
            scorer.clear()
    all_scores = np.concatenate(waves, axis=1)
    return [_collect(lattice, *search.arcs(index), all_scores) for index, lattice in enumerate(lattices)]


def _checked_change(
    replacement: Replacement, scores: Floats, words: Ints, search: lattice_expand.Search
) -> Doubles:
    finite = np.isfinite(scores)
    if not finite.all():
        model, arc = np.argwhere(~finite)[0].tolist()
        raise ExpansionError(search.lattice_of(arc), replacement.impossible(model, int(words[arc])))
    return replacement.change(scores)


def _collect(
    lattice: Lattice, source: Ints, target: Ints, origin: Ints, place: Ints, scores: Floats
) -> Expansion:
    arc_start, kept, new_target = trim_and_sort(source, target)
    return Expansion(lattice.copy_arcs(origin[kept], arc_start, new_target), scores.take(place[kept], axis=1))
