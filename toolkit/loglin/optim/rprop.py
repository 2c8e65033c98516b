"""iRprop+ (Igel and Huesken, 2003)."""

import math

import numpy as np

from loglin.optim.base import BatchOptimizer, Plan, State
from loglin.optim.objective import Array, Objective

GROWTH, SHRINKAGE = 1.2, 0.5
SMALLEST_STEP, LARGEST_STEP = 1e-12, 1.0


class Rprop(BatchOptimizer):
    """Each parameter has a step size, which grows while its derivative keeps its sign.

    Where the sign flips the size shrinks, and the last step is undone if the objective rose.
    """

    remembered, scratch = 4, 6

    def __init__(self, objective: Objective, parameters: Array, plan: Plan) -> None:
        super().__init__(objective, parameters, plan)
        self._sizes = np.full_like(self.parameters, plan.rate)
        self._signs = np.zeros_like(self.parameters)
        self._value = math.inf

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        # All parameters move at once, so the first step must be small.
        return min(0.01, 2 / objective.curvature)

    def state(self) -> State:
        return super().state() | {"last": (self._sizes, self._signs, self._value)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._sizes, self._signs, self._value = state["last"]

    def iterate(self) -> None:
        here = self.objective.evaluate(self.parameters)
        signs = np.sign(here.gradient)
        agreement = signs * self._signs
        flipped = agreement < 0
        if here.value > self._value:
            self.parameters += flipped * self._signs * self._sizes
        self._sizes *= np.where(flipped, SHRINKAGE, np.where(agreement > 0, GROWTH, 1))
        np.clip(self._sizes, SMALLEST_STEP, LARGEST_STEP, out=self._sizes)
        signs *= ~flipped
        self.parameters -= signs * self._sizes
        self._signs, self._value = signs, here.value


class SinglePrecisionRprop(Rprop):
    """Sums the gradient in float32, to show what that costs."""

    precision = np.float32
