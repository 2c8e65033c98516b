"""Choosing the rate, and how fast it falls, by short trials on a subsample."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from loglin.optim.base import Optimizer, Schedule
from loglin.optim.objective import Array, Objective

log = logging.getLogger(__name__)

MAX_MOVES, TAU_MOVES = 12, 4
LONG_TRIAL_SAMPLES = 500_000  # at most, and at most half of the run
TAU_RANGE = 1 / 64, 16  # as a share of a trial: beyond it the rate falls as 1 / t, or not at all
# Factors of the rate and of tau. Late steps depend on their product, so the valley runs diagonally.
NEIGHBOURS = (1, 2), (1, 0.5), (0.5, 2), (2, 0.5), (2, 1), (0.5, 1)


def tune(
    method: type[Optimizer],
    objective: Objective,
    start: Array,
    schedule: Schedule,
    samples: int,
    caution: float = 0,
) -> Schedule:
    """`schedule` with the rate, and tau if it has one, that end lowest in a run of `samples` samples.

    Each doubling above the schedule's own rate must gain at least `caution`.
    """

    @cache
    def outcome(rate: float, tau: float | None, samples: int = samples) -> float:
        trial = replace(schedule, sweeps=samples / objective.size, rate=rate, tau=tau)
        optimizer = method(objective, start, trial)
        with np.errstate(all="ignore"):  # too high a rate may overflow; it then loses
            for _ in optimizer.advance(0, trial.sweeps):
                pass
            value = objective.value(optimizer.parameters, objective.evenly_spaced(max(samples // 4, 2048)))
        log.debug("trial of rate %.3g, tau %s: %.4f", rate, tau, value)
        return value if math.isfinite(value) else math.inf

    def cost(rate: float) -> float:
        return outcome(rate, schedule.tau) + caution * max(math.log2(rate / schedule.rate), 0)

    rate = line_search(cost, schedule.rate, 2)
    if schedule.tau is None:
        return replace(schedule, rate=rate)
    rate, tau = _pattern_search(outcome, rate, schedule.tau)
    # The best mean rate goes as one over the root of a run's length, so a longer run must fall further.
    # That fails where a model can fit its few samples, so a longer trial has the last word on tau.
    length = schedule.sweeps * objective.size
    if (longer := round(min(length / 2, LONG_TRIAL_SAMPLES))) >= 2 * samples:
        guess = tau * math.sqrt(samples / longer)
        tau, samples = line_search(lambda tau: outcome(rate, tau, longer), guess, 2, TAU_MOVES), longer
    return replace(schedule, rate=rate, tau=tau * math.sqrt(samples / length))


def _pattern_search(loss: Callable[[float, float], float], rate: float, tau: float) -> tuple[float, float]:
    """Moves to the first neighbour that is lower, until none is."""
    for _ in range(2 * MAX_MOVES):
        around = [(rate * a, tau * b) for a, b in NEIGHBOURS if TAU_RANGE[0] <= tau * b <= TAU_RANGE[1]]
        lowest = loss(rate, tau)
        if not (lower := next((each for each in around if loss(*each) < lowest), None)):
            break
        rate, tau = lower
    return rate, tau


def line_search(loss: Callable[[float], float], guess: float, factor: float, moves: int = MAX_MOVES) -> float:
    """A local minimum of `loss` among `guess` times the powers of `factor`."""
    best, lowest = guess, loss(guess)
    for ratio in (1 / factor, factor):
        for _ in range(moves):
            value = loss(best * ratio)
            if value >= lowest and math.isfinite(lowest):
                break
            best, lowest = best * ratio, value
        if best != guess:
            break
    return best
