"""The word lattice."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loglin.errors import LoglinError, naming_input
from loglin.kernels import lattice_shape
from loglin.runtime.arrays import Doubles, Floats, Ints

FRAME_SHIFT = 0.01  # seconds; a lattice counts frames, and does not say how long they are
DRAWN_BEAM = 4.0
FINAL = -1
"""The target that marks a final weight in a list of arcs."""


class LatticeError(LoglinError):
    """A fault in one lattice. Whoever knows its archive and its key adds them."""


def naming_utterance(source: object, key: str) -> AbstractContextManager[None]:
    """Names the archive and the key in any LatticeError."""
    return naming_input(source, f"utterance {key}", LatticeError)


class Arc(NamedTuple):
    source: int
    target: int
    word: int
    graph: float
    acoustic: float
    transition_ids: Ints


@dataclass(frozen=True, eq=False, repr=False)
class Lattice:
    """An immutable compact lattice: trimmed, in topological order, starting at state 0.

    The arcs of state s are `arc_start[s]:arc_start[s + 1]`, and the transition-ids of arc a are
    `transition_ids[id_start[a]:id_start[a + 1]]`. A final weight is an arc with word 0 to the virtual end
    state, `num_states`. Costs are negated natural logarithms; acoustic ones are unscaled. A lattice with no
    complete path has no states. `from_arcs` makes a lattice of arcs in any order.

    Parameters
    ----------
    arc_start : array of int32
        Where each state's arcs start, followed by their end.
    word, target : array of int32
        Each arc's word id, which is 0 for none, and the state that it enters.
    graph, acoustic : array of float32
        Each arc's two costs.
    id_start : array of int32
        Where each arc's transition-ids start, followed by their end.
    transition_ids : array of int32
        One for each frame of each arc.

    Examples
    --------
    >>> import loglin
    >>> lattice = loglin.Lattice.from_arcs([0, 0, 1], [1, 1, -1], [7, 8, 0], [2.0, 1.0, 0.0], [0.0, 0.0, 0.0])
    >>> loglin.best_path(lattice, acoustic_scale=0.1).words.tolist()
    [8]
    """

    arc_start: Ints
    word: Ints
    target: Ints
    graph: Floats
    acoustic: Floats
    id_start: Ints
    transition_ids: Ints

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            dtype = np.float32 if name in ("graph", "acoustic") else np.int32
            array = np.ascontiguousarray(values, dtype).ravel()
            array.setflags(write=False)
            object.__setattr__(self, name, array)
        arcs = self.num_arcs
        if not (
            len(self.target) == len(self.graph) == len(self.acoustic) == len(self.id_start) - 1 == arcs
            and _spans(self.arc_start, arcs)
            and _spans(self.id_start, len(self.transition_ids))
        ):
            raise LatticeError("the arrays of the lattice do not agree in length")
        if fault := lattice_shape.find_fault(self):
            raise LatticeError(fault)

    @classmethod
    def empty(cls) -> Lattice:
        none, costs, start = np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(1, np.int32)
        return cls(start, none, none, costs, costs, start, none)

    @classmethod
    def from_arcs(
        cls,
        source: ArrayLike,
        target: ArrayLike,
        word: ArrayLike,
        graph: ArrayLike,
        acoustic: ArrayLike,
        id_start: ArrayLike | None = None,
        transition_ids: ArrayLike = (),
        *,
        start: int = 0,
    ) -> Lattice:
        """Trim and sort any list of arcs, in which final weights have the target FINAL. Refuses a cycle."""
        words, ids = _ints(word), _ints(transition_ids)
        starts = np.zeros(len(words) + 1, np.int32) if id_start is None else _ints(id_start)
        graph, acoustic = np.asarray(graph), np.asarray(acoustic)
        if not (
            len(_ints(source)) == len(graph) == len(acoustic) == len(starts) - 1 == len(words)
            and _spans(starts, len(ids))
            and (starts[:-1] <= starts[1:]).all()
        ):
            raise LatticeError("the arrays of the lattice do not agree in length")
        arc_start, kept, targets = trim_and_sort(source, target, start)
        return cls(
            arc_start, words[kept], targets, graph[kept], acoustic[kept], *_gather_ids(starts, ids, kept)
        )

    def copy_arcs(self, arcs: Ints, arc_start: Ints, target: Ints, graph: ArrayLike | None = None) -> Lattice:
        """Copies of `arcs` in a layout from `trim_and_sort`, with new graph costs if they are given."""
        costs = self.graph[arcs] if graph is None else np.asarray(graph)
        return Lattice(arc_start, self.word[arcs], target, costs, self.acoustic[arcs], *self.ids_of(arcs))

    def rewire(self, arcs: Ints, source: Ints, target: Ints) -> Lattice:
        """The lattice in which copies of `arcs` join other states. Final weights stay final weights."""
        arc_start, kept, targets = trim_and_sort(source, np.where(self.is_final[arcs], FINAL, target))
        return self.copy_arcs(arcs[kept], arc_start, targets)

    def without_ids(self) -> Lattice:
        """Transition-ids are most of a lattice's memory."""
        return replace(self, id_start=np.zeros_like(self.id_start), transition_ids=np.zeros(0, np.int32))

    def ids_of(self, arcs: ArrayLike) -> tuple[Ints, Ints]:
        """The `id_start` and the `transition_ids` of the given arcs."""
        chosen = _ints(arcs)
        if len(chosen) and not 0 <= chosen.min() <= chosen.max() < self.num_arcs:
            raise IndexError("no such arc")
        return _gather_ids(self.id_start, self.transition_ids, chosen)

    @property
    def num_states(self) -> int:
        return len(self.arc_start) - 1

    @property
    def num_arcs(self) -> int:
        """Final weights count as arcs."""
        return len(self.word)

    @property
    def source(self) -> Ints:
        """The state that each arc leaves."""
        return np.repeat(np.arange(self.num_states, dtype=np.int32), self.arc_start[1:] - self.arc_start[:-1])

    @property
    def is_final(self) -> NDArray[np.bool_]:
        """Whether each arc is a final weight."""
        return np.equal(self.target, self.num_states)

    def arcs(self, state: int | None = None) -> Iterator[Arc]:
        """Walk the arcs of one state, or all of them in topological order."""
        states = range(self.num_states)
        for source in states if state is None else [states[state]]:
            for arc in range(self.arc_start[source], self.arc_start[source + 1]):
                ids = self.transition_ids[self.id_start[arc] : self.id_start[arc + 1]]
                costs = float(self.graph[arc]), float(self.acoustic[arc])
                yield Arc(source, int(self.target[arc]), int(self.word[arc]), *costs, ids)

    def costs(self, acoustic_scale: float, penalty: float = 0.0) -> Doubles:
        """Each arc's graph cost, plus its scaled acoustic cost, plus `penalty` if it has a word."""
        costs = np.multiply(self.acoustic, acoustic_scale, dtype=np.float64)
        costs += self.graph
        if penalty:
            costs += penalty * (self.word != 0)
        return costs

    def __repr__(self) -> str:
        return f"<Lattice: {self.num_states} states, {self.num_arcs} arcs>"

    def _repr_svg_(self) -> str | None:
        """A notebook draws the likely paths, with word ids. `LatticeReader.drawing` spells them."""
        from loglin.lattice.draw import Drawing, to_dot
        from loglin.lattice.scale import shown_scale

        ids, weights = range(self.word.max(initial=0) + 1), (shown_scale([self]), 0.0)
        return Drawing(to_dot("", self, ids, weights, DRAWN_BEAM))._repr_svg_() if self.num_states else None


def trim_and_sort(source: ArrayLike, target: ArrayLike, start: int = 0) -> tuple[Ints, Ints, Ints]:
    """Lay out the arcs that lie on complete paths: (arc_start, which arcs are kept, their new targets)."""
    sources, targets = _ints(source), _ints(target)
    if len(sources) != len(targets):
        raise LatticeError("the arrays of the lattice do not agree in length")
    if start < 0 or sources.min(initial=0) < 0 or targets.min(initial=0) < FINAL:
        raise LatticeError("a state number is negative")
    states = max(start, int(sources.max(initial=0)), int(targets.max(initial=0))) + 1
    # Memory must follow the number of arcs, however the states are numbered.
    if states > 2 * len(sources) + 1:
        used = np.unique(np.concatenate([sources, targets[targets != FINAL], [start]]))
        sources = _ints(np.searchsorted(used, sources))
        targets = _ints(np.where(targets == FINAL, FINAL, np.searchsorted(used, targets)))
        start, states = int(np.searchsorted(used, start)), len(used)
    layout = lattice_shape.trim_and_sort(states, start, sources, targets)
    if layout is None:
        raise LatticeError("the lattice has a cycle")
    return layout


def _ints(values: ArrayLike) -> Ints:
    return np.ascontiguousarray(values, np.int32)


def _spans(offsets: Ints, length: int) -> bool:
    return bool(len(offsets) and offsets[0] == 0 and offsets[-1] == length)


def _gather_ids(id_start: Ints, transition_ids: Ints, arcs: Ints) -> tuple[Ints, Ints]:
    gathered = lattice_shape.gather_ids(id_start, transition_ids, arcs)
    if gathered is None:
        raise LatticeError("the lattice would have more than 2^31 transition-ids")
    return gathered
