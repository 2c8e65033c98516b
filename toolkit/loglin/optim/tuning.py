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

MAX_MOVES = 12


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
    probe = objective.evenly_spaced(max(samples // 4, 2048))

    @cache
    def outcome(rate: float, tau: float | None) -> float:
        trial = replace(schedule, sweeps=samples / objective.size, rate=rate, tau=tau)
        optimizer = method(objective, start, trial)
        with np.errstate(all="ignore"):  # too high a rate may overflow; it then loses
            for _ in optimizer.advance(0, trial.sweeps):
                pass
            value = objective.value(optimizer.parameters, probe)
        log.debug("trial of rate %.3g, tau %s: %.4f", rate, tau, value)
        return value if math.isfinite(value) else math.inf

    def cost(rate: float) -> float:
        return outcome(rate, schedule.tau) + caution * max(math.log2(rate / schedule.rate), 0)

    rate = line_search(cost, schedule.rate, 2)
    if schedule.tau is None:
        return replace(schedule, rate=rate)
    tau = line_search(lambda tau: outcome(rate, tau), schedule.tau, 2, moves=1)
    # SGD's best mean rate goes as one over the root of a run's length, so a longer run must fall further.
    return replace(schedule, rate=rate, tau=tau * math.sqrt(samples / (schedule.sweeps * objective.size)))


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
