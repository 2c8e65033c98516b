"""Each optimiser's steps against its formula. Converging is not enough: plain SGD would do that too."""

import numpy as np
import pytest

from loglin.optim.base import Schedule
from loglin.optim.lbfgs import OnlineLbfgs
from loglin.optim.objective import Batch, Evaluation
from loglin.optim.rprop import Rprop
from loglin.optim.sgd import Sgd, SgdQn, StochasticLevenbergMarquardt
from loglin.runtime.ranks import ALONE
from tests.linear.helpers import problem

CURVATURES = np.array([[0.2, 1.0, 20.0], [3.0, 0.5, 1.0]])
START = np.array([1.0, -2.0, 0.5])
FIRST, SECOND = Batch(np.array([0])), Batch(np.array([1]))


class Bowls:
    """Sample i has the loss CURVATURES[i] . w^2 / 2."""

    size, alpha, curvature, relative_rates = 2, 0.1, 20.0, np.ones(3, np.float32)
    ranks = ALONE

    def evaluate(self, parameters, batch=None, diagonal=False):
        curvatures = CURVATURES[(batch or FIRST).indices].mean(axis=0).astype(parameters.dtype)
        return Evaluation(float(curvatures @ parameters**2 / 2), curvatures * parameters, curvatures)


def after(method, batches, rate):
    optimizer = method(Bowls(), START, Schedule(1, rate, 1))
    for batch in batches:
        optimizer.step(batch, rate)
    return optimizer.parameters


def test_levenberg_marquardt_divides_by_a_running_diagonal():
    first, second = CURVATURES
    damping, expected = np.median(first), START
    for curvatures, diagonal in (first, first), (second, 0.95 * first + 0.05 * second):
        expected = expected - 0.3 * curvatures * expected * damping / (diagonal + damping)
    np.testing.assert_allclose(after(StochasticLevenbergMarquardt, [FIRST, SECOND], 0.3), expected, rtol=1e-5)


def test_sgd_qn_scales_by_the_inverse_curvature_after_16_steps():
    curvatures = CURVATURES[0]
    scaling = np.maximum(Bowls.alpha / curvatures, 0.01)
    expected = START * (1 - 0.02 * curvatures) ** 16 * (1 - 0.02 * scaling * curvatures)
    np.testing.assert_allclose(after(SgdQn, [FIRST] * 17, 0.02), expected, rtol=1e-5)


def test_online_lbfgs_takes_the_step_of_dense_bfgs_on_a_damped_secant():
    sgd_rate = 1 / Bowls.curvature
    step = -0.5 * 0.1 * sgd_rate * CURVATURES[0] * START
    change = (CURVATURES[0] + 0.1 / sgd_rate) * step
    half = np.eye(3) - np.outer(step, change) / (step @ change)
    inverse = (step @ change) / (change @ change) * half @ half.T + np.outer(step, step) / (step @ change)
    expected = START + step - 0.5 * inverse @ (CURVATURES[1] * (START + step))
    np.testing.assert_allclose(after(OnlineLbfgs, [FIRST, SECOND], 0.5), expected, rtol=1e-4)


def test_rprop_undoes_only_the_steps_that_overshot():
    optimizer = Rprop(Bowls(), np.array([1.0, -2.0, 0.1]), Schedule(3, 0.5, 1))
    path = [optimizer.parameters.copy() for _ in optimizer.advance(0, 3)]
    np.testing.assert_allclose(path, [[0.5, -1.5, -0.4], [-0.1, -0.9, 0.1], [-0.1, -0.18, -0.15]])


def test_each_sweep_has_its_own_order_and_each_sample_the_same_weight():
    objective, steps = problem(samples=10), []
    optimizer = Sgd(objective, objective.anchor, Schedule(2, 2.0, 3, tau=1e9))
    optimizer.step = lambda batch, rate: steps.append((batch.indices, rate))
    assert list(optimizer.advance(0, 2)) == [0.3, 0.6, 0.9, 1.2, 1.5, 1.8, 2]
    first, second = np.concatenate([indices for indices, _ in steps]).reshape(2, 10).tolist()
    assert first != second and sorted(first) == sorted(second) == list(range(10))
    assert [rate / len(indices) for indices, rate in steps] == pytest.approx([2 / 3] * 7)
