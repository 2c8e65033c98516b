import re

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lm.load import load_model
from loglin.lm.protocol import END, number_words, score_by_steps
from tests.lm.helpers import random_text, trained


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "lm.bin"
    trained(path, random_text(0))
    return path


def test_gives_the_scores_of_query(shared):
    fixture = shared / "fixtures/ngram"
    model = load_model(fixture / "4gram.arpa.gz")
    ours = [
        row for line in (fixture / "test.txt").read_text().splitlines() for row in model.full_scores(line)
    ]
    theirs = re.findall(r"=(\d+) (\d) (\S+)\t", (fixture / "test.scores.txt").read_text())
    assert [row[1:] for row in ours] == [(int(length), word == "0") for word, length, _ in theirs]
    assert [row[0] for row in ours] == pytest.approx([float(row[2]) for row in theirs], abs=1e-5)


@pytest.mark.parametrize("eos", [True, False])
@pytest.mark.parametrize("bos", [True, False])
def test_feels_like_kenlm(path, bos, eos):
    ours, theirs = load_model(path), pytest.importorskip("kenlm").Model(str(path))
    for sentence in ("w0 w1 w4", "w2 stranger w0 w0", ""):
        assert ours.score(sentence, bos, eos) == pytest.approx(theirs.score(sentence, bos, eos))
        assert ours.perplexity(sentence) == pytest.approx(theirs.perplexity(sentence), rel=1e-5)
        rows = [np.array(list(model.full_scores(sentence, bos, eos))) for model in (ours, theirs)]
        np.testing.assert_allclose(*rows, atol=1e-6)
    assert ("w0" in ours, "stranger" in ours, ours.order) == (True, False, 4)


def test_batches_and_steps_agree_with_single_sentences(path):
    model, sentences = load_model(path), [*random_text(1, sentences=600, words=70), []]
    batch = model.word_scores(sentences)
    assert [scores.sum() for scores in batch] == pytest.approx(list(map(model.score, sentences)), abs=1e-4)
    words, tokens = number_words(sentences)
    np.testing.assert_array_equal(
        score_by_steps(model.scorer(words), tokens), model.score_text(words, tokens)
    )
    assert model.word_scores([]) == []


def test_markers_are_taken_only_at_the_ends(path):
    model = load_model(path)
    assert model.score("<s> w0 w1 </s>") == model.score(["w0", "w1"])
    with pytest.raises(LoglinError, match="between words"):
        model.score("w0 </s> w1")


def test_equal_contexts_share_a_handle(path):
    scorer = load_model(path).scorer(["w0", "w1", "w2"])
    states = np.full(2, scorer.start(), np.int32)
    states = scorer.advance(states, np.array([1, 2], np.int32))
    assert states[0] != states[1]
    for _ in range(3):
        states = scorer.advance(states, np.zeros(2, np.int32))
    assert states[0] == states[1]


@pytest.mark.parametrize(("state", "word"), [(1, 0), (-1, 0), (0, 1), (0, END - 1)])
def test_checks_handles_and_words(path, state, word):
    scorer = load_model(path).scorer(["w0"])
    scorer.start()
    with pytest.raises(IndexError):
        scorer.score(np.array([state]), np.array([word]))


@pytest.mark.parametrize("name", ["lm.arpa", "lm.bin"])
@pytest.mark.parametrize("token", ["<OOV>", "<UNK>", "RARE"])
def test_a_forgotten_or_mistyped_unknown_option_changes_nothing(tmp_path, name, token):
    listed = [f"w{i}" for i in range(20)]
    right = trained(tmp_path / name, random_text(0), listed, token).score(f"w0 {token} w1")
    assert right == pytest.approx(
        trained(tmp_path / "plain.bin", random_text(0), listed).score("w0 x w1"), abs=0.01
    )
    for given in (token, "<unk>", "<OVV>"):
        model = load_model(tmp_path / name, given)
        assert model.score("w0 stranger w1") == right
        assert sorted(model.words) == sorted(listed)


@pytest.mark.parametrize("prefix", ["é\u00a0", "\udce9"], ids=["UTF-8", "Latin-1"])
def test_words_may_be_any_bytes(tmp_path, path, prefix):
    model, plain = trained(tmp_path / "lm.arpa", random_text(0, prefix=prefix)), load_model(path)
    words, tokens = number_words(random_text(1, sentences=30, words=70))
    spelled = [word.replace("w", prefix) for word in words]
    expected = plain.score_text(words, tokens)
    np.testing.assert_allclose(model.score_text(spelled, tokens), expected, atol=1e-5)
    np.testing.assert_allclose(score_by_steps(model.scorer(spelled), tokens), expected, atol=1e-5)
