"""The HMM of a phone in its context, as a piece of a graph."""

import numpy as np

from loglin.errors import LoglinError
from loglin.kaldi.topology import NO_PDF
from loglin.kaldi.transitions import TransitionModel
from loglin.kaldi.tree import Tree
from loglin.runtime.arrays import Doubles

ENTRY, EXIT = 0, 1
Context = tuple[int, ...]


def transition_costs(model: TransitionModel, transition_scale: float, self_loop_scale: float) -> Doubles:
    """By transition-id. Whether to leave a state is weighted by one scale, and where to go by the other."""
    log_prob = model.log_prob.astype(np.float64)
    staying = np.bincount(model.state, np.exp(log_prob) * model.is_self_loop)[model.state]
    leaving = np.log(np.maximum(1 - staying, 1e-10))
    forward = self_loop_scale * leaving + transition_scale * (log_prob - leaving)
    return -np.where(model.is_self_loop, self_loop_scale * log_prob, forward)


class Hmms:
    """Gives an HMM as rows of (source, target, transition-id, cost), from state ENTRY to state EXIT.

    As in all of Kaldi's graphs and alignments, a state's self-loops come after the transition that leaves it.
    So there is a state for each such transition.
    """

    def __init__(self, tree: Tree, model: TransitionModel, costs: Doubles) -> None:
        self.tree, self._topology, self._costs = tree, model.topology, costs.tolist()
        first_ids = np.searchsorted(model.state, np.arange(1, len(model.tuples) + 1)).tolist()
        self._first_id = dict(zip(map(tuple, model.tuples.tolist()), first_ids, strict=True))
        self._by_ids: dict[tuple[int, ...], Doubles] = {}
        self._by_context: dict[Context, Doubles] = {}

    def __getitem__(self, context: Context) -> Doubles:
        if (hmm := self._by_context.get(context)) is None:
            phone = context[self.tree.centre]
            first_ids = self._first_ids(context) if phone else ()
            if (hmm := self._by_ids.get(first_ids)) is None:
                hmm = self._by_ids[first_ids] = self._build(phone, first_ids)
            self._by_context[context] = hmm
        return hmm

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

    def _build(self, phone: int, first_ids: tuple[int, ...]) -> Doubles:
        if not phone:
            return np.array([[ENTRY, EXIT, 0, 0.0]])
        states = self._topology[phone]
        steps, self_loops = [], {}
        for origin, (state, first_id) in enumerate(zip(states, first_ids, strict=True)):
            for index, (target, _) in enumerate(state.transitions):
                label = first_id and first_id + index
                if target != origin:
                    steps.append((origin, target, label))
                elif label:
                    self_loops[origin] = label

        standing_for: list[list[int]] = [[ENTRY]] + [[] for _ in states[1:]]
        for node, (_, target, _) in enumerate(steps, EXIT + 1):
            standing_for[target].append(node)
        arcs = [(node, EXIT, 0) for node in standing_for[-1]]
        for node, (origin, _, label) in enumerate(steps, EXIT + 1):
            arcs += [(source, node, label) for source in standing_for[origin]]
            if origin in self_loops:
                arcs.append((node, node, self_loops[origin]))
        return np.array([(*arc, self._costs[arc[2]] if arc[2] else 0.0) for arc in arcs])
