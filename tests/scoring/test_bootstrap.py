import json
import re

import numpy as np
import pytest
from scipy.stats import binom

from loglin.errors import LoglinError
from loglin.scoring.bootstrap import paired_bootstrap, wer_interval
from loglin.scoring.wer import Counts


def one_word_each(errors):
    return {str(key): Counts(words=1, substitutions=int(wrong)) for key, wrong in enumerate(errors)}


@pytest.mark.parametrize("draws_a_kind", [1, 1000], ids=["by kind", "by unit"])
def test_the_interval_is_the_binomial_one_for_single_words(monkeypatch, draws_a_kind):
    monkeypatch.setattr("loglin.scoring.bootstrap.DRAWS_A_KIND", draws_a_kind)
    interval = wer_interval(one_word_each(np.arange(400) < 100))
    np.testing.assert_allclose(interval, binom.ppf([0.025, 0.975], 400, 0.25) / 4, atol=0.26)


def test_pairing_finds_a_difference_that_the_intervals_hide():
    first, second = one_word_each(np.arange(400) < 100), one_word_each(np.arange(400) < 97)
    comparison = paired_bootstrap(first, second)
    assert wer_interval(second).high > wer_interval(first).low
    assert comparison.difference == -0.75
    tie = (1 - 3 / 400) ** 400  # no draw hits one of the three utterances that differ
    assert comparison.probability_of_improvement == pytest.approx(1 - tie, abs=0.01)
    assert comparison.p_value == pytest.approx(2 * tie, abs=0.02)


def test_each_draw_is_divided_by_its_own_words():
    counts = {str(size): Counts(words=4 * size, deletions=size) for size in range(1, 30)}
    assert wer_interval(counts) == (25, 25)


def test_a_system_is_no_better_than_itself():
    counts = one_word_each([1, 0, 1])
    assert paired_bootstrap(counts, counts) == (0, (0, 0), 0, 1)
    with pytest.raises(LoglinError, match="same references"):
        paired_bootstrap(counts, one_word_each([1, 0]))


def test_against_kaldi(kaldi, loglin, tmp_path):
    random = np.random.default_rng(1)
    words = random.integers(50, size=(150, 12))
    for name, rate in ("ref", 0), ("a", 0.2), ("b", 0.19):
        heard = np.where(random.random(words.shape) < rate, 99, words)
        (tmp_path / name).write_text(
            "".join(f"u{i:03} {' '.join(map(str, w))}\n" for i, w in enumerate(heard))
        )
    theirs = re.findall(r"\d+\.\d+", kaldi("compute-wer-bootci ark:ref ark:a ark:b", tmp_path))
    ours = json.loads(loglin("wer", *(tmp_path / name for name in ("ref", "a", "b")), "--json"))
    figures = [ours["wer"], *ours["interval"], ours["second"]["wer"], *ours["second"]["interval"]]
    np.testing.assert_allclose(figures, list(map(float, theirs[:6])), atol=0.15)
    assert 100 * ours["comparison"]["probability_of_improvement"] == pytest.approx(float(theirs[6]), abs=2)
