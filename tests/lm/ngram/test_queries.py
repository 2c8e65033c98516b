"""Our kernel over probing files, against KenLM's binding."""

import struct

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.lm.load import load_model
from loglin.lm.ngram.binary import Binary
from loglin.lm.ngram.probing import HEADER, table_size
from loglin.lm.ngram.queries import KenlmQueries
from loglin.lm.protocol import number_words, score_by_steps
from tests.lm.helpers import random_text, trained


def assert_scores_as_kenlm(path, monkeypatch, prefix="w"):
    pytest.importorskip("kenlm")
    assert Binary(path, path).tables
    ours = load_model(path)
    with monkeypatch.context() as patch:
        patch.setattr("loglin.lm.ngram.model.ProbingQueries", lambda _: KenlmQueries(path))
        theirs = load_model(path)
    sentences = [*random_text(0, prefix=prefix)[:40], *random_text(1, 40, 70, prefix), []]
    words, tokens = number_words(sentences)
    for bos in (False, True):
        expected = theirs.score_text(words, tokens, bos)
        np.testing.assert_array_equal(ours.score_text(words, tokens, bos), expected)
        for each in sentences[::9]:
            assert ours.ngram_lengths(each, bos) == theirs.ngram_lengths(each, bos)
            for eos in (False, True):
                line = " \t".join(each) + " x\r\n"
                assert ours.score(line, bos, eos) == pytest.approx(theirs.score(line, bos, eos), abs=1e-9)
    for model in (ours, theirs):
        np.testing.assert_array_equal(score_by_steps(model.scorer(words), tokens), expected)


@pytest.mark.parametrize(
    ("order", "prune", "prefix"), [(1, None, "w"), (2, None, "\udce9"), (4, (0, 1, 2), "w"), (6, None, "w")]
)
def test_gives_the_bits_of_kenlm(tmp_path, monkeypatch, order, prune, prefix):
    options = {"prune": prune} if prune else {}
    trained(tmp_path / "lm.bin", random_text(0, prefix=prefix), order=order, **options)
    assert_scores_as_kenlm(tmp_path / "lm.bin", monkeypatch, prefix)


def test_reads_the_files_of_build_binary(tmp_path, monkeypatch, kaldi):
    plain = trained(tmp_path / "lm.arpa", random_text(0))
    kaldi("build_binary -p 2.3 lm.arpa lm.bin && build_binary trie lm.arpa lm.trie", tmp_path)
    assert_scores_as_kenlm(tmp_path / "lm.bin", monkeypatch)
    assert load_model(tmp_path / "lm.trie").score("w0 w1 x w4") == pytest.approx(plain.score("w0 w1 x w4"))


@pytest.mark.parametrize(("column", "cause"), [(0, "no free slot"), (2, "out of range")])
def test_a_damaged_table_is_named(tmp_path, column, cause):
    trained(tmp_path / "lm.bin", random_text(0), order=2)
    data = bytearray((tmp_path / "lm.bin").read_bytes())
    (words,) = struct.unpack_from("=Q", data, HEADER.size)
    np.ndarray((table_size(words), 3), np.int32, data, HEADER.size + 28)[:, column] = 10**6
    (tmp_path / "bad.bin").write_bytes(data)
    with pytest.raises(InputError, match=f"bad.bin.*{cause}"):
        load_model(tmp_path / "bad.bin").score("w0")


def every_state(scorer, words, length=4):
    """The states of some random histories."""
    random, states = np.random.default_rng(0), [np.full(40, scorer.start(), np.int32)]
    for _ in range(length):
        states.append(scorer.advance(states[-1], random.geometric(0.3, 40).astype(np.int32) % words))
    return np.concatenate(states)


@pytest.mark.parametrize(("order", "prune"), [(1, None), (2, None), (4, None), (5, (0, 1, 2))])
def test_sums_over_successors_are_those_of_the_scores(tmp_path, order, prune):
    model = trained(tmp_path / "lm.bin", random_text(0), order=order, prune=prune)
    scorer = model.summing_scorer([*model.words, model.unknown])
    states, everything = every_state(scorer, len(model.words)), np.arange(-1, len(model.words) + 1)
    for subset in everything, everything[::3], everything[-1:], everything[:4]:
        scores = scorer.score(states.repeat(len(subset)), np.tile(subset, len(states)))
        expected = np.exp(scores, dtype=np.float64).reshape(len(states), -1).sum(axis=1)
        np.testing.assert_allclose(scorer.summer(subset)(states), expected, rtol=1e-5)


def test_words_are_drawn_with_their_probabilities(tmp_path):
    model, count = trained(tmp_path / "lm.bin", random_text(0, words=20), order=4), 20_000
    words = [*model.words, model.unknown]
    sampler, everything = model.sampler([*words, "stranger", "w0"]), np.arange(-1, len(words))
    for seed, state in enumerate(np.unique(every_state(sampler, len(words)))):
        drawn = sampler.draw(state.repeat(count), np.random.default_rng(seed))
        expected = count * np.exp(sampler.score(state.repeat(len(everything)), everything))
        assert (
            abs(np.bincount(drawn + 1, minlength=len(everything)) - expected) < 5 * expected**0.5 + 2
        ).all()
