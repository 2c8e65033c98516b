"""Long utterances, whose lattices are determinized in pieces. Here the pieces are made short."""

import numpy as np
import pytest

from loglin.decode import decoder as decoding
from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.kaldi.fst import Fst
from loglin.lattice.paths import nbest
from tests.decode.helpers import exhaustive, random_fst, random_scores
from tests.lattice.helpers import all_paths

SCALE = 0.3


def cut_every(monkeypatch, frames):
    monkeypatch.setattr(decoding, "HELD_FRAMES", frames)
    monkeypatch.setattr("loglin.decode.incremental.ARCS_AT_ONCE", 5)
    monkeypatch.setattr(decoding, "UNSETTLED_FRAMES", max(frames // 8, 1))


@pytest.mark.parametrize("lattice_beam", [0, 3, 100])
@pytest.mark.parametrize("seed", range(25))
def test_each_word_sequence_in_the_beam_is_there_once_with_its_best_path(seed, lattice_beam, monkeypatch):
    cut_every(monkeypatch, 2 + seed % 3)
    fst, scores = random_fst(seed), random_scores(seed, 6)
    truth = exhaustive(fst, scores, SCALE) or exhaustive(fst, scores, SCALE, use_finals=False)
    result = Decoder(Graph(fst), SearchOptions(1000, lattice_beam, acoustic_scale=SCALE)).decode(scores)
    least, *_, labels = min(truth.values())
    assert result.best.cost == pytest.approx(least, abs=1e-4) and tuple(result.best.alignment) == labels

    paths = all_paths(result.lattice)
    found = {words: (graph, acoustic, labels) for words, labels, graph, acoustic in paths}
    assert len(found) == len(paths) and found.keys() <= truth.keys()
    for words, (cost, graph, acoustic, labels) in truth.items():
        if cost < least + lattice_beam - 1e-3 or words == tuple(result.best.words):
            assert found[words] == (pytest.approx(graph, abs=1e-3), pytest.approx(acoustic, abs=1e-3), labels)


def test_pieces_change_neither_partial_results_nor_the_best_sequences(monkeypatch):
    graph = Graph(random_fst(0, states=300, pdfs=30, words=40, fan_out=3, word_share=0.05))
    scores, options = random_scores(0, 500, 30), SearchOptions(12, 1.5, acoustic_scale=SCALE)

    def run(size):
        decoder, partials = Decoder(graph, options), {}
        for first in range(0, len(scores), size):
            decoder.accept(scores[first : first + size])
            partials[decoder.frames] = decoder.partial().alignment.tolist()
        return partials, decoder._search.frames_held, nbest(decoder.finish().lattice, 50, SCALE)

    partials, held, paths = run(7)
    assert held == 500 and len(paths) == 50
    cut_every(monkeypatch, 64)
    for size in (7, 500):
        cut_partials, held, cut_paths = run(size)
        assert held <= 64 and cut_partials.items() <= partials.items()
        for path, expected in zip(cut_paths, paths, strict=True):
            np.testing.assert_array_equal(path.words, expected.words)
            np.testing.assert_array_equal(path.transition_ids, expected.transition_ids)
            assert path.acoustic == pytest.approx(expected.acoustic, abs=0.05)


def test_transition_ids_past_16_bits_in_a_later_piece(monkeypatch):
    cut_every(monkeypatch, 4)
    labels = [1] * 9 + [70_000] + [2] * 9
    arcs = [(label, 1, 0, state + 1) for state, label in enumerate(labels)]
    graph = Graph(Fst.from_arcs(0, [np.inf] * len(labels) + [0], range(len(labels)), arcs))
    result = Decoder(graph).decode(np.zeros((len(labels), 70_000), np.float32))
    assert result.lattice.transition_ids.tolist() == labels
