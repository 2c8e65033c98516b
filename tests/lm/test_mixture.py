import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lm.evaluate import perplexity, tune_mixture
from loglin.lm.mixture import Mixture
from loglin.lm.protocol import number_words, score_by_steps
from loglin.lm.shortlist import Shortlist
from tests.lm.helpers import random_text, total_probability, trained, write_text

WORDS = [f"w{i}" for i in range(50)]
PROBES = random_text(9, sentences=100)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    return [trained(directory / f"{n}.bin", random_text(n), WORDS, order=n) for n in (2, 3, 4)]


def assert_is_sound(model):
    for history in ([], ["w0"], ["w40", "stranger"], *PROBES[:5]):
        assert total_probability(model, history) == pytest.approx(1, abs=1e-5)
    words, tokens = number_words(PROBES)
    scorer = model.scorer(words)
    for _ in range(2):  # again after its states are cleared
        np.testing.assert_allclose(score_by_steps(scorer, tokens), model.score_text(words, tokens), atol=1e-5)


@pytest.mark.parametrize("weights", [(0.5, 0.3, 0.2), (0, 1, 0)])
def test_mixes_word_by_word(models, weights):
    mixture = Mixture(models, weights)
    parts = [10 ** np.concatenate(model.word_scores(PROBES)) for model in models]
    np.testing.assert_allclose(
        10 ** np.concatenate(mixture.word_scores(PROBES)), np.dot(weights, parts), rtol=1e-5
    )
    assert mixture.order == 4
    assert_is_sound(mixture)


def test_sums_to_one_though_vocabularies_and_unknown_tokens_differ(models, tmp_path):
    other = trained(tmp_path / "lm.bin", random_text(5), [*WORDS[:10], "w55"], "<OOV>")
    mixture = Mixture([models[0], other])
    assert sorted(mixture.words) == sorted([*WORDS, "w55"])
    assert [unknown for _, _, unknown in mixture.full_scores("w55 w40 <OOV> x")] == [0, 0, 1, 1, 0]
    for history in ([], ["w40"]):
        assert total_probability(mixture, history) == pytest.approx(1, abs=1e-3)  # but for the spare <unk>


@pytest.mark.parametrize("weights", [(1,), (0.5, 0.6), (1.5, -0.5), (float("nan"), 1)])
def test_refuses_bad_weights(models, weights):
    with pytest.raises(LoglinError, match="weights"):
        Mixture(models[:2], weights)


def test_tuned_weights_beat_a_grid(models, tmp_path):
    text = write_text(tmp_path / "dev", PROBES)
    tuned = perplexity(tune_mixture(models[:2], text), text).perplexity
    grid = [perplexity(Mixture(models[:2], (w, 1 - w)), text).perplexity for w in np.linspace(0, 1, 21)]
    assert tuned <= min(grid) + 1e-4 < grid[10]


@pytest.mark.parametrize("size", [5, 45, 50])
def test_a_shortlist_leaves_other_words_to_the_ngram(models, tmp_path, size):
    short = trained(tmp_path / "short.bin", random_text(7), WORDS[:size], order=2)
    model = Shortlist(short, models[1])
    assert_is_sound(model)
    assert model.score("w0 w2") == pytest.approx(short.score("w0 w2"))
    ratios = [each.score("w0 w49", eos=False) - each.score("w0 x", eos=False) for each in (model, models[1])]
    assert (ratios[0] == pytest.approx(ratios[1], abs=1e-5)) == (size < 50)
