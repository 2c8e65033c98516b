"""Running an optimiser to the end of its plan, and recovering when it diverges."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from loglin.errors import LoglinError
from loglin.optim.base import Optimizer, Plan
from loglin.optim.objective import Array, Batch, Objective
from loglin.progress import Progress, progress

log = logging.getLogger(__name__)

PROBE_SAMPLES = 2048
MAX_ROLLBACKS = 10
SLOWDOWN = 4


class DivergenceError(LoglinError):
    """No rate that was tried kept the objective down."""


def minimise(
    method: type[Optimizer], objective: Objective, start: Array, plan: Plan, stops: Sequence[float]
) -> Iterator[tuple[float, Array]]:
    """Yield the sweep and a copy of the parameters at each of the increasing `stops`.

    A stretch that ends far above the starting objective is done again at a lower rate.
    """
    probe = Batch.spread(objective.size, PROBE_SAMPLES)
    first = objective.value(start, probe)
    optimizer = method(objective, start, plan)
    sweep, shown, good, rollbacks = 0.0, 0.0, start, 0
    bar: Progress[None] = progress(total=stops[-1] * objective.size, desc="training", unit="samples")
    with bar:
        for stop in stops:
            while True:
                with np.errstate(all="ignore"):
                    for reached in optimizer.advance(sweep, stop):
                        bar.update(max(reached - shown, 0) * objective.size)
                        shown = max(reached, shown)
                    value = objective.value(optimizer.parameters, probe)
                if value <= 1.5 * first + 0.5:  # false for NaN
                    break
                cause = f"the objective went from {first:.3g} to {value:.3g} by sweep {stop:.3g}"
                rollbacks += 1
                if rollbacks > MAX_ROLLBACKS:
                    raise DivergenceError(
                        f"training diverged: {cause}, even at a rate of {plan.rate:.3g}; "
                        "check the features for extreme values, and leave normalisation on"
                    )
                log.warning(
                    "diverged at rate %.3g: %s; going back to sweep %.3g with 1/%d of that rate",
                    *(plan.rate, cause, sweep, SLOWDOWN),
                )
                plan = replace(plan, rate=plan.rate / SLOWDOWN)
                optimizer = method(objective, good, plan)
            sweep, good = stop, optimizer.parameters.copy()
            yield sweep, good
