"""What every optimiser must do."""

from copy import deepcopy
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from loglin.linear.int8_sgd import Int8Sgd
from loglin.optim import base
from loglin.optim.base import BatchOptimizer, Schedule
from loglin.optim.descent import Descent, DivergenceError
from loglin.optim.lbfgs import Lbfgs
from loglin.optim.methods import OPTIMIZERS
from loglin.optim.rprop import Rprop
from loglin.optim.sgd import Sgd
from loglin.optim.tuning import line_search, tune
from tests.linear.helpers import problem, reference_value

every_method = pytest.mark.parametrize("method", [*OPTIMIZERS.values(), Int8Sgd])


@cache
def optimum():
    objective = problem()
    features = objective.feature_map(objective.frames.rows)[:, :-1].astype(np.float64)
    peer = LogisticRegression(alpha=objective.alpha * objective.size, tol=1e-10, max_iter=1000)
    peer.fit(features, objective.frames.labels)
    return reference_value(objective, np.column_stack([peer.coef_, peer.intercept_]))


def finish(method, objective, schedule, stops=None):
    return list(Descent(method, objective, objective.anchor, schedule).through(stops or [schedule.sweeps]))[
        -1
    ][1]


@every_method
def test_reaches_the_optimum_of_scikit_learn(method):
    objective, exact = problem(), issubclass(method, BatchOptimizer)
    schedule = Schedule(150 if exact else 400, method.natural_rate(objective, 200), 200)
    if not exact:
        schedule = tune(method, objective, objective.anchor, schedule, 20 * objective.size)
    gap = reference_value(objective, finish(method, objective, schedule)) - optimum()
    assert -1e-9 < gap < (1e-6 if exact else 5e-4)
    assert not objective.anchor.any()


@every_method
def test_stopping_on_the_way_changes_nothing(method):
    objective = problem()
    schedule = Schedule(4, method.natural_rate(objective, 100) / 10, 100)
    np.testing.assert_array_equal(
        finish(method, objective, schedule), finish(method, objective, schedule, [1, 2, 4])
    )


@pytest.mark.parametrize(("method", "rate"), [(Rprop, 0.01), (Lbfgs, 1000.0)])  # L-BFGS has to search
def test_an_iteration_resumes_from_within(method, rate, monkeypatch):
    objective, schedule, states = problem(), Schedule(3, rate, 1), []
    at_once = finish(method, objective, schedule)
    monkeypatch.setattr(base, "STRETCH", 250)
    descent = Descent(method, objective, objective.anchor, schedule)
    [(_, unbroken)] = descent.through([3], lambda: states.append(deepcopy(descent.state())))
    np.testing.assert_allclose(unbroken, at_once, atol=1e-5)
    assert [state["sweep"] for state in states[:2]] == [1 / 3, 2 / 3]

    def resumed(state, objective):
        descent, steps = Descent(method, objective, objective.anchor, schedule), []
        descent.restore(deepcopy(state))
        return next(descent.through([3], lambda: steps.append(None)))[1], len(steps)

    reordered = problem()
    reordered.frames = objective.frames.subset(np.arange(objective.size)[::-1])
    for number, state in enumerate(states, 1):
        result, steps = resumed(state, objective)
        np.testing.assert_array_equal(result, unbroken)
        assert number + steps == len(states)
        np.testing.assert_allclose(resumed(state, reordered)[0], unbroken, atol=1e-5)


def test_int8_sgd_does_not_depend_on_the_threads():
    schedule = Schedule(2, 1.0, 500)
    one, three = (finish(Int8Sgd, problem(threads=threads, classes=40), schedule) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_lbfgs_mostly_takes_the_unit_step():
    objective, calls = problem(), []
    evaluate = objective.evaluate
    objective.evaluate = lambda point: calls.append(point) or evaluate(point)
    finish(Lbfgs, objective, Schedule(8, 1.0, 1))
    assert len(calls) <= 10


def test_lbfgs_searches_when_the_step_is_too_long():
    objective = problem()
    assert objective.value(finish(Lbfgs, objective, Schedule(1, 1000.0, 1))) < np.log(4)


def test_the_schedules():
    assert [Schedule(10, 2.0, 1).rate_at(sweep) for sweep in (0, 5, 10)] == [2, 1, 0]
    assert [Schedule(10, 2.0, 1, tau=0.1).rate_at(sweep) for sweep in (0, 1, 3)] == pytest.approx([2, 1, 0.5])


@pytest.mark.parametrize("guess", [0.01, 4, 500])
def test_the_search_finds_the_valley_from_either_side(guess):
    found = line_search(lambda rate: np.inf if rate > 50 else np.log(rate / 3) ** 2, guess, 2)
    assert 3 / np.sqrt(2) <= found <= 3 * np.sqrt(2)


@pytest.mark.parametrize(
    ("ends", "rate"), [((1.85, 1.826, 1.821), 2), ((1.85, 1.826, 1.78), 4), ((1.821, 1.826, 1.85), 1)]
)
def test_a_higher_rate_must_win_clearly(ends, rate):
    objective, outcomes = problem(), dict(zip((1, 2, 4), ends, strict=True))
    objective.value = lambda rate, _: outcomes.get(rate, 2)

    def method(objective, start, schedule):
        return SimpleNamespace(parameters=schedule.rate, advance=lambda *_: ())

    assert tune(method, objective, None, Schedule(1, 2.0, 1), 100, caution=0.02).rate == rate


@pytest.mark.parametrize(("rate", "tau"), [(8, 1 / 32), (0.25, 4), (1, 0.5)])
@pytest.mark.parametrize("power", [0.5, 0])
def test_the_rate_and_tau_are_tuned_together_and_tau_again_on_a_longer_trial(rate, tau, power):
    """The valley is diagonal. Its tau shrinks as a run gets longer, or stays where a model fits its data."""
    objective, short = problem(), 1 / 32

    def loss(trial, _):
        best = tau * (short / trial.sweeps) ** power
        return np.log2(trial.rate * trial.tau / (rate * best)) ** 2 + 0.1 * np.log2(trial.rate / rate) ** 2

    def method(objective, start, schedule):
        return SimpleNamespace(parameters=schedule, advance=lambda *_: ())

    objective.value, objective.size = loss, 3200
    found = tune(method, objective, None, Schedule(1, 1.0, 1, tau=0.5), 100)
    assert (found.rate, found.tau) == pytest.approx((rate, tau * (2 * short) ** power / 2**0.5))


@pytest.mark.parametrize("method", [Sgd, Int8Sgd])
def test_divergence_is_rolled_back_and_explained(method, caplog):
    objective = problem()
    result = finish(method, objective, Schedule(10, 1e4, 100), [2, 4, 10])
    assert objective.value(result) < optimum() + 0.02
    assert "diverged at learning rate 1e+04" in caplog.text


def test_hopeless_divergence_is_an_error():
    with pytest.raises(DivergenceError, match="even at a learning rate of"):
        finish(Sgd, problem(), Schedule(1, 1e20, 100))
