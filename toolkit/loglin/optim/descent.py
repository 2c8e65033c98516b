"""Running an optimiser to the end of its schedule, and recovering when it diverges."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from loglin.errors import LoglinError
from loglin.optim.base import Optimizer, Schedule, State
from loglin.optim.objective import Array, Objective
from loglin.runtime.progress import Progress, progress

log = logging.getLogger(__name__)

PROBE_SAMPLES = 2048
MAX_ROLLBACKS = 10
SLOWDOWN = 4


class DivergenceError(LoglinError):
    """No rate that was tried kept the objective down."""


class Descent:
    """A run of an optimiser. A stretch that ends far above the starting objective is done again, slower."""

    def __init__(
        self, method: type[Optimizer], objective: Objective, start: Array, schedule: Schedule
    ) -> None:
        self._method, self._objective, self._schedule = method, objective, schedule
        self._probe = objective.evenly_spaced(PROBE_SAMPLES)
        self._first = objective.value(start, self._probe)
        self._optimizer = method(objective, start, schedule)
        self._good, self._good_sweep = start, 0.0  # at the last stop
        self._sweep, self._rollbacks = 0.0, 0

    def state(self) -> State:
        return {
            "optimizer": self._optimizer.state(),
            "rate": self._schedule.rate,
            "good": (self._good, self._good_sweep),
            "sweep": self._sweep,
            "rollbacks": self._rollbacks,
        }

    def restore(self, state: State) -> None:
        self._good, self._good_sweep = state["good"]
        self._sweep, self._rollbacks = state["sweep"], state["rollbacks"]
        self._restart(state["rate"])
        self._optimizer.restore(state["optimizer"])

    def _restart(self, rate: float) -> None:
        self._schedule = replace(self._schedule, rate=rate)
        del self._optimizer  # it may hold dozens of copies of the parameters
        self._optimizer = self._method(self._objective, self._good, self._schedule)

    def through(
        self, stops: Sequence[float], after_step: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[float, Array]]:
        """Yields the sweep and a copy of the parameters at each of the increasing `stops` still ahead.

        Calls `after_step` wherever all ranks have the same `state`, from which a run can resume.
        """
        size, shown = self._objective.size, self._sweep
        bar: Progress[None] = progress(
            total=stops[-1] * size, desc="training", unit="samples", done=shown * size
        )
        with bar:
            for stop in stops:
                while self._good_sweep < stop:
                    with np.errstate(all="ignore"):
                        for reached in self._optimizer.advance(self._sweep, stop):
                            bar.update(max(reached - shown, 0) * size)
                            self._sweep, shown = reached, max(reached, shown)
                            after_step()
                        # Ranks on different CPUs round differently, and must not drift apart.
                        self._objective.ranks.broadcast_array(self._optimizer.parameters)
                        value = self._objective.value(self._optimizer.parameters, self._probe)
                    if value <= 1.5 * self._first + 0.5:  # false for NaN
                        self._good = self._optimizer.parameters.copy()
                        self._sweep = self._good_sweep = stop
                        yield stop, self._good
                    else:
                        self._roll_back(value, stop)

    def _roll_back(self, value: float, stop: float) -> None:
        rate, cause = self._schedule.rate, f"from {self._first:.3g} to {value:.3g} by sweep {stop:.3g}"
        self._rollbacks += 1
        if self._rollbacks > MAX_ROLLBACKS:
            raise DivergenceError(
                f"training diverged: the objective went {cause}, even at a learning rate of {rate:.3g}; "
                "check the features for extreme values, and leave normalisation on"
            )
        log.warning(
            "diverged at learning rate %.3g: the objective went %s; "
            "going back to sweep %.3g with 1/%d of that rate",
            *(rate, cause, self._good_sweep, SLOWDOWN),
        )
        self._sweep = self._good_sweep
        self._restart(rate / SLOWDOWN)
