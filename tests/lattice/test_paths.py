import functools
import math

import numpy as np
import pytest

from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.lattice import FINAL, Lattice, LatticeError
from loglin.lattice.oracle import oracle_path
from loglin.lattice.paths import best_path, nbest, nbest_lattice, posteriors, prune, state_times
from tests.lattice.helpers import all_paths, assert_same_paths, lattice_of, random_lattice, slots

seeds = pytest.mark.parametrize("seed", range(10))


def cost(path, penalty=0.5):
    return path[2] + 0.1 * path[3] + penalty * len(path[0])


def described(path):
    return tuple(path.words), tuple(path.transition_ids), path.graph, path.acoustic


def arc_paths(lattice, state=0):
    if state == lattice.num_states:
        return [[]]
    arcs = range(lattice.arc_start[state], lattice.arc_start[state + 1])
    return [[arc, *rest] for arc in arcs for rest in arc_paths(lattice, lattice.target[arc])]


@functools.cache
def distance(a, b):
    if not (a and b):
        return len(a) + len(b)
    return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))


@seeds
def test_best_and_n_best(seed):
    lattice, best = random_lattice(seed, words=2), {}
    for path in sorted(all_paths(lattice), key=cost):
        best.setdefault(path[0], path)
    expected = list(best.values())
    assert_same_paths([described(best_path(lattice, 0.1, 0.5))], expected[:1])
    for count in (3, 10_000):
        assert_same_paths([described(path) for path in nbest(lattice, count, 0.1, 0.5)], expected[:count])
        assert_same_paths(all_paths(nbest_lattice(lattice, count, 0.1, 0.5)), sorted(expected[:count]))


def test_n_best_among_countless_ties():
    assert len({tuple(path.words) for path in nbest(slots(30, 10), 50, 0.1)}) == 50


@seeds
def test_posteriors_and_pruning(seed):
    lattice = random_lattice(seed)
    paths, costs = arc_paths(lattice), lattice.costs(0.1, 0.5)
    totals = np.array([costs[path].sum() for path in paths])
    expected = np.zeros(lattice.num_arcs)
    for path, total in zip(paths, totals, strict=True):
        expected[path] += math.exp(-total) / np.exp(-totals).sum()
    np.testing.assert_allclose(posteriors(lattice, 0.1, 0.5), expected)
    for beam in (0, 2, math.inf):
        kept = {
            arc
            for path, total in zip(paths, totals, strict=True)
            if total <= totals.min() + beam
            for arc in path
        }
        assert sorted(prune(lattice, beam, 0.1, 0.5).acoustic) == sorted(lattice.acoustic[list(kept)])


@seeds
def test_oracle(seed):
    lattice, random = random_lattice(seed), np.random.default_rng(seed)
    for length in (0, 1, 4, 9, 14):
        reference = random.integers(1, 6, length).tolist()

        def errors(words, reference=reference):
            return distance(*(tuple(word for word in each if word != 2) for each in (words, reference)))

        path, least = oracle_path(lattice, reference, ignored={2})
        assert least == errors(path.words) == min(errors(each[0]) for each in all_paths(lattice))
        assert path.arcs.tolist() in arc_paths(lattice)


def test_times():
    assert state_times(slots(3, 2)).tolist() == [0, 1, 2, 3, 3]
    uneven = lattice_of([(0, 1, 1, 0, 0, (1,)), (0, 1, 2, 0, 0, (1, 1)), (1, FINAL, 0, 0, 0, ())])
    with pytest.raises(LatticeError, match="number of frames"):
        state_times(uneven)


def test_an_empty_lattice():
    empty = Lattice.empty()
    assert nbest(empty, 3, 0.1) == [] and len(posteriors(empty, 0.1)) == 0
    assert prune(empty, 1, 0.1).num_states == nbest_lattice(empty, 3, 0.1).num_states == 0
    with pytest.raises(LatticeError, match="empty"):
        best_path(empty, 0.1)


def test_pruning_is_kaldis(kaldi, tmp_path):
    lattices = {f"u{seed}": random_lattice(seed) for seed in range(10)}
    write_lattices(tmp_path / "in", lattices.items())
    kaldi("lattice-prune --acoustic-scale=0.1 --beam=2 ark:in ark:out", cwd=tmp_path)
    for (_, theirs), lattice in zip(read_lattices(tmp_path / "out"), lattices.values(), strict=True):
        assert_same_paths(all_paths(prune(lattice, 2, 0.1)), all_paths(theirs))
