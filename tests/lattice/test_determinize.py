import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lattice.archive import read_lattices
from loglin.lattice.determinize import determinize
from loglin.lattice.lattice import FINAL, Lattice
from loglin.lattice.paths import best_path, nbest
from tests.lattice.helpers import all_paths, assert_same_paths, lattice_of, random_lattice, slots

SCALE = 0.1


def cost(path):
    return path[2] + SCALE * path[3]


def best_of_each(paths):
    return sorted({path[0]: path for path in sorted(paths, key=cost, reverse=True)}.values())


@pytest.mark.parametrize("seed", range(40))
def test_each_word_sequence_keeps_its_best_path(seed):
    lattice = random_lattice(seed, states=10, words=2)
    result = determinize(lattice, acoustic_scale=SCALE)
    assert_same_paths(all_paths(result), best_of_each(all_paths(lattice)))
    assert len(set(zip(result.source, result.word, strict=True))) == result.num_arcs
    np.testing.assert_array_equal(result.word == 0, result.is_final)


@pytest.mark.parametrize("beam", [0, 1, 3])
@pytest.mark.parametrize("seed", range(15))
def test_a_beam_keeps_the_sequences_inside_it(seed, beam):
    lattice = random_lattice(seed, states=10, words=3)
    expected = best_of_each(all_paths(lattice))
    limit = min(map(cost, expected)) + beam + 1e-4
    found = all_paths(determinize(lattice, beam, SCALE))
    assert_same_paths([p for p in found if cost(p) <= limit], [p for p in expected if cost(p) <= limit])
    assert beam or len(found) == 1


def test_equal_futures_share_their_states():
    assert determinize(slots(30, 3)).num_states == 31


def test_futures_that_differ_only_in_acoustic_cost_stay_apart():
    arcs = [(0, 1, 1, 0, 0, ()), (0, 2, 1, 0, 5, ()), (0, 1, 2, 0, 0, ()), (0, 2, 2, 0, 9, ())]
    lattice = lattice_of([*arcs, (1, 3, 3, 0, 0, ()), (2, 3, 4, 0, 0, ()), (3, FINAL, 0, 0, 0, ())])
    assert_same_paths(all_paths(determinize(lattice)), all_paths(lattice))


def hard_lattice(length):
    """Two tracks with other costs for the same words, so that no two word sequences lead to one subset."""
    random = np.random.default_rng(0)
    arcs = [(0, track, 0, 0, 0, ()) for track in (1, 2)]
    arcs += [(s, s + 2, word, random.random(), 0, (s,)) for s in range(1, 2 * length + 1) for word in (1, 2)]
    return lattice_of([*arcs, *((2 * length + track, FINAL, 0, 0, 0, ()) for track in (1, 2))])


def test_an_explosion_is_bounded_and_keeps_the_best_path(caplog):
    lattice = hard_lattice(200)
    result = determinize(lattice, max_pending=50, name="dense")
    assert result.num_states < 50 * lattice.num_states and "dense: the lattice is too dense" in caplog.text
    np.testing.assert_array_equal(best_path(result, SCALE).words, best_path(lattice, SCALE).words)


def test_a_long_pause_is_not_crossed_once_for_every_word(caplog):
    """Any of 600 words may be said at one frame of the pause; after it comes an easy choice of two."""
    frames = 600
    arcs = [(s, s + 2, 0, 0, 0, (1,)) for s in range(2 * frames)]
    arcs += [(2 * t, 2 * t + 3, 10 + t, t / 100, 0, (2,)) for t in range(frames)]
    end = 2 * frames + 1
    arcs += [(s, s + 1, word, cost, 0, (3,)) for s in range(end, end + 9) for word, cost in ((1, 0), (2, 7))]
    lattice = lattice_of([*arcs, (end + 9, FINAL, 0, 0, 0, ())])
    full, bounded = determinize(lattice, 8), determinize(lattice, 8, spare_work=0, name="pause")
    assert len(bounded.transition_ids) < len(full.transition_ids) / 2 and len(caplog.messages) == 1
    assert best_path(bounded, SCALE).words.tolist() == best_path(lattice, SCALE).words.tolist()
    assert 2 in bounded.word


def test_costs_that_swamp_the_beam_are_an_error_not_an_empty_lattice():
    arcs = [(0, 1, 0, -1e30, 0, ()), (1, 2, 1, 1e30, 0, ()), (2, FINAL, 0, 5, 0, ())]
    with pytest.raises(LoglinError, match="rounding"):
        determinize(lattice_of(arcs), 1)


def test_empty_lattices_and_bad_arguments():
    assert determinize(Lattice.empty()).num_states == 0
    with pytest.raises(LoglinError, match="beam"):
        determinize(slots(2, 2), beam=float("nan"))


def test_kaldis_raw_lattices_become_its_determinized_ones(shared):
    folder = shared / "fixtures/kaldi/lattices"
    expected = dict(read_lattices(folder / "compact.ark"))
    for key, raw in read_lattices(folder / "undeterminized.ark"):
        ours, kaldis = (nbest(each, 50, SCALE) for each in (determinize(raw, 4, SCALE), expected[key]))
        limit = kaldis[0].graph + SCALE * kaldis[0].acoustic + 3.9
        ours, kaldis = (
            sorted((tuple(p.words), tuple(p.transition_ids), p.graph, p.acoustic) for p in paths)
            for paths in (ours, kaldis)
        )
        assert_same_paths([p for p in ours if cost(p) < limit], [p for p in kaldis if cost(p) < limit], 0.02)
