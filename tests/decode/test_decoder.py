from dataclasses import replace

import numpy as np
import pytest

from loglin.decode.decoder import DeadEndError, Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.errors import LoglinError
from loglin.lattice.paths import best_path, nbest
from tests.decode.helpers import exhaustive, fst_of, random_fst, random_scores, viterbi_cost
from tests.lattice.helpers import all_paths

SCALE = 0.3
WIDE = SearchOptions(beam=1000, lattice_beam=3, acoustic_scale=SCALE)
CHAIN = fst_of([(0, 1, 7, 0.5, 1), (1, 2, 0, 0.25, 2), (2, 1, 8, 0, 3)], {3: 1.0})


@pytest.mark.parametrize("lattice_beam", [0, 3, 100])
@pytest.mark.parametrize("seed", range(25))
def test_lattice_holds_each_word_sequence_in_the_beam_once_with_its_best_path(seed, lattice_beam):
    fst, scores = random_fst(seed), random_scores(seed, 5)
    truth = exhaustive(fst, scores, SCALE) or exhaustive(fst, scores, SCALE, use_finals=False)
    result = Decoder(Graph(fst), replace(WIDE, lattice_beam=lattice_beam)).decode(scores)
    least = min(truth.values())[0]
    assert result.best.cost == pytest.approx(least, abs=1e-4)
    assert truth[tuple(result.best.words)][0] == pytest.approx(least, abs=1e-4)

    paths = all_paths(result.lattice)
    found = {words: (graph, acoustic, labels) for words, labels, graph, acoustic in paths}
    assert len(found) == len(paths) and found.keys() <= truth.keys()
    for words, (cost, graph, acoustic, labels) in truth.items():
        if cost <= least + max(lattice_beam - 1e-3, 0) and (
            lattice_beam or words == tuple(result.best.words)
        ):
            assert found[words] == (pytest.approx(graph, abs=1e-3), pytest.approx(acoustic, abs=1e-3), labels)


def test_nothing_outside_the_lattice_beam_is_kept():
    fst = fst_of([(0, 1, word, word, 1) for word in range(1, 9)], {1: 0})
    lattice = Decoder(Graph(fst), replace(WIDE, lattice_beam=2.5)).decode([[0.0]]).lattice
    assert [path[0] for path in all_paths(lattice)] == [(1,), (2,), (3,)]


@pytest.fixture(scope="module")
def large():
    """Enough links for the search to prune its past several times on the way."""
    fst = random_fst(0, states=1500, pdfs=30, words=40, fan_out=4, word_share=0.05)
    return fst, random_scores(0, 400, 30)


def test_long_search_is_exact_with_a_wide_beam(large):
    fst, scores = large
    result = Decoder(Graph(fst), replace(WIDE, lattice_beam=1)).decode(scores)
    path = best_path(result.lattice, SCALE)
    assert result.best.cost == pytest.approx(viterbi_cost(fst, scores, SCALE), abs=1e-2)
    assert path.graph + SCALE * path.acoustic == pytest.approx(result.best.cost, abs=1e-2)
    np.testing.assert_array_equal(path.transition_ids, result.best.alignment)
    np.testing.assert_array_equal(path.words, result.best.words)
    for path in nbest(result.lattice, 20, SCALE):
        assert path.acoustic == pytest.approx(
            -scores[np.arange(400), path.transition_ids - 1].sum(), abs=2e-2
        )


def test_chunks_and_partial_results_change_nothing(large):
    fst, scores = large
    options = replace(WIDE, lattice_beam=1)
    graph = Graph(fst)
    decoder, fresh = Decoder(graph, options), Decoder(graph, options)
    whole = decoder.decode(scores)
    for first in range(0, len(scores), 7):
        decoder.accept(scores[first : first + 7])
        decoder.accept(scores[:0])
        partial = decoder.partial()
        assert len(partial.alignment) == decoder.frames and not partial.complete
        if first % 91 == 0:
            fresh.restart()
            fresh.accept(scores[: first + 7])
            np.testing.assert_array_equal(partial.alignment, fresh.partial().alignment)
            np.testing.assert_array_equal(partial.words, fresh.partial().words)
    chunked = decoder.finish()
    np.testing.assert_array_equal(chunked.best.alignment, whole.best.alignment)
    for name, values in vars(whole.lattice).items():
        np.testing.assert_array_equal(getattr(chunked.lattice, name), values)


def race(lag):
    """Word w starts `lag * (w - 1)` behind the leader, and the later it starts the better it ends."""
    arcs = [(0, 1, word, lag * (word - 1), word) for word in range(10, 0, -1)]
    arcs += [(word, 1, 0, -2 * lag * word, 11) for word in range(1, 11)]
    return Graph(fst_of(arcs, {11: 0}))


@pytest.mark.parametrize(
    ("options", "winner"),
    [
        ({"beam": 100}, 10),
        ({"beam": 3.5}, 4),
        ({"beam": 100, "max_active": 5}, 6),  # as in Kaldi, the token at the limit stays
        ({"beam": 1.5, "min_active": 7}, 8),
    ],
)
def test_beam_and_active_limits(options, winner):
    decoder = Decoder(race(1.0), SearchOptions(**{"min_active": 0, **options}))
    assert decoder.decode(np.zeros((2, 1))).best.words.tolist() == [winner]


def test_undeterminized_lattice_has_every_alignment():
    fst = fst_of([(0, 1, 0, 0, 0), (0, 2, 5, 0, 1), (1, 2, 0, 0, 1)], {1: 0})
    lattice = Decoder(Graph(fst), replace(WIDE, determinize=False)).decode(np.zeros((3, 2))).lattice
    assert [path[:2] for path in all_paths(lattice)] == [
        ((5,), (1, 1, 2)),
        ((5,), (1, 2, 2)),
        ((5,), (2, 2, 2)),
    ]


def test_without_a_final_state_the_result_is_partial():
    result = Decoder(Graph(CHAIN), WIDE).decode([[-1, -2], [-3, -4]])
    assert not result.best.complete
    assert all_paths(result.lattice) == [((7,), (1, 2), 0.75, pytest.approx(5))]


def test_no_frames_give_the_empty_sentence():
    result = Decoder(Graph(CHAIN)).decode(np.zeros((0, 2)))
    assert all_paths(result.lattice) == [((), (), 0, 0)] and not len(result.best.words)


@pytest.mark.parametrize(("scores", "frame"), [(np.zeros((4, 2)), 3), ([[0, 0], [0, -np.inf]], 1)])
def test_a_dead_end_is_an_error_and_the_decoder_goes_on(scores, frame):
    decoder = Decoder(Graph(CHAIN))
    with pytest.raises(DeadEndError, match=f"frame {frame}"):
        decoder.accept(scores)
    decoder.accept(np.zeros((3, 2)))
    assert decoder.finish().best.words.tolist() == [7, 8]


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.zeros((3, 1)), "1 columns"),
        (np.zeros(3), "matrix"),
        ([["a", "b"]], "matrix"),
        ([[0, 0], [np.nan, 0]], "frame 1"),
        ([[np.inf, 0]], "frame 0"),
    ],
)
def test_bad_likelihoods_are_refused_before_any_search(scores, message):
    decoder = Decoder(Graph(CHAIN))
    with pytest.raises(LoglinError, match=message):
        decoder.accept(scores)
    assert decoder.frames == 0


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float64, np.float16, np.ndarray.tolist])
def test_any_array_of_numbers_is_taken(convert):
    decoder, scores = Decoder(Graph(random_fst(1)), WIDE), random_scores(1, 20).round()
    assert decoder.decode(convert(scores)).best.cost == decoder.decode(scores).best.cost


def test_huge_negative_scores_only_rule_out_their_pdf():
    fst, scores = random_fst(3), random_scores(3, 30)
    scores[::2, 1] = -1e30
    assert Decoder(Graph(fst), WIDE).decode(scores).best.cost == pytest.approx(
        viterbi_cost(fst, scores, SCALE)
    )


@pytest.mark.parametrize("arcs", [[(1, 0, 0, -1, 1)], [(1, 0, 0, 1, 2), (2, 0, 0, 1, 1)]])
def test_epsilon_cycles_are_refused(arcs):
    with pytest.raises(LoglinError, match="cycle"):
        Graph(fst_of([(0, 1, 0, 0, 1), *arcs], {1: 0}))


@pytest.mark.parametrize(("field", "value"), [("target", 4), ("target", -1), ("ilabel", -1)])
def test_a_graph_made_by_hand_is_checked(field, value):
    arcs = CHAIN.arcs.copy()
    arcs[field][1] = value
    with pytest.raises(LoglinError, match=r"lacks|labels must"):
        Graph(replace(CHAIN, arcs=arcs))
    with pytest.raises(LoglinError, match="add up"):
        Graph(replace(CHAIN, arcs=arcs[:2]))


@pytest.mark.parametrize("seed", range(30))
def test_however_hard_the_pruning_the_lattice_has_the_best_path(seed):
    random = np.random.default_rng(seed)
    beam, lattice_beam = random.choice([0.01, 1, 5], 2)
    options = SearchOptions(
        beam, lattice_beam, int(random.choice([1, 7, 50])), int(random.choice([0, 20])), SCALE
    )
    graph = Graph(random_fst(seed, states=100, fan_out=int(random.integers(1, 12))))
    result = Decoder(graph, options).decode(random_scores(seed, 60))
    path = best_path(result.lattice, SCALE)
    assert path.graph + SCALE * path.acoustic == pytest.approx(result.best.cost, abs=2e-3)
    assert len(path.transition_ids) == 60
