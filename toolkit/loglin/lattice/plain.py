"""Between compact lattices and Kaldi's plain ones, which have one transition-id per arc at most."""

import numpy as np

from loglin.kernels import lattice_shape
from loglin.lattice.lattice import FINAL, Lattice
from loglin.runtime.arrays import Bools


def fold(lattice: Lattice) -> Lattice:
    """Joins each unbranched chain of arcs that has no word after its first arc into one arc."""
    if not lattice.num_states:
        return lattice
    links, first = lattice_shape.find_chains(lattice)
    bounds = np.r_[first, len(links)]
    heads, tails = links[first], links[bounds[1:] - 1]
    id_start, transition_ids = lattice.ids_of(links)
    return Lattice.from_arcs(
        lattice.source[heads],
        np.where(lattice.is_final[tails], FINAL, lattice.target[tails]),
        lattice.word[heads],
        np.add.reduceat(lattice.graph[links], first, dtype=np.float64),
        np.add.reduceat(lattice.acoustic[links], first, dtype=np.float64),
        id_start[bounds],
        transition_ids,
    )


def unfold(lattice: Lattice) -> Lattice:
    """Makes a chain of each arc, with its word and its costs on the first link."""
    lattice = lift_finals(lattice, lattice.is_final & (np.diff(lattice.id_start) > 0))
    lengths = np.diff(lattice.id_start)
    links = np.maximum(lengths, 1)
    last = np.cumsum(links) - 1
    first = last + 1 - links
    target = lattice.num_states + np.arange(links.sum())
    source = target - 1
    source[first] = lattice.source
    target[last] = np.where(lattice.is_final, FINAL, lattice.target)
    word, graph, acoustic = np.zeros_like(source), np.zeros(len(source)), np.zeros(len(source))
    word[first], graph[first], acoustic[first] = lattice.word, lattice.graph, lattice.acoustic
    id_start = np.r_[0, np.cumsum(np.repeat(lengths > 0, links))]
    return Lattice.from_arcs(source, target, word, graph, acoustic, id_start, lattice.transition_ids)


def with_single_finals(lattice: Lattice) -> Lattice:
    """The same paths with one final weight a state at most, as an FST must have."""
    if not (repeated := lattice_shape.repeated_finals(lattice)):
        return lattice
    lifted = np.zeros(lattice.num_arcs, bool)
    lifted[repeated] = True
    return lift_finals(lattice, lifted)


def lift_finals(lattice: Lattice, lifted: Bools) -> Lattice:
    """Turns the chosen final weights into arcs, to one new state whose final weight is free."""
    if not lifted.any():
        return lattice
    return Lattice.from_arcs(
        np.r_[lattice.source, lattice.num_states],
        np.r_[np.where(lattice.is_final & ~lifted, FINAL, lattice.target), FINAL],
        np.r_[lattice.word, 0],
        np.r_[lattice.graph, 0],
        np.r_[lattice.acoustic, 0],
        np.r_[lattice.id_start, lattice.id_start[-1]],
        lattice.transition_ids,
    )
