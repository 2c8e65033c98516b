"""Paths through a lattice: the best, the n best, the posteriors of arcs, and pruning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loglin.errors import LoglinError
from loglin.kernels import lattice_paths
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.spelling import spell
from loglin.runtime.arrays import Doubles, Ints, Records
from loglin.runtime.options import Options, option

DEFAULT_ACOUSTIC_SCALE = 0.1
ARC_POSTERIOR = np.dtype([("start", "i4"), ("frames", "i4"), ("posterior", "f8"), ("word", "i4")])


@dataclass(frozen=True)
class CostOptions(Options):
    """A path costs graph + scale * acoustic + penalty * words."""

    acoustic_scale: float | None = option(
        None,
        f"The scale of the acoustic costs. [default: the lattices' own, usually {DEFAULT_ACOUSTIC_SCALE}]",
        minimum=0,
        maximum=1000,
    )
    lm_weight: float | None = option(
        None, "The LM weight, which is the inverse of the acoustic scale.", minimum=0.001
    )
    penalty: float = option(0.0, "The word insertion penalty.", minimum=-1000, maximum=1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.acoustic_scale is not None and self.lm_weight is not None:
            raise LoglinError("give `acoustic_scale` or `lm_weight`, not both")

    @property
    def has_scale(self) -> bool:
        """If not, the lattices' own is taken."""
        return self.acoustic_scale is not None or self.lm_weight is not None

    @property
    def scale(self) -> float:
        if self.lm_weight is not None:
            return 1 / self.lm_weight
        return DEFAULT_ACOUSTIC_SCALE if self.acoustic_scale is None else self.acoustic_scale


@dataclass(frozen=True, eq=False)
class BestPath:
    """A best path, of the decoder or of a lattice.

    Attributes
    ----------
    words, alignment : array of int32
        The ids of its words, and the transition-id of each frame. `transition_ids` is the latter too.
    graph, acoustic : float
        Its two costs. The acoustic one is unscaled.
    cost : float
        What the search minimised: as a rule, graph + acoustic_scale * acoustic + penalty * words.
    complete : bool
        Whether it ends in a final state. Only the decoder gives paths that do not.
    lattice : Lattice
        The lattice that it runs through. For the decoder's path, that holds nothing else.
    arcs : array of int32
        The indices of its arcs there.

    Examples
    --------
    >>> import loglin
    >>> key, lattice = next(loglin.read_lattices("ark:exp/tri2b/decode_dev/lat.1.gz"))
    >>> loglin.best_path(lattice, acoustic_scale=0.1).complete
    True
    """

    lattice: Lattice
    arcs: Ints
    cost: float
    complete: bool = True

    def __repr__(self) -> str:
        return f"BestPath({len(self.words)} words, {len(self.alignment)} frames, cost {self.cost:.2f})"

    @property
    def words(self) -> Ints:
        words = self.lattice.word[self.arcs]
        return words[words.nonzero()]

    def spelled(self, words: Sequence[str]) -> list[str]:
        """Its words as a symbol table spells them."""
        return spell(self.words.tolist(), words)

    @property
    def transition_ids(self) -> Ints:
        return self.lattice.ids_of(self.arcs)[1]

    alignment = transition_ids

    @property
    def graph(self) -> float:
        return float(self.lattice.graph[self.arcs].sum(dtype=np.float64))

    @property
    def acoustic(self) -> float:
        """Unscaled."""
        return float(self.lattice.acoustic[self.arcs].sum(dtype=np.float64))

    def as_lattice(self) -> Lattice:
        states = np.arange(len(self.arcs) + 1, dtype=np.int32)
        return self.lattice.copy_arcs(self.arcs, states, states[1:])


def cheapest_path(lattice: Lattice, costs: Doubles) -> BestPath:
    """The best path under any cost for each arc."""
    if not lattice.num_states:
        raise LatticeError("the lattice is empty")
    if costs.shape != (lattice.num_arcs,):
        raise ValueError("expected one cost for each arc")
    arcs = lattice_paths.best_path(lattice, costs)
    return BestPath(lattice, arcs, float(costs[arcs].sum()))


def best_path(lattice: Lattice, acoustic_scale: float, penalty: float = 0.0) -> BestPath:
    """Find the path with the least graph + acoustic_scale * acoustic + penalty * words.

    Parameters
    ----------
    lattice : Lattice
        It must not be empty.
    acoustic_scale : float
        The weight of the acoustic costs, which is one over the LM weight.
    penalty : float
        The cost of each word.

    Returns
    -------
    BestPath
        Its `words`, `transition_ids` and costs.

    Examples
    --------
    >>> import loglin
    >>> _, lattice = next(loglin.read_lattices("exp/tri2b/decode_dev"))
    >>> loglin.best_path(lattice, 0.1).spelled(loglin.read_symbols("data/lang/words.txt").words)
    [...]
    """
    return cheapest_path(lattice, lattice.costs(acoustic_scale, penalty))


def nbest(lattice: Lattice, count: int, acoustic_scale: float, penalty: float = 0.0) -> list[BestPath]:
    """The best path of each of the `count` best word sequences, best first."""
    costs = lattice.costs(acoustic_scale, penalty)
    parents, arcs, ends = _best_path_tree(lattice, count, costs)
    previous = (parents - 1).tolist()
    paths = []
    for branch in ends.tolist():
        branches = []
        while branch >= 0:
            branches.append(branch)
            branch = previous[branch]
        taken = arcs[branches[::-1]]
        paths.append(BestPath(lattice, taken, float(costs[taken].sum())))
    return paths


def nbest_lattice(lattice: Lattice, count: int, acoustic_scale: float, penalty: float = 0.0) -> Lattice:
    """The paths of `nbest` as one lattice, in which they share their beginnings."""
    parents, arcs, _ = _best_path_tree(lattice, count, lattice.costs(acoustic_scale, penalty))
    return lattice.rewire(arcs, parents, np.arange(1, len(arcs) + 1, dtype=np.int32))


def posteriors(lattice: Lattice, acoustic_scale: float, penalty: float = 0.0) -> Doubles:
    """For each arc, the probability that a path takes it."""
    return np.exp(-lattice_paths.excess_costs(lattice, lattice.costs(acoustic_scale, penalty), True))


def likely_arcs(lattice: Lattice, least: float, acoustic_scale: float, penalty: float = 0.0) -> Records:
    """The start, the frames, the posterior and the word of each arc that is at least so probable."""
    probability = posteriors(lattice, acoustic_scale, penalty)
    arcs = ((probability >= least) & ~lattice.is_final).nonzero()[0]
    result = np.empty(len(arcs), ARC_POSTERIOR)
    result["start"] = state_times(lattice)[lattice.source[arcs]]
    result["frames"] = lattice.id_start[1:][arcs] - lattice.id_start[arcs]
    result["posterior"], result["word"] = probability[arcs], lattice.word[arcs]
    return result


def prune(lattice: Lattice, beam: float, acoustic_scale: float, penalty: float = 0.0) -> Lattice:
    """Keep the arcs that lie on a path within `beam` of the best."""
    if not beam >= 0:
        raise LoglinError(f"the beam must be at least 0, not {beam}")
    rounding = 1e-6  # The best path must outlive a beam of 0.
    costs = lattice.costs(acoustic_scale, penalty)
    return Lattice(*lattice_paths.prune(lattice, costs, beam + rounding))


def state_times(lattice: Lattice) -> Ints:
    """The frame at which each state lies, and last the number of frames of the longest path."""
    if (times := lattice_paths.state_times(lattice)) is None:
        raise LatticeError("paths into one state differ in their number of frames")
    return times


def _best_path_tree(lattice: Lattice, count: int, costs: Doubles) -> tuple[Ints, Ints, Ints]:
    backward = lattice_paths.backward_costs(lattice, costs)
    slack = costs + backward[lattice.target] - backward[lattice.source]
    return lattice_paths.best_path_tree(lattice, slack, count)
