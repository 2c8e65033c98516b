"""Indices past 2^32 slots and 2^21 words. Pages that are never touched cost nothing."""

import gzip

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.kernels.probing import insert, make_slots
from loglin.kernels.simd import rnnme as kernel
from loglin.lm import corpus, select
from loglin.lm.ngram.bigram import BigramCounts
from loglin.lm.ngram.counting import NgramCounts
from loglin.lm.ngram.estimate import KneserNey
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.rnnme import initial
from loglin.lm.rnnme.architecture import Architecture
from loglin.lm.rnnme.defaults import LearningRates
from loglin.lm.rnnme.options import ModelOptions
from loglin.lm.vocabulary import Vocabulary
from tests.lm.helpers import kneser_ney, random_text, write_text
from tests.lm.rnnme.reference import table_starts

WORDS = 2**21 + 64


def test_an_rnnme_learns_and_scores_in_the_slots_that_the_hash_names(tmp_path):
    size, slots = 2048, 2**33 + 10**9
    class_start = np.r_[np.arange(0, WORDS, size), WORDS].astype(np.int32)
    sizes = Architecture("sigmoid", WORDS, len(class_start) - 1, 1, 0, 1, 3, slots)

    def sparse(name, shape, dtype=np.float32):
        return (
            np.memmap(tmp_path / name, dtype, "w+", shape=shape) if np.prod(shape) else np.zeros(shape, dtype)
        )

    arrays = {name: sparse(name, shape) for name, shape in sizes.shapes.items()}
    network = kernel.Network(sizes, arrays | {"class_start": class_start, "contexts": np.zeros(0, np.uint8)})
    statistics = {
        name: np.zeros((2, *sizes.shapes[name]), np.float32) for name in ("cell", "cell_bias", "projection")
    }
    statistics |= {
        name: np.ones(sizes.shapes[name][0], np.float32) for name in ("word_inputs", "output", "output_bias")
    }
    touched = np.zeros(-(-arrays["table"].size // kernel.BLOCK), np.uint8)
    tokens = np.array([WORDS - 1, 63, WORDS - 2, 62, 0], np.int32)  # pairs that are equal modulo 2^21
    kernel.Learner(network, statistics, 1, 8, 0, 0, touched).learn(tokens, 0, LearningRates(0, 0, 1, 0), 1, 0)
    scores = np.empty(len(tokens), np.float32)
    kernel.Scorer(kernel.ScoringWeights(network)).score_text(tokens, scores)

    history, blocks = [0, 0], set()
    for word, score in zip(tokens.tolist(), scores, strict=True):
        group, expected = word // size, 0
        for which, width, target in (
            (None, sizes.classes, group),
            (group, min(size, WORDS - group * size), word % size),
        ):
            starts = table_starts(sizes, history, which)
            assert arrays["table"][starts[-1] + target] > 0.5
            logits = sum(arrays["table"][start : start + width].astype(float) for start in starts)
            expected += logits[target] - np.log(np.exp(logits).sum())
            blocks |= {slot // kernel.BLOCK for start in starts for slot in range(start, start + width)}
        assert score == pytest.approx(expected, abs=1e-4)
        history = [word, history[0]]
    assert np.flatnonzero(touched.view(bool)).tolist() == sorted(blocks)
    assert max(blocks) * kernel.BLOCK > 2**33

    agreed, changed = sparse("agreed", sizes.shapes["table"]), np.array([max(blocks)])
    changes = np.empty((1, kernel.BLOCK + 1), np.float32)
    kernel.collect_changes(arrays["table"], agreed, touched, changed, changes)
    kernel.apply_changes(arrays["table"], agreed, changed, 2 * changes)
    assert changes[0, 0]
    np.testing.assert_allclose(
        agreed[max(blocks) * kernel.BLOCK :][: kernel.BLOCK], changes[0, :-1], rtol=1e-5
    )
    for path in tmp_path.iterdir():
        path.unlink()


def test_an_ngram_keeps_apart_words_that_are_equal_modulo_two_to_the_21():
    words = ["</s>", "<unk>", *map(str, range(2, WORDS))]
    lines = [[int(word[1:]) for word in line] for line in random_text(0)]
    lines = [[2 + word // 2 + word % 2 * 2**21 for word in line] for line in lines]
    ids = np.array([word for line in lines for word in (*line, 0)], np.int32)
    vocabulary = Vocabulary(words, counts=np.bincount(ids, minlength=WORDS))
    counts = NgramCounts([ids], vocabulary, NgramOptions(order=3, threads=1, memory="2G"))
    model = KneserNey(counts)
    tables, found = model.estimate(), {}
    for part in tables.parts[2]:
        grams = part()
        names = (tuple(tables.words[word] for word in row[::-1]) for row in grams.words.tolist())
        found |= zip(names, (-np.abs(grams.scores)).tolist(), strict=True)
    discounts = [discount[1:].tolist() for discount in model.discounts]
    expected = kneser_ney([map(str, line) for line in lines], 3, discounts, [0, 0, 0], WORDS)
    assert found == pytest.approx(
        {gram: score for gram, score in expected.items() if len(gram) == 3}, abs=1e-5
    )


def test_a_probing_table_of_more_than_two_to_the_32_slots():
    size, bits = 2**35 + 7, 26
    start = size >> bits << bits
    keys = np.array([3 * size + start + 2, 5 * size + start + 2, start + 6], np.uint64)
    slots, homes = make_slots(keys, [np.array([7, 8, 9], np.int32)], size, bits)
    part = np.zeros((7, 3), np.int32)
    assert homes.tolist() == [size >> bits] * 3
    assert not len(insert(part, start, size, slots, False))
    assert part[:, 2].tolist() == [0, 0, 7, 8, 0, 0, 9]


def test_selection_in_little_memory_takes_more_passes_to_the_same_result(tmp_path, monkeypatch):
    text, dev = (write_text(tmp_path / str(seed), random_text(seed)) for seed in (0, 1))
    ranges, count = set(), BigramCounts.of
    monkeypatch.setattr(BigramCounts, "of", lambda ids, words=None: ranges.add(words) or count(ids, words))
    monkeypatch.setattr(select, "BIGRAM_BYTES", 100_000)

    def run(memory):
        return select.select_text([text], dev, tmp_path / "out", select.SelectOptions(memory=memory)).trials

    whole = run("1G")
    assert ranges == {None}
    with pytest.raises(LoglinError, match=r"needs `memory` (\d+M)") as refusal:
        run("70M")
    assert run(str(refusal.value).split()[4]) == whole
    assert len(ranges) > 5


def test_the_size_of_a_text_is_estimated_from_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "SMALL_TEXT_BYTES", 0)
    monkeypatch.setattr(corpus, "SAMPLE_BYTES", 1 << 18)
    words = np.random.default_rng(0).integers(ord("a"), ord("z"), (200_000, 5), np.uint8)
    words[:, -1] = ord(" ")
    (tmp_path / "text").write_bytes(words.data)
    (tmp_path / "text.gz").write_bytes(gzip.compress(words.data, 1))
    assert corpus.estimate_tokens([tmp_path / "text", "-"]) == pytest.approx(
        corpus.SAFETY_FACTOR * 200_000, rel=0.01
    )
    assert 50_000 < corpus.estimate_tokens([tmp_path / "text.gz"]) < 200_000


def test_contexts_are_counted_alike_in_several_passes(tmp_path, monkeypatch):
    def frequent():
        with corpus.TextCorpus([write_text(tmp_path / "text", random_text(0))]) as text:
            options = ModelOptions(hidden=1, table=1e-4, class_method="frequency")
            return initial.new_model([text], options, 0, lambda _: None).arrays["contexts"]

    whole = frequent()
    monkeypatch.setattr(initial, "FEWEST_COUNTERS", 1)
    assert whole.any()
    np.testing.assert_array_equal(frequent(), whole)
