"""What learning does with the gradients, which test_kernels.py checks."""

from dataclasses import replace

import numpy as np
import pytest

from loglin import kernels
from loglin.lm.corpus import TextCorpus
from loglin.lm.rnnme import dynamic, training
from loglin.lm.rnnme.architecture import writable_copy
from loglin.lm.rnnme.defaults import LearningRates
from loglin.lm.rnnme.initial import initial_statistics, new_model
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions
from tests.lm.rnnme.reference import WORDS, log_probabilities, random_model, random_text
from tests.lm.rnnme.test_kernels import STILL, kernel_gradients, learner_of

KERNEL = kernels.load("rnnme", "portable")  # its products are never rounded to bfloat16


def after_one_batch(model, tokens, rates):
    learner, arrays, _ = learner_of(KERNEL, model, 1, len(tokens))
    learner.learn(tokens, 0, rates, 1, 0)
    return arrays


def test_the_first_steps_of_adam_and_adagrad():
    model, tokens = random_model("lstm"), random_text([5, 2])
    gradients = kernel_gradients(KERNEL, model, tokens, 1)
    found = after_one_batch(model, tokens, replace(STILL, dense=0.01, rows=0.2, decay=0.1))
    for name, kept in ("cell", 0.9), ("projection", 0.9), ("cell_bias", 1):
        step = 0.01 * gradients[name] / (abs(gradients[name]) + 1e-4)
        np.testing.assert_allclose(found[name], kept * model.arrays[name] - step, atol=1e-4)
    slope = gradients["output_bias"]
    step = 0.2 * slope / np.sqrt(0.3 + slope**2)
    np.testing.assert_allclose(found["output_bias"], model.arrays["output_bias"] - step, atol=2e-3)


def test_only_the_rows_of_the_softmaxes_in_use_decay():
    model = random_model("lstm")
    expected = model.arrays["output"].copy()
    expected[4:23] *= 0.9  # the class of word 10
    expected[len(WORDS) :] *= 0.9
    found = after_one_batch(model, np.int32([10, 0]), replace(STILL, decay=0.1))
    np.testing.assert_allclose(found["output"], expected, rtol=1e-6)


def test_dropout_keeps_the_mean_of_the_outputs():
    model, tokens = random_model("compressed"), np.tile(np.int32([10, 0]), 150)
    model.arrays["output"][:] = 0  # so that the errors do not depend on the outputs
    plain, dropped = (kernel_gradients(KERNEL, model, tokens, 150, share)["output"] for share in (0, 0.5))
    assert 0 < np.linalg.norm(dropped - plain) < 0.2 * np.linalg.norm(plain)


def test_dropped_features_count_for_nothing():
    model, tokens = random_model("maximum entropy"), random_text([5, 2])
    learner = KERNEL.Learner(
        KERNEL.Network(model.architecture, model.arrays), initial_statistics(model, False), 1, 9, 0, 1
    )
    bare = model.arrays | {"table": 0 * model.arrays["table"]}
    expected = -log_probabilities(model.architecture, bare, tokens).sum()
    assert learner.learn(tokens, 0, STILL, 1, 0)[0] == pytest.approx(expected, rel=1e-5)


def test_a_context_has_features_from_min_count_on(tmp_path):
    (tmp_path / "text").write_text("twice x\n" * 2 + "thrice x\n" * 3)
    with TextCorpus([tmp_path / "text"]) as corpus:
        model = new_model([corpus], ModelOptions(hidden=0, order=2, min_count=3), 0, lambda sizes: None)
    before = model.word_scores(["twice x", "thrice x"])
    model.arrays["table"][:] = np.random.default_rng(0).normal(size=model.arrays["table"].shape)
    after = model.word_scores(["twice x", "thrice x"])
    assert [old[1] != new[1] for old, new in zip(before, after, strict=True)] == [False, True]


def test_rates_warm_up_and_then_fall_evenly_to_zero(texts, tmp_path, monkeypatch):
    factors, scaled = [], LearningRates.scaled
    monkeypatch.setattr(
        LearningRates, "scaled", lambda rates, factor: factors.append(factor) or scaled(rates, factor)
    )
    options = TrainingOptions(epochs=2, streams=5, bptt=21, threads=1)  # 100 equal batches an epoch
    training.train([texts / "train"], texts / "valid", tmp_path / "model", ModelOptions(hidden=0), options)
    done = (np.arange(200) + 0.5) / 200
    np.testing.assert_allclose(factors, np.minimum(done / 0.02, 1 - done), atol=1e-6)


def test_dynamic_evaluation_scores_with_all_that_it_has_learned():
    model, words = random_model("lstm"), ["w50", "w51", "w7"]
    arrays, tokens = writable_copy(model.arrays), model.numbering(words)
    kernel = kernels.load("rnnme")
    network, statistics = kernel.Network(model.architecture, arrays), initial_statistics(model, True)
    kernel.Learner(network, statistics, 1, 4, 0, 0).learn(tokens, 0, dynamic.RATES, 1, 0)
    _, second = dynamic.adapting_scores(model, [words, words])
    np.testing.assert_allclose(second, log_probabilities(model.architecture, arrays, tokens), atol=1e-4)
