import json
import math
from collections import Counter

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lm.evaluate import load_mixture, perplexity
from loglin.lm.load import load_model
from loglin.lm.sample import SampleOptions, sample
from tests.lm.helpers import format_arpa, random_text, trained, write_text


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "lm.bin"
    trained(path, random_text(0), order=3)
    return path


def test_perplexity_is_that_of_query(shared, loglin):
    fixture = shared / "fixtures/ngram"
    result = json.loads(
        loglin("lm", "perplexity", fixture / "test.txt", "--lm", fixture / "4gram.arpa.gz", "--json")
    )
    assert (result["tokens"], result["unknown"], result["weights"]) == (671, 30, [1])
    assert (result["perplexity"], result["perplexity_known"]) == pytest.approx((116.8032, 89.7286), abs=1e-3)


@pytest.mark.parametrize("option", [[], ["--unknown", "<OOV>"]])
def test_libri_with_and_without_the_unknown_option(shared, loglin, option):
    directory = shared / "corpora/libri/lm"
    arguments = [directory / "dev.txt", "--lm", directory / "tg_pruned.arpa.gz", *option, "--json"]
    result = json.loads(loglin("lm", "perplexity", *arguments))
    assert (round(result["perplexity"], 1), result["tokens"], result["unknown_token"]) == (
        379.2,
        30214,
        "<OOV>",
    )


def test_perplexity_with_and_without_the_unknown_words(lm, loglin, tmp_path):
    sentences, reference = random_text(3, sentences=30, words=90), pytest.importorskip("kenlm").Model(str(lm))
    scores, _, unknown = np.array(
        [row for words in sentences for row in reference.full_scores(" ".join(words))]
    ).T
    result = json.loads(
        loglin("lm", "perplexity", write_text(tmp_path / "text", sentences), "--lm", lm, "--json")
    )
    assert result["unknown"] == unknown.sum() > 0
    assert result["perplexity"] == pytest.approx(10 ** -scores.mean())
    assert result["perplexity_known"] == pytest.approx(10 ** -scores[unknown == 0].mean())


def test_tuning_and_weights(lm, loglin, tmp_path):
    trained(tmp_path / "other.bin", random_text(1), order=2)
    text = write_text(tmp_path / "text", random_text(2))
    command = ["lm", "perplexity", text, "--lm", lm, "--lm", tmp_path / "other.bin", "--json"]
    tuned = json.loads(loglin(*command, "--tune", text))
    given = json.loads(loglin(*command, "--weights", ",".join(map(str, tuned["weights"]))))
    assert given["perplexity"] == pytest.approx(tuned["perplexity"])
    assert tuned["perplexity"] < json.loads(loglin(*command))["perplexity"]
    assert "not both" in loglin(*command, "--tune", text, "--weights", "1,0", fails=True)
    assert "1 weights were given for 2" in loglin(*command, "--weights", "1", fails=True)
    assert "needs a network" in loglin(*command, "--backoff", lm, fails=True)
    assert "absent.bin: No such file" in loglin(*command, "--lm", tmp_path / "absent.bin", fails=True)


def test_scores_of_sentences_and_words(lm, loglin, tmp_path):
    model, text = load_model(lm), write_text(tmp_path / "text", [["w1", "x"], ["w0"]])
    rows = [line.split("\t") for line in loglin("lm", "score", text, "--lm", lm).splitlines()]
    assert [sentence for _, sentence in rows] == ["w1 x", "w0"]
    assert [float(score) for score, _ in rows] == pytest.approx(
        [model.score("w1 x"), model.score("w0")], abs=1e-5
    )
    first = json.loads(loglin("lm", "score", text, "--lm", lm, "--json").splitlines()[0])
    assert (first["words"], first["unknown"]) == (["w1", "x", "</s>"], [False, True, False])
    assert first["scores"] == pytest.approx([row[0] for row in model.full_scores("w1 x")], abs=1e-5)
    lines = loglin("lm", "score", text, "--lm", lm, "--per-word").splitlines()
    assert [line.partition("\t")[2] for line in lines] == ["w1", "x\tunknown", "</s>", "", "w0", "</s>", ""]


def test_nbest_costs(lm, loglin, tmp_path):
    (tmp_path / "words_text").write_text("u-1 w0 w1\nu-2\nu-3 w0 listed\nu-4 w0 other\nu-5 w0 <unk>\n")
    (tmp_path / "unk.probs").write_text("listed 0.25\n")
    command = ["lm", "nbest", tmp_path / "words_text", "--lm", lm, "--unknown-probs", tmp_path / "unk.probs"]
    loglin(*command, "--output", tmp_path / "costs")
    costs = {key: float(cost) for key, cost in map(str.split, (tmp_path / "costs").read_text().splitlines())}
    known, empty, unknown = (-load_model(lm).score(words) * math.log(10) for words in ("w0 w1", "", "w0 x"))
    expected = [known, empty, unknown - math.log(0.25), unknown - math.log(1e-7), unknown]
    assert costs == pytest.approx({f"u-{n}": cost for n, cost in enumerate(expected, 1)}, abs=1e-4)
    (tmp_path / "unk.probs").write_text("listed 2\n")
    assert "unk.probs: listed: expected one probability" in loglin(*command, fails=True)


def test_samples_have_the_probabilities_of_the_model(lm):
    model, count = load_model(lm), 5000
    drawn = Counter(" ".join(words) for words in sample(model, SampleOptions(count=count, max_words=2)))
    assert drawn.total() == count
    for sentence, seen in drawn.most_common(15):
        expected = count * 10 ** model.score(sentence, eos=len(sentence.split()) < 2)
        assert abs(seen - expected) < 4 * math.sqrt(expected)


def test_samples_from_a_model_that_does_not_sum_to_one(tmp_path):
    rows = {("<s>",): (-99, 0), ("</s>",): (-99, 0), ("a",): (-1, 0), ("b",): (math.log10(0.3), 0)}
    (tmp_path / "lm").write_text(format_arpa(rows))
    drawn = Counter(
        words[0] for words in sample(load_model(tmp_path / "lm"), SampleOptions(2000, max_words=1))
    )
    assert drawn["a"] == pytest.approx(500, abs=80)


def test_samples_go_on_from_the_prefix(lm):
    model = load_model(lm)
    drawn = list(sample(model, SampleOptions(count=1000, prefix="w2", max_words=1))).count(["w2", "w7"])
    expected = 1000 * 10 ** (model.score("w2 w7", eos=False) - model.score("w2", eos=False))
    assert abs(drawn - expected) < 4 * math.sqrt(expected)


def test_a_seed_and_a_prefix(lm, loglin):
    first, again, other = (
        loglin("lm", "sample", "--lm", lm, "--prefix", "w3 x", "--seed", n) for n in (1, 1, 2)
    )
    assert first == again != other
    assert [line.split()[:2] for line in first.splitlines()] == [["w3", "x"]] * 10


def test_calls_take_paths_as_the_commands_do(lm, loglin, tmp_path):
    trained(other := tmp_path / "other.bin", random_text(1), order=2)
    text = write_text(tmp_path / "text", random_text(2))
    shown = json.loads(loglin("lm", "perplexity", text, "--lm", lm, "--lm", other, "--tune", text, "--json"))
    mixture = load_mixture([lm, other], tune=text)
    assert (list(mixture.weights), perplexity(mixture, text).perplexity) == (
        shown["weights"],
        shown["perplexity"],
    )
    assert perplexity(lm, text) == perplexity(load_model(lm), text) == perplexity(load_mixture(lm), text)
    assert repr(mixture) == f"Mixture(NgramModel({str(lm)!r}), NgramModel({str(other)!r}))"
    with pytest.raises(LoglinError, match="give `weights` or `tune`"):
        load_mixture([lm, other], [0.5, 0.5], tune=text)
