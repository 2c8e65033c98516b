from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.io import store
from loglin.lm.load import load_model
from loglin.lm.protocol import END, LanguageModel
from loglin.lm.rnnme import Rnnme
from loglin.lm.rnnme.dynamic import adapting_scores
from tests.lm.rnnme.reference import KINDS, WORDS, random_model, random_text


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_sum_to_one(kind):
    scorer = random_model(kind).scorer(WORDS[1:])
    state, everything = ints(scorer.start()), np.arange(END, len(WORDS) - 1, dtype=np.int32)
    for word in (5, 0, 77, 5):
        scores = scorer.score(state.repeat(len(everything)), everything)
        assert np.exp(scores, dtype=float).sum() == pytest.approx(1, abs=1e-5)
        state = scorer.advance(state, ints(word))


@pytest.mark.parametrize("kind", KINDS)
def test_words_are_drawn_with_their_probabilities(kind):
    scorer, draws = random_model(kind).scorer([*WORDS[1:], "stranger"]), 40_000
    state, everything = scorer.advance(ints(0), ints(5)), np.arange(END, len(WORDS) - 1, dtype=np.int32)
    expected = draws * np.exp(scorer.score(state.repeat(len(everything)), everything), dtype=float)
    drawn = scorer.draw(state.repeat(draws), np.random.default_rng(0))
    assert (
        abs(np.bincount(drawn - END, minlength=len(expected)) - expected) < 5 * np.sqrt(expected + 1)
    ).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_score_does_not_depend_on_its_batch(kind):
    model, tokens = random_model(kind), random_text(np.arange(150) % 7) - 1
    together = model.score_text(WORDS[1:], tokens)
    np.testing.assert_array_equal(LanguageModel.score_text(model, WORDS[1:], tokens), together)
    np.testing.assert_array_equal(model.score_text(WORDS[1:], tokens[:10]), together[:10])


def test_a_sentence_longer_than_a_chunk_keeps_its_state():
    model, tokens = random_model("lstm"), random_text([9000]) - 1
    scorer = model.scorer(WORDS[1:])
    states = [scorer.start()]
    for word in tokens[:-1]:
        states.append(scorer.advance(ints(states[-1]), ints(word))[0])
    backwards = scorer.score(ints(*states)[::-1], tokens[::-1])
    np.testing.assert_array_equal(model.score_text(WORDS[1:], tokens), backwards[::-1])


def test_threads_share_a_model():
    model, tokens = random_model("lstm"), random_text([6] * 300)
    with ThreadPoolExecutor(3) as pool:
        for scores in pool.map(model.score_ids, [tokens] * 6):
            np.testing.assert_array_equal(scores, model.score_ids(tokens))


def test_words_that_it_lacks_are_the_unknown_word():
    model = random_model("lstm")
    assert model.score("w1 zebra w2") == model.score("w1 <unk> w2") != model.score("w1 w3 w2")
    assert "w1" in model
    assert "zebra" not in model


def test_bad_handles_and_words_are_refused():
    scorer = random_model("lstm").scorer(["w1"])
    state = scorer.advance(ints(0), ints(0))
    scorer.clear()
    for states, words in [(state, ints(0)), (ints(-1), ints(0)), (ints(0), ints(1)), (ints(0), ints(-2))]:
        with pytest.raises(IndexError):
            scorer.score(states, words)
    assert len(scorer.score(ints(), ints())) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_scores_the_same(kind, tmp_path):
    model = random_model(kind)
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").score("w3 w40 w3") == model.score("w3 w40 w3")


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("table", np.zeros(5, np.float32)),
        ("class_start", ints(0, 1, 400, 23, 24, 95)),
        ("contexts", np.zeros(3, np.uint8)),
        ("words", np.frombuffer(b"</s>\na", np.uint8)),
    ],
)
def test_arrays_that_do_not_fit_are_refused(name, array, tmp_path):
    random_model("lstm").save(tmp_path / "model")
    stored = store.load(tmp_path / "model", "rnnme", 1)
    store.save(tmp_path / "model", "rnnme", 1, stored.header, stored.arrays | {name: array})
    with pytest.raises(InputError, match="not a valid model"):
        load_model(tmp_path / "model")


def test_dynamic_evaluation_learns_only_after_scoring():
    model, sentence = random_model("lstm"), ["w50", "w51", "w50", "w51", "w7"]
    static = model.score(sentence) * np.log(10)
    totals = [scores.sum() for scores in adapting_scores(model, [sentence] * 4)]
    assert totals[0] == pytest.approx(static)
    assert (np.diff(totals) > 0).all()
    assert model.score(sentence) * np.log(10) == static


def test_an_empty_class_is_never_drawn():
    model = random_model(next(iter(KINDS)))
    arrays = model.arrays | {"class_start": ints(0, 0, 4, 23, len(WORDS), len(WORDS))}
    scorer = Rnnme(model.architecture, arrays, WORDS).scorer(WORDS[1:])
    everything, draws = np.arange(END, len(WORDS) - 1, dtype=np.int32), 20_000
    shares = np.exp(scorer.score(np.zeros_like(everything), everything), dtype=float)
    drawn = scorer.draw(np.zeros(draws, np.int32), np.random.default_rng(0))
    assert shares.sum() < 0.99
    assert np.bincount(drawn - END, minlength=len(shares)) / draws == pytest.approx(
        shares / shares.sum(), abs=0.01
    )
