from dataclasses import replace

import numpy as np
import pytest

from loglin import kernels
from loglin.lm.rnnme.architecture import writable_copy
from loglin.lm.rnnme.defaults import LearningRates
from loglin.lm.rnnme.initial import initial_statistics
from tests.lm.rnnme.reference import KINDS, log_probabilities, random_model, random_text

STILL = LearningRates(0, 0, 0, 0)
STEP = 2e-4


def learner_of(kernel, model, streams, steps, dropout=0):
    arrays, statistics = writable_copy(model.arrays), initial_statistics(model, trained=False)
    network = kernel.Network(model.architecture, arrays)
    return kernel.Learner(network, statistics, streams, steps, dropout, dropout), arrays, statistics


def kernel_gradients(kernel, model, tokens, streams, dropout=0):
    """Adam's first mean is a tenth of the gradient, and AdaGrad with a vast sum is plain descent."""
    learner, arrays, statistics = learner_of(kernel, model, streams, len(tokens) // streams, dropout)
    for name in ("word_inputs", "output", "output_bias"):
        statistics[name][:] = 1e12
    learner.learn(tokens, 0, replace(STILL, rows=1e6 * STEP), 1, 0)
    gradients = {name: 10 * statistics[name][0] for name in ("cell", "cell_bias", "projection")}
    # The table changes within a batch, which would disturb the other gradients.
    learner, table_run, _ = learner_of(kernel, model, streams, len(tokens) // streams, dropout)
    learner.learn(tokens, 0, replace(STILL, table=STEP), 1, 0)
    arrays["table"] = table_run["table"]
    for name in ("word_inputs", "output", "output_bias", "table"):
        gradients[name] = (model.arrays[name] - arrays[name]) / STEP
    return {name: gradient for name, gradient in gradients.items() if gradient.size}


@pytest.mark.parametrize("kind", KINDS)
def test_scores_equal_the_reference(kind, variant):
    kernel, model = kernels.load("rnnme", variant), random_model(kind)
    tokens = random_text([0, 1, 30, *[2, 5, 3] * 8])
    scores = np.empty(len(tokens), np.float32)
    scorer = kernel.Scorer(kernel.ScoringWeights(kernel.Network(model.architecture, model.arrays)))
    scorer.score_text(tokens, scores)
    np.testing.assert_allclose(scores, log_probabilities(model.architecture, model.arrays, tokens), atol=3e-5)


@pytest.mark.parametrize("streams", [1, 9])  # the larger batch goes through packed products
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_equal_finite_differences(kind, streams):
    model, tokens = random_model(kind), random_text([5, 2] * streams)

    def loss_at(name, change):
        arrays = model.arrays | {name: model.arrays[name] + change}
        return -log_probabilities(model.architecture, arrays, tokens).sum()

    exact = kernel_gradients(kernels.load("rnnme", "portable"), model, tokens, streams)
    random = np.random.default_rng(0)
    for name, gradient in exact.items():
        # Along the gradient a wrong scale shows, and along a random direction a missing part does.
        for direction in (gradient.astype(float), random.normal(size=gradient.shape)):
            slope = (loss_at(name, 1e-6 * direction) - loss_at(name, -1e-6 * direction)) / 2e-6
            tolerance = 0.01 * np.linalg.norm(gradient) * direction.std()
            assert np.vdot(gradient, direction) == pytest.approx(slope, rel=0.005, abs=tolerance), name


@pytest.mark.parametrize("kind", KINDS)
def test_every_variant_finds_the_same_gradients(kind, variant):
    model, tokens = random_model(kind), random_text([5, 2] * 47)
    exact = kernel_gradients(kernels.load("rnnme", "portable"), model, tokens, 47, dropout=0.2)
    found = kernel_gradients(kernels.load("rnnme", variant), model, tokens, 47, dropout=0.2)
    for name, gradient in exact.items():
        assert np.linalg.norm(found[name] - gradient) < 0.02 * np.linalg.norm(gradient), name


@pytest.mark.parametrize("streams", [1, 67])  # the larger batch is summed in two parts
def test_a_large_cell_finds_nearly_the_same_gradients_in_bytes(streams, variant):
    model, tokens = random_model("large"), random_text([5, 2] * streams)
    exact = kernel_gradients(kernels.load("rnnme", "portable"), model, tokens, streams)
    found = kernel_gradients(kernels.load("rnnme", variant), model, tokens, streams)
    for name, gradient in exact.items():
        assert np.linalg.norm(found[name] - gradient) < 0.06 * np.linalg.norm(gradient), name
    assert not found["projection"][203:].any() and not found["projection"][:, 197:].any()


@pytest.mark.parametrize("pattern", ["equal", "opposite", "peaks", "one block", "one half"])
def test_sums_of_bytes_do_not_overflow_where_all_products_agree(pattern, variant):
    kernel, model = kernels.load("rnnme", variant), random_model("large")
    places = np.arange(model.architecture.width)
    shapes = {"peaks": np.isin(places, (0, 8)), "one block": places < 128, "one half": places % 32 < 16}
    shape = shapes.get(pattern, 1) * (places < model.architecture.projection)
    arrays = writable_copy(model.arrays)
    arrays["output"][:] = shape * arrays["output"][:, :1]
    arrays["cell"][: len(places)] = np.outer(shape, arrays["cell"][0]) / shape.sum()
    arrays["cell"] *= -30 if pattern == "opposite" else 30
    arrays["cell"][len(places) :] = 0
    tokens = random_text([9] * 4)
    scores = np.empty(len(tokens), np.float32)
    scorer = kernel.Scorer(kernel.ScoringWeights(kernel.Network(model.architecture, arrays), rounded=True))
    scorer.score_text(tokens, scores)
    np.testing.assert_allclose(scores, log_probabilities(model.architecture, arrays, tokens), 0.05, 0.2)


def test_sampled_small_errors_have_the_exact_gradient_as_their_mean():
    kernel, model, tokens = kernels.load("rnnme", "portable"), random_model("lstm"), random_text([5, 2])
    rare = np.setdiff1d(np.arange(model.architecture.words), tokens)
    model.arrays["output_bias"][rare] -= 8
    changes = []
    for seed in range(300):
        learner, arrays, statistics = learner_of(kernel, model, 1, len(tokens))
        arrays["output"][rare] = 0  # so that the least change shows
        statistics["output"][:] = statistics["output_bias"][:] = 1e12
        learner.learn(tokens, 0, replace(STILL, rows=1e6 * STEP), 1, seed)
        changes.append(-arrays["output"][rare] / STEP)
    start = writable_copy(model.arrays)
    start["output"][rare] = 0
    mean, direction = np.mean(changes, axis=0), np.zeros(start["output"].shape)
    direction[rare] = 1e-3 * mean / np.linalg.norm(mean)
    above, below = (
        -log_probabilities(model.architecture, start | {"output": start["output"] + step}, tokens).sum()
        for step in (direction, -direction)
    )
    assert (above - below) / 2e-3 == pytest.approx(np.linalg.norm(mean), rel=0.1)
    assert np.count_nonzero(changes[0]) < np.count_nonzero(mean) / 2


def test_rounded_scores_are_near_the_reference_whatever_their_batch(variant):
    kernel, model = kernels.load("rnnme", variant), random_model("large")
    tokens = random_text([30, *[2, 5, 3] * 8])
    scorer = kernel.Scorer(kernel.ScoringWeights(kernel.Network(model.architecture, model.arrays), True))
    scores, alone = np.empty(len(tokens), np.float32), np.empty(31, np.float32)
    scorer.score_text(tokens, scores)
    scorer.score_text(tokens[:31], alone)
    errors = scores - log_probabilities(model.architecture, model.arrays, tokens)
    assert np.sqrt(np.mean(errors**2)) < 0.06
    np.testing.assert_allclose(alone, scores[:31], atol=1e-5)


def test_gradient_under_dropout_is_that_of_its_own_loss():
    kernel, model, tokens = kernels.load("rnnme", "portable"), random_model("lstm"), random_text([5, 2] * 4)
    gradients = kernel_gradients(kernel, model, tokens, 4, dropout=0.4)
    for name in ("cell", "output"):
        direction, losses = gradients[name] / np.linalg.norm(gradients[name]), []
        for change in (0.01, -0.01):
            learner, arrays, _ = learner_of(kernel, model, 4, 9, dropout=0.4)
            arrays[name] += change * direction
            losses.append(learner.learn(tokens, 0, STILL, 1, 0)[0])
        assert (losses[0] - losses[1]) / 0.02 == pytest.approx(np.linalg.norm(gradients[name]), rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_state_is_carried_between_batches_and_a_short_stream_is_padded(kind):
    model, tokens = random_model(kind), random_text([10, 10, 8])
    learner, _, _ = learner_of(kernels.load("rnnme", "portable"), model, 3, 4)
    loss, count = np.sum([learner.learn(tokens, step, STILL, 1, 0) for step in (0, 4, 8)], axis=0)
    assert count == len(tokens)
    assert loss == pytest.approx(-log_probabilities(model.architecture, model.arrays, tokens).sum(), rel=1e-5)


def test_narrow_products_neither_overflow_nor_lose_small_values(variant):
    """Equal weights make the largest sums, and the outputs' errors here span twelve orders of magnitude."""
    model, tokens = random_model("lstm alone"), random_text([5, 2] * 12)
    model.arrays["cell"][model.arrays["cell"] != 0] = 0.05
    model.arrays["output"][:, :65] *= np.logspace(-12, 0, 65, dtype=np.float32)
    exact, found = (
        kernel_gradients(kernels.load("rnnme", name), model, tokens, 12)["projection"]
        for name in ("portable", variant)
    )
    assert (np.linalg.norm(found - exact, axis=0) <= 0.05 * np.linalg.norm(exact, axis=0)).all()
