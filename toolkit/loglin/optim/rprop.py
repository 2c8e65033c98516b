"""iRprop+ (Igel and Huesken, 2003)."""

import math
from collections.abc import Iterator

import numpy as np

from loglin.optim.base import BatchOptimizer, Schedule
from loglin.optim.objective import Array, Objective

GROWTH, SHRINKAGE = 1.2, 0.5
SMALLEST_STEP, LARGEST_STEP = 1e-12, 1.0


class Rprop(BatchOptimizer):
    """Each parameter has a step size, which grows while its derivative keeps its sign.

    Where the sign flips the size shrinks, and the last step is undone if the objective rose.
    """

    state_names = "last", "unfinished"
    state_copies, scratch_copies = 6, 6

    def __init__(self, objective: Objective, parameters: Array, schedule: Schedule) -> None:
        super().__init__(objective, parameters, schedule)
        # The step sizes, the derivatives' signs and the objective, after the last iteration.
        self.last = np.full_like(self.parameters, schedule.rate), np.zeros_like(self.parameters), math.inf

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        # All parameters move at once, so the first step must be small.
        return min(0.01, 2 / objective.curvature)

    def iterate(self) -> Iterator[float]:
        sizes, last_signs, last_value = self.last
        here = yield from self.evaluate(self.parameters)
        signs = np.sign(here.gradient)
        agreement = signs * last_signs
        flipped = agreement < 0
        if here.value > last_value:
            self.parameters += flipped * last_signs * sizes
        sizes *= np.where(flipped, SHRINKAGE, np.where(agreement > 0, GROWTH, 1))
        np.clip(sizes, SMALLEST_STEP, LARGEST_STEP, out=sizes)
        signs *= ~flipped
        self.parameters -= signs * sizes
        self.last = sizes, signs, here.value
