"""L-BFGS (Liu and Nocedal, 1989)."""

import numpy as np

from loglin.optim.base import BatchOptimizer, Plan, State
from loglin.optim.objective import Array, Evaluation, Objective
from loglin.optim.secants import Secants

HISTORY = 20
SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 12


class Lbfgs(BatchOptimizer):
    """Takes the unit step, whose evaluation is also the next gradient, and searches only if that fails."""

    remembered, scratch = 2 * HISTORY + 2, 6

    def __init__(self, objective: Objective, parameters: Array, plan: Plan) -> None:
        super().__init__(objective, parameters, plan)
        self._secants = Secants(HISTORY)
        self._here: Evaluation | None = None
        self._converged = False

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        return 1.0  # the length of the first step

    def state(self) -> State:
        own = {"secants": list(self._secants.pairs), "here": self._here and vars(self._here)}
        return super().state() | own | {"converged": self._converged}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._secants.restore(state["secants"])
        self._here, self._converged = state["here"] and Evaluation(**state["here"]), state["converged"]

    def iterate(self) -> None:
        here = self._here = self._here or self.objective.evaluate(self.parameters)
        length = float(np.linalg.norm(here.gradient))
        if self._converged or length == 0:
            return
        pairs = self._secants.pairs
        step = -self._secants.solve(here.gradient, pairs[-1].scale if pairs else self.plan.rate / length)
        for _ in range(MAX_TRIALS):
            slope = float(np.vdot(here.gradient, step))
            there = self.objective.evaluate(self.parameters + step)
            rise = there.value - here.value
            if rise <= SUFFICIENT_DECREASE * slope:
                self.parameters += step
                self._secants.add(step, there.gradient - here.gradient)
                self._here = there
                return
            # The minimum of the parabola through both values and the slope, kept within reason.
            step *= min(0.5, max(0.1, slope / (2 * (slope - rise)))) if rise > slope else 0.1
        self._converged = True  # what is left to gain is below the rounding of the objective
