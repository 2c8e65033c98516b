"""What is written over the protocol, run on an RNNME."""

import json
import math

import pytest

from loglin.lm.load import load_model
from loglin.lm.mixture import Mixture
from loglin.lm.nbest import hypothesis_costs
from loglin.lm.shortlist import Shortlist
from tests.lm.helpers import random_text, total_probability, trained, write_text


@pytest.fixture(scope="module")
def folder(tmp_path_factory, loglin):
    """A network on the 20 most frequent words, and a 3-gram on all."""
    folder = tmp_path_factory.mktemp("networks")
    trained(folder / "ngram.bin", random_text(0), order=3)
    valid = write_text(folder / "valid", random_text(1, sentences=50))
    sizes = ["--hidden", 16, "--vocab-size", 20, "--epochs", 2, "--threads", 1]
    loglin(
        "lm", "train", folder / "ngram.bin.txt", "--valid", valid, "--output", folder / "network.lm", *sizes
    )
    return folder


@pytest.mark.parametrize("join", [Shortlist, lambda *models: Mixture(models)], ids=["shortlist", "mixture"])
def test_joined_with_an_ngram_it_sums_to_one_and_scores_hypotheses(folder, join):
    model = join(load_model(folder / "network.lm"), load_model(folder / "ngram.bin"))
    assert model.merge_order == 16  # the LSTM's
    for history in ([], ["w0", "w45"], ["stranger"]):
        assert total_probability(model, history) == pytest.approx(1, abs=1e-4)
    sentences = [["w0", "w1", "w45"], ["w0", "w1"], [], ["w0", "w2", "w45"]]
    costs = [cost for _, cost in hypothesis_costs(model, [("key", words) for words in sentences])]
    assert costs == pytest.approx([-model.score(words) * math.log(10) for words in sentences], abs=1e-3)


def test_a_network_in_a_mixture_learns_across_blocks(folder, loglin, tmp_path, monkeypatch):
    text = write_text(tmp_path / "text", [["w9", "w7", "w5", "w3"]] * 30)
    command = ["lm", "score", text, "--dynamic", "--lm", folder / "network.lm"]
    alone = loglin(*command)
    monkeypatch.setattr("loglin.lm.evaluate.SMALLEST_BLOCK", 10)
    assert loglin(*command, "--lm", folder / "ngram.bin", "--weights", "1,0") == alone


def test_the_backoff_option(folder, loglin):
    command = ["lm", "perplexity", folder / "valid", "--lm", folder / "network.lm", "--json"]
    alone, joined = (
        json.loads(loglin(*command, *more)) for more in ([], ["--backoff", folder / "ngram.bin"])
    )
    assert joined["unknown"] < alone["unknown"] / 10
    assert joined["perplexity"] > alone["perplexity"]  # it now has to tell the rare words apart


def test_dynamic_evaluation_learns_only_from_earlier_sentences(folder, loglin, tmp_path):
    text = write_text(tmp_path / "text", [["w9", "w7", "w5", "w3"]] * 30)
    command = ["lm", "score", text, "--lm", folder / "network.lm"]
    fixed, dynamic = (
        [float(line.split()[0]) for line in loglin(*command, *more).splitlines()]
        for more in ([], ["--dynamic"])
    )
    assert dynamic[0] == pytest.approx(fixed[0], abs=1e-4)
    assert dynamic[-1] > fixed[-1] + 0.1
    assert "n-grams do not learn" in loglin(
        "lm", "score", text, "--lm", folder / "ngram.bin", "--dynamic", fails=True
    )
