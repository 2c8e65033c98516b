"""The optimisers in other precisions do the same arithmetic, with other rounding."""

import numpy as np
import pytest

from loglin import kernels
from loglin.comparison.precision import in_precision
from loglin.optim import base
from loglin.optim.base import Schedule
from loglin.optim.methods import OPTIMIZERS
from tests.linear.helpers import problem, reference_value


def test_a_running_sum_rounds_after_each_frame(variant):
    random = np.random.default_rng(0)
    # Products with a power of two are exact, so a fused multiply-add rounds as NumPy does.
    errors = np.ldexp(random.choice([-1, 1], (37, 11)), random.integers(-9, 9, (37, 11))).astype(np.float32)
    features = random.standard_normal((37, 21), np.float32)
    total = random.standard_normal((11, 21), np.float32)
    expected = total.copy()
    for frame_errors, frame in zip(errors, features, strict=True):
        expected += np.outer(frame_errors, frame)
    kernels.load("running_sum", variant).add(errors, features, total)
    np.testing.assert_array_equal(total, expected)


@pytest.mark.parametrize(
    ("name", "precision"),
    [("sgd", "float64"), ("slm", "float64"), ("olbfgs", "float64"), ("rprop", "float32")],
)
def test_another_precision_follows_the_same_path(name, precision):
    objective, usual = problem(), OPTIMIZERS[name]
    schedule, ends = Schedule(3, usual.natural_rate(objective, 100) / 10, 100), []
    for method, minimised in ((usual, objective), in_precision(precision, usual, objective)):
        optimizer = method(minimised, objective.anchor, schedule)
        list(optimizer.advance(0, schedule.sweeps))
        ends.append(optimizer.parameters)
    assert ends[1].dtype == precision != ends[0].dtype
    np.testing.assert_allclose(*ends, atol=1e-4)


def test_double_precision_is_exact_to_its_last_digits():
    _, objective = in_precision("float64", OPTIMIZERS["sgd"], problem())
    point = np.random.default_rng(0).normal(size=objective.anchor.shape)
    found = objective.evaluate(point, objective.evenly_spaced(objective.size))
    assert found.value == pytest.approx(reference_value(objective, point), rel=1e-13)


def test_rprop_in_single_precision_keeps_one_total_over_all_frames(monkeypatch):
    monkeypatch.setattr(base, "STRETCH", 100)
    method, objective = in_precision("float32", OPTIMIZERS["rprop"], problem())
    assert list(method(objective, objective.anchor, Schedule(1, 0.01, 1)).advance(0, 1)) == [1]
