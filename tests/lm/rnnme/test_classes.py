import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loglin import kernels
from loglin.lm.rnnme import classes


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=40), st.integers(1, 50), st.booleans())
def test_frequency_classes_follow_rnnlms_walk(counts, number, square_root):
    shares = [count / sum(counts) for count in counts]
    if square_root:
        shares = np.sqrt(shares) / np.cumsum(np.sqrt(shares))[-1]
    expected, current = [], 0
    for total in np.cumsum(shares):
        expected.append(current)
        current += min(total, 1) > (current + 1) / number and current < number - 1
    starts = classes.frequency_starts(np.array(counts), number, square_root)
    assert np.repeat(np.arange(number), np.diff(starts)).tolist() == expected
    assert np.bincount(classes.by_frequency(np.array(counts), number)).all()


def test_clustering_finds_parts_of_speech(variant, monkeypatch):
    monkeypatch.setattr(classes, "clustering", kernels.load("clustering", variant))
    random = np.random.default_rng(0)
    parts = random.permutation(np.arange(1, 41)).reshape(4, 10)
    sentences = np.column_stack([*(random.choice(part, 500) for part in parts), np.zeros(500)])
    word_class = classes.by_clustering([sentences.ravel().astype(np.int32)], 41, 5)
    assert word_class[0] == 0
    assert sorted(word_class[parts].tolist()) == [[group] * 10 for group in (1, 2, 3, 4)]
