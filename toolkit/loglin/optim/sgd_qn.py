"""SGD-QN (Bordes, Bottou and Gallinari, 2009)."""

import numpy as np

from loglin.optim.base import Plan, State, StochasticOptimizer
from loglin.optim.objective import Array, Batch, Objective

SKIP = 16  # steps between estimates of the scaling
FLOOR = 0.01


class SgdQn(StochasticOptimizer):
    """w <- w - rate * B g, where the diagonal B averages the secant ratios alpha * dw / dg.

    B is the published matrix times alpha, so it starts at 1 and stays in [0.01, 1].
    """

    remembered, scratch = 1, 7

    def __init__(self, objective: Objective, parameters: Array, plan: Plan) -> None:
        super().__init__(objective, parameters, plan)
        self._scaling = np.ones_like(self.parameters)
        self._steps = 0

    def state(self) -> State:
        return super().state() | {"scaling": self._scaling, "steps": self._steps}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._scaling, self._steps = state["scaling"], state["steps"]

    def step(self, batch: Batch, rate: float) -> None:
        gradient = self.objective.evaluate(self.parameters, batch).gradient
        step = self.move(self._scaling * gradient, rate)
        self._steps += 1
        if self._steps % SKIP == 0:
            change = self.objective.evaluate(self.parameters, batch).gradient - gradient
            ratio = np.divide(self.objective.alpha * step, change, out=np.ones_like(step), where=change != 0)
            self._scaling += 2 / (1 + self._steps // SKIP) * (np.minimum(ratio, 1) - self._scaling)
            np.maximum(self._scaling, FLOOR, out=self._scaling)
