"""Online L-BFGS (Schraudolph, Yu and Guenter, 2007)."""

from statistics import fmean

from loglin.optim.base import Plan, State, StochasticOptimizer
from loglin.optim.objective import Array, Batch, Objective
from loglin.optim.secants import Secants

HISTORY = 10
DAMPING = 0.1  # no direction gets more than ten times SGD's natural rate


class OnlineLbfgs(StochasticOptimizer):
    """L-BFGS on mini-batches. Both gradients of a secant come from one batch, so its noise cancels."""

    remembered, scratch = 2 * HISTORY, 6

    def __init__(self, objective: Objective, parameters: Array, plan: Plan) -> None:
        super().__init__(objective, parameters, plan)
        self._secants = Secants(HISTORY)
        self._sgd_rate = super().natural_rate(objective, plan.batch_size)

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        return 0.25

    def state(self) -> State:
        return super().state() | {"secants": list(self._secants.pairs)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._secants.restore(state["secants"])

    def step(self, batch: Batch, rate: float) -> None:
        gradient = self.objective.evaluate(self.parameters, batch).gradient
        scale = fmean([pair.scale for pair in self._secants.pairs] or [DAMPING * self._sgd_rate])
        step = self.move(self._secants.solve(gradient, scale), rate)
        change = self.objective.evaluate(self.parameters, batch).gradient - gradient
        self._secants.add(step, change + DAMPING / self._sgd_rate * step)
