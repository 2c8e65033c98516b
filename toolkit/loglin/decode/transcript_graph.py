"""The graph of all the ways to say one transcript, like those of Kaldi's `compile-train-graphs`."""

from collections.abc import Sequence

import numpy as np

from loglin.decode.hmm import ENTRY, EXIT, Context, Hmms
from loglin.kaldi.fst import ARC, Fst
from loglin.runtime.arrays import Doubles

Place = tuple[int, int, Context]  # the lexicon's state, the words said, and the last phones
FLUSHING = -1  # the lexicon's state after its end, while the last phones get their right context
LexiconArc = tuple[int, int, float, int]  # phone, word, cost, target


class GraphCompiler:
    def __init__(self, lexicon: Fst, hmms: Hmms) -> None:
        self._lexicon, self._hmms = lexicon, hmms
        self._by_state: dict[int, dict[int, list[LexiconArc]]] = {}

    def compile(self, words: Sequence[int]) -> Fst | None:
        """None if the lexicon cannot say these words."""
        width, centre = self._hmms.tree.width, self._hmms.tree.centre
        places: list[Place] = [(self._lexicon.start, 0, (0,) * (width - 1))]
        numbers = {places[0]: 0}
        joins: list[tuple[int, int, float]] = []
        hmms: list[Doubles] = []
        ends: list[int] = []
        nothing = (0,) * width

        def join(source: int, context: Context, cost: float, place: Place) -> None:
            if (target := numbers.setdefault(place, len(places))) == len(places):
                places.append(place)
            joins.append((source, target, cost))
            hmms.append(self._hmms[context])

        # A phone's HMM is laid down once its right context is known, so it lags behind the lexicon.
        for source, (state, said, history) in enumerate(places):
            if state == FLUSHING:
                if any(history[centre:]):
                    join(source, (*history, 0), 0, (FLUSHING, said, (*history, 0)[1:]))
                else:
                    ends.append(source)
                continue
            by_word = self._arcs_by_word(state)
            arcs = by_word.get(0, [])
            if said < len(words):
                arcs = arcs + by_word.get(words[said], [])
            elif (final := self._lexicon.finals[state]) < np.inf:
                join(source, nothing, final, (FLUSHING, said, history))
            for phone, word, cost, target in arcs:
                context = (*history, phone) if phone else nothing
                join(source, context, cost, (target, said + (word != 0), context[1:] if phone else history))
        return _assemble(np.array(joins), hmms, len(places), ends) if ends else None

    def _arcs_by_word(self, state: int) -> dict[int, list[LexiconArc]]:
        if (by_word := self._by_state.get(state)) is None:
            first, last = self._lexicon.arc_start[state : state + 2].tolist()
            by_word = {}
            for arc in self._lexicon.arcs[first:last].tolist():
                by_word.setdefault(arc[1], []).append(arc)
            self._by_state[state] = by_word  # only now, since other threads may be reading
        return by_word


def _assemble(joins: Doubles, hmms: list[Doubles], places: int, ends: list[int]) -> Fst:
    """Put each HMM between the two places of its join, whose cost goes on the arcs that enter it."""
    sizes = np.array([len(hmm) for hmm in hmms])
    owner = np.repeat(np.arange(len(hmms)), sizes)
    rows = np.concatenate(hmms)
    local = rows[:, :2].astype(np.int64)
    inner_states = np.maximum.reduceat(local[:, 1], np.cumsum(sizes) - sizes) - EXIT
    first_inner = places + np.cumsum(inner_states) - inner_states
    source, target = np.select(
        [local == ENTRY, local == EXIT],
        [joins[owner, :1].astype(np.int64), joins[owner, 1:2].astype(np.int64)],
        first_inner[owner, None] + local - (EXIT + 1),
    ).T

    arcs = np.zeros(len(rows), ARC)
    arcs["ilabel"], arcs["target"] = rows[:, 2], target
    arcs["weight"] = rows[:, 3] + np.where(local[:, 0] == ENTRY, joins[owner, 2], 0)
    finals = np.full(places + inner_states.sum(), np.inf, np.float32)
    finals[ends] = 0
    arc_start = np.cumsum(np.bincount(source + 1, minlength=len(finals) + 1))
    return Fst(0, finals, arc_start, arcs.take(np.argsort(source, kind="stable")))
