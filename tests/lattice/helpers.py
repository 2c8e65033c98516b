"""Small lattices, and what brute force says of them."""

import numpy as np

from loglin.lattice.lattice import FINAL, Lattice


def lattice_of(arcs, start=0):
    """From tuples (source, target, word, graph, acoustic, transition-ids)."""
    *columns, ids = zip(*arcs, strict=True)
    return Lattice.from_arcs(
        *columns, np.cumsum([0, *map(len, ids)]), [i for each in ids for i in each], start=start
    )


def sentence(*words):
    arcs = [(place, place + 1, word, 0.0, 0.0, ()) for place, word in enumerate(words)]
    return lattice_of([*arcs, (len(words), FINAL, 0, 0.0, 0.0, ())])


def random_arcs(seed, states=8, words=4):
    """Shuffled states with epsilons, dead ends, repeated word sequences and ids on final weights."""
    random = np.random.default_rng(seed)
    name = random.permutation(states).tolist()

    def arc(source, target):
        word = int(random.integers(words + 1)) if target < states else 0
        ids = tuple(random.integers(1, 99, 2 * (target - source) - (target == states)).tolist())
        costs = np.float32([random.uniform(0, 3), random.uniform(0, 30)]).tolist()
        return name[source], name[target] if target < states else FINAL, word, *costs, ids

    arcs = [arc(state, state + 1) for state in range(states) if state != 2] + [
        arc(1, 3),
        arc(states - 2, states),
    ]
    for source in random.integers(0, states - 1, states + 2).tolist():
        arcs.append(arc(source, min(source + int(random.integers(1, 3)), states - 1)))
    return arcs, name[0]


def random_lattice(seed, **size):
    return lattice_of(*random_arcs(seed, **size))


def slots(count, width, costs=lambda: (0.0, 0.0)):
    arcs = [(s, s + 1, word, *costs(), (1,)) for s in range(count) for word in range(1, width + 1)]
    return lattice_of([*arcs, (count, FINAL, 0, 0.0, 0.0, ())])


def paths_of_arcs(arcs, state, end=FINAL):
    """Every path as (words, transition-ids, graph, acoustic), in sorted order."""
    if state == end:
        return [((), (), 0.0, 0.0)]
    return sorted(
        (((word,) if word else ()) + words, tuple(ids) + more, graph + g, acoustic + a)
        for source, target, word, graph, acoustic, ids in arcs
        if source == state
        for words, more, g, a in paths_of_arcs(arcs, target, end)
    )


def all_paths(lattice):
    arcs = [(*arc[:5], arc.transition_ids.tolist()) for arc in lattice.arcs()]
    return paths_of_arcs(arcs, 0, lattice.num_states) if arcs else []


def assert_same_paths(found, expected, tolerance=1e-4):
    assert [path[:2] for path in found] == [path[:2] for path in expected]
    np.testing.assert_allclose([p[2:] for p in found], [p[2:] for p in expected], atol=tolerance, rtol=1e-6)
