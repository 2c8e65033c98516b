import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import multivariate_normal

from loglin.errors import LoglinError
from loglin.linear import gaussians
from loglin.linear.frames import Frames, Projections
from loglin.optim.objective import Batch
from tests.linear.helpers import blobs, fitted_map, problem, reference_value


def test_derivatives_match_finite_differences():
    objective, step = problem(), 1e-3
    random = np.random.default_rng(0)
    objective.anchor = random.normal(size=objective.anchor.shape).astype(np.float32)
    point = 0.3 * random.normal(size=objective.anchor.shape)
    found, here = objective.evaluate(point, diagonal=True), reference_value(objective, point)
    assert found.value == pytest.approx(here, abs=1e-6)
    assert objective.value(point) == pytest.approx(here, abs=1e-6)
    for place in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[place] = step
        above, below = reference_value(objective, point + nudge), reference_value(objective, point - nudge)
        assert found.gradient[place] == pytest.approx((above - below) / (2 * step), abs=1e-5)
        assert found.diagonal[place] == pytest.approx((above - 2 * here + below) / step**2, abs=1e-5)


def test_threads_sum_the_same_gradient_in_double_precision():
    one, three = problem(samples=9000), problem(samples=9000, threads=3)
    point = np.random.default_rng(0).normal(size=one.anchor.shape)
    assert three.evaluate(point).gradient.dtype == np.float64
    np.testing.assert_allclose(three.evaluate(point).gradient, one.evaluate(point).gradient, atol=1e-6)


def test_a_batch_draws_the_same_transforms_however_it_is_split():
    rows, labels = blobs()
    maps = np.random.default_rng(0).normal(size=(5, 6, 6))
    frames = Frames(rows, np.arange(599), labels[:599], 4, Projections.of(np.eye(2, 7), maps))
    batch = Batch(np.arange(100), seed=3)
    np.testing.assert_array_equal(
        np.concatenate([frames.take(piece)[0] for piece in batch.split(17)]), frames.take(batch)[0]
    )
    assert not np.allclose(frames.take(Batch(batch.indices, seed=15))[0], frames.take(batch)[0])


def test_frames_refuse_what_a_kernel_would_read_out_of_bounds():
    rows, labels = blobs()
    with pytest.raises(LoglinError, match="labels must be from 0 to 2"):
        Frames.of(rows, labels, 3)
    with pytest.raises(LoglinError, match="beyond"):
        Frames(rows, np.arange(600), labels, 4, Projections.of(np.eye(2, 6), [np.eye(6)]))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("normalise", [True, False])
def test_the_start_is_the_smoothed_gaussians(order, normalise):
    rows, labels = blobs()
    rows = 3 * rows + 2
    feature_map = fitted_map(rows, normalise, order=order)
    parameters = gaussians.gaussian_scores(Frames.of(rows, labels, 4), feature_map, threads=1)
    members = [rows[labels == label].astype(np.float64) for label in range(4)]
    scatters = [np.cov(own.T, bias=True) * len(own) for own in members]
    pooled, weight, expected = sum(scatters) / len(rows), gaussians.POOLED_WEIGHT, []
    for own, scatter in zip(members, scatters, strict=True):
        covariance = (scatter + weight * pooled) / (len(own) + weight) if order == 2 else pooled
        covariance = covariance + gaussians.RIDGE * np.diag(np.diag(pooled))
        expected.append(multivariate_normal(own.mean(axis=0), covariance).logpdf(rows))
    scores = feature_map(rows) @ parameters.T
    np.testing.assert_allclose(log_softmax(scores, 1), log_softmax(np.transpose(expected), 1), atol=0.01)
