"""Calls that a new user tries, beyond those that the manual shows."""

from pathlib import Path

import pytest

import loglin

WORDS, GRAPH, LATTICES = "data/lang/words.txt", "exp/tri2b/graph", "exp/tri2b/decode_dev"
OLD_LM = "data/lang_test/G.fst"
pytestmark = pytest.mark.usefixtures("in_the_demo")


def test_each_pass_of_a_reader_sees_every_lattice():
    keys = [key for key, _ in loglin.read_lattices(LATTICES)]
    lattices = loglin.LatticeReader(LATTICES, WORDS)
    assert next(lattices.nbest(2))[0] == keys[0]
    assert list(dict(lattices.best_paths())) == list(dict(lattices)) == keys
    lattices.write_slf(Path("all.slf"))
    again = loglin.LatticeReader("slf:all.slf", WORDS)
    assert list(dict(again)) == list(dict(again)) == keys


def test_one_name_may_stand_for_a_list_of_them():
    assert loglin.rescore_lattices(LATTICES, "exp/new", loglin.RescoringModels(WORDS, OLD_LM, "4gram.bin"))

    def figures(ignore):
        scored = loglin.score_directory("data/dev", GRAPH, LATTICES, ignore=ignore)
        return scored.scores.total, loglin.LatticeReader(LATTICES, WORDS).oracle("data/dev/text", ignore)

    assert figures("THE") == figures(["THE"]) != figures([])


def test_options_take_a_list_for_a_tuple():
    assert loglin.RescoreOptions(weights=[0.6, 0.4]) == loglin.RescoreOptions(weights=(0.6, 0.4))
    with pytest.raises(loglin.LoglinError, match="`weights` must be at least 0"):
        loglin.RescoreOptions(weights=[2, -1])


def test_reprs_are_short_and_agree():
    model = loglin.AcousticModel.load("exp/loglin")
    _, network = next(loglin.LatticeReader(LATTICES).confusion_networks())
    assert max(len(repr(each)) for each in (model.pipeline, network)) < 200
    assert f" {model.classifier.parameters.shape[1] - 1} features" in repr(model)
