import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from loglin import kernels

SHAPES = [(1, 1, 2), (7, 5, 3), (13, 70, 67), (25, 131, 130)]  # frames, features, classes


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("dim", [1, 4, 17, 45])
def test_products_and_standardising(variant, dim):
    expansion, inputs = kernels.load("expansion", variant), normal(5, dim)
    rows, columns = np.triu_indices(dim)
    out = np.full((5, len(rows) + 3), 7, np.float32)
    expansion.products(inputs, out, 2)
    expected = np.pad(inputs[:, rows] * inputs[:, columns], ((0, 0), (2, 1)), constant_values=7)
    np.testing.assert_array_equal(out, expected)
    mean, scale = normal(2, out.shape[1])
    expansion.standardise(out, mean, scale)
    np.testing.assert_allclose(out, (expected - mean) * scale, atol=1e-5)


@pytest.mark.parametrize("dim", [3, 45, 70])
def test_projection_draws_a_transform_for_each_run(variant, dim):
    expansion = kernels.load("expansion", variant)
    source, transforms = normal(500), normal(3, 21, 128)
    starts = np.random.default_rng(0).integers(481, size=50)
    out = np.empty((50, dim), np.float32)
    expansion.project(source, starts, transforms, 5, out)
    for i, start in enumerate(starts):
        window = np.r_[source[start : start + 20], 1].astype(np.float64)
        np.testing.assert_allclose(out[i], window @ transforms[(5 + i) // 12 % 3, :, :dim], atol=1e-4)


@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("classes", [1, 2, 32, 67])
def test_softmax_and_errors(variant, classes, spread):
    posteriors, scores = kernels.load("posteriors", variant), spread * normal(9, classes)
    labels = (np.arange(9) % classes).astype(np.int32)
    expected = log_softmax(scores.astype(np.float64), axis=1)
    logs = scores.copy()
    posteriors.log_softmax(logs)
    np.testing.assert_allclose(logs, expected, rtol=1e-6, atol=1e-5)
    assert posteriors.errors(scores, labels) == pytest.approx(-expected[np.arange(9), labels].sum(), abs=1e-4)
    np.testing.assert_allclose(scores, np.exp(expected) - np.eye(classes)[labels], atol=1e-6)


def dense(classes, errors, width):
    matrix = np.zeros((len(classes), width + 1))  # -1 falls in the spare column
    np.add.at(matrix, (np.arange(len(classes))[:, None], classes), errors)
    return matrix[:, :width]


@pytest.mark.parametrize("classes", [2, 33, 150])
def test_sampled_errors_are_unbiased(variant, classes):
    row, count = 2 * normal(classes), 2000
    chosen, errors = np.zeros((count, 9), np.int32), np.zeros((count, 9), np.float32)
    phases = (np.arange(count, dtype=np.float32) + 0.5) / count
    labels = np.ones(count, np.int32)
    kernels.load("posteriors", variant).sample_errors(
        np.tile(row, (count, 1)), labels, phases, chosen, errors
    )
    expected = softmax(row.astype(np.float64)) - np.eye(classes)[1]
    np.testing.assert_allclose(dense(chosen, errors, classes).mean(axis=0), expected, atol=2e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_sampling_a_diverged_model_stays_in_bounds(variant, value):
    chosen, errors = np.zeros((1, 9), np.int32), np.zeros((1, 9), np.float32)
    scores, labels, phases = (
        np.full((1, 40), value, np.float32),
        np.zeros(1, np.int32),
        np.ones(1, np.float32),
    )
    kernels.load("posteriors", variant).sample_errors(scores, labels, phases, chosen, errors)
    assert chosen.min() >= -1
    assert chosen.max() < 40


def quantise(variant, frames, width, classes):
    quantised = kernels.load("quantised", variant)
    features, parameters = normal(frames, width + 1), normal(classes, width + 1, seed=1)
    features[:, -1] = 1
    balance = np.exp(0.2 * normal(width))
    room = quantised.Features(frames, balance)
    room.fill(features, 0)
    return features, parameters, room, quantised.Weights(parameters, balance)


def assert_scores(weights, room, features, parameters):
    out = np.empty((len(features), len(parameters)), np.float32)
    weights.score(room, 0, out)
    lengths = np.outer(np.linalg.norm(features, axis=1), np.linalg.norm(parameters, axis=1))
    error = (out - features.astype(np.float64) @ parameters.T) / lengths
    assert np.abs(error).max() < 0.08 / np.sqrt(features.shape[1])


@pytest.mark.parametrize("shape", SHAPES)
def test_quantised_scores(variant, shape):
    features, parameters, room, weights = quantise(variant, *shape)
    assert_scores(weights, room, features, parameters)


@pytest.mark.parametrize("shape", SHAPES)
def test_descent_steps_and_quantises_again(variant, shape):
    frames, _, classes = shape
    features, parameters, room, weights = quantise(variant, *shape)
    chosen = np.random.default_rng(0).integers(classes, size=(frames, 4)).astype(np.int32)
    chosen[::2, 2:] = -1
    errors, anchor = normal(frames, 4), normal(*parameters.shape, seed=2)
    gradient = dense(chosen, errors, classes).T @ features / frames
    gradient[:, :-1] += 0.5 * (parameters - anchor)[:, :-1]
    gradient[:, -1] *= 0.1
    expected = parameters - 0.7 * gradient
    for part in range(3):
        weights.descend(parameters, anchor, room, chosen, errors, 0.7, 0.1, 0.5, part, 3)
    np.testing.assert_allclose(parameters, expected, atol=0.02)
    np.testing.assert_allclose(parameters[:, -1], expected[:, -1], atol=1e-6)
    assert_scores(weights, room, features, parameters)
