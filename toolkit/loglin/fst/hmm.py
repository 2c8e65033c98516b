"""The HMMs of phones in context, and putting them into a graph."""

import threading
from array import array
from dataclasses import dataclass

import numpy as np

from loglin.errors import LoglinError
from loglin.kaldi.fst import ARC, Fst
from loglin.kaldi.topology import NO_PDF, HmmState
from loglin.kaldi.transitions import TransitionModel
from loglin.kaldi.tree import Tree
from loglin.kernels.fst_epsilons import Remover
from loglin.kernels.hmm_expansion import Expander
from loglin.runtime.arrays import Doubles
from loglin.runtime.options import Options, option

EXIT = 0
Context = tuple[int, ...]


@dataclass(frozen=True)
class HmmOptions(Options):
    transition_scale: float = option(
        1.0, "The scale of the transition probabilities, other than self-loops.", minimum=0, maximum=1e4
    )
    self_loop_scale: float | None = option(
        None,
        "The scale of the self-loop probabilities. [default: 0.1, or 1 for a chain model]",
        minimum=0,
        maximum=1e4,
    )


def transition_costs(model: TransitionModel, transition_scale: float, self_loop_scale: float) -> Doubles:
    """By transition-id. Whether to leave a state is weighted by one scale, and where to go by the other."""
    log_prob = model.log_prob.astype(np.float64)
    staying = np.bincount(model.state, np.exp(log_prob) * model.is_self_loop)[model.state]
    leaving = np.log(np.maximum(1 - staying, 1e-10))
    forward = self_loop_scale * leaving + transition_scale * (log_prob - leaving)
    return -np.where(model.is_self_loop, self_loop_scale * log_prob, forward)


class Hmms:
    """All the HMMs asked for so far, as one automaton without self-loops. Threads may share it.

    Its states are called places. HMMs that go on alike share a place, and all of them end at EXIT.
    """

    def __init__(
        self, tree: Tree, model: TransitionModel, transition_scale: float, self_loop_scale: float | None
    ) -> None:
        if self_loop_scale is None:
            self_loop_scale = 1.0 if model.is_chain else 0.1
        self.tree, self._topology, self._transition_scale = tree, model.topology, transition_scale
        self._costs = transition_costs(model, transition_scale, self_loop_scale).astype(np.float32)
        self_loop_of_state = np.zeros(len(model.tuples) + 1, np.int32)
        self_loop_of_state[model.state[model.is_self_loop]] = np.flatnonzero(model.is_self_loop)
        self._self_loops = self_loop_of_state[model.state]
        first_ids = np.searchsorted(model.state, np.arange(1, len(model.tuples) + 1)).tolist()
        self._first_id = dict(zip(map(tuple, model.tuples.tolist()), first_ids, strict=True))
        self._futures: dict[int, list[list[int]]] = {}
        self._by_context: dict[Context, int] = {}
        self._by_ids: dict[tuple[int, ...], int] = {}
        self._places: dict[tuple[int, ...], int] = {}
        self._arc_start, self._arcs = array("q", [0, 0]), bytearray()
        self._lock = threading.Lock()

    def entry(self, context: Context) -> int:
        """The place at which the HMM of this context's central phone begins."""
        if (place := self._by_context.get(context)) is None:
            first_ids = self._first_ids(context)
            if (place := self._by_ids.get(first_ids)) is None:
                with self._lock:
                    place = self._by_ids[first_ids] = self._add(context[self.tree.centre], first_ids)
            self._by_context[context] = place
        return place

    def expand(self, fst: Fst) -> Fst:
        """Replaces each input label of `add_context` by its HMM, or by nothing.

        As in Kaldi's graphs and alignments, a state's self-loops come after the transition that leaves it.
        """
        with self._lock:
            arc_start, arcs = np.array(self._arc_start), np.frombuffer(bytes(self._arcs), ARC)
        places = Fst(EXIT, np.zeros(len(arc_start) - 1, np.float32), arc_start, arcs)
        expanded = Fst.from_kernel(Expander().run(fst, places, self._self_loops, self._costs))
        return Fst.from_kernel(Remover().run(expanded))

    def _first_ids(self, context: Context) -> tuple[int, ...]:
        """The first transition-id of each HMM state; 0 for a state that emits nothing."""
        phone, first_ids = context[self.tree.centre], []
        if phone not in self._topology:
            raise LoglinError(f"the lexicon has phone {phone}, which the model lacks")
        for number, state in enumerate(self._topology[phone]):
            if state.forward_class == NO_PDF:
                first_ids.append(0)
                continue
            forward = self_loop = self.tree.pdf(context, state.forward_class)
            if state.self_loop_class != state.forward_class:
                self_loop = self.tree.pdf(context, state.self_loop_class)
            if (first_id := self._first_id.get((phone, number, forward, self_loop))) is None:
                raise LoglinError(f"the tree is not the model's: they disagree on the pdfs of phone {phone}")
            first_ids.append(first_id)
        return tuple(first_ids)

    def _add(self, phone: int, first_ids: tuple[int, ...]) -> int:
        states = self._topology[phone]
        if phone not in self._futures:
            self._futures[phone] = [_reachable(states, number) for number in range(len(states) - 1)]
        known = len(self._places)
        places = [
            self._places.setdefault(
                (phone, number, *map(first_ids.__getitem__, future)), len(self._places) + 1
            )
            for number, future in enumerate(self._futures[phone])
        ] + [EXIT]
        for number, (place, state, first_id) in enumerate(zip(places, states, first_ids, strict=True)):
            if place > known:
                arcs = [
                    (first_id + index, 0, self._costs[first_id + index], places[target])
                    if first_id
                    else (0, 0, -self._transition_scale * np.log(probability), places[target])
                    for index, (target, probability) in enumerate(state.transitions)
                    if target != number
                ]
                self._arcs += np.array(arcs, ARC).tobytes()
                self._arc_start.append(self._arc_start[-1] + len(arcs))
        return places[0]


def _reachable(states: list[HmmState], first: int) -> list[int]:
    found = [first]
    for number in found:
        found += {target for target, _ in states[number].transitions}.difference(found)
    return found
