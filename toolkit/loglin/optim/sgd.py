"""Stochastic gradient descent."""

from loglin.optim.base import StochasticOptimizer
from loglin.optim.objective import Batch


class Sgd(StochasticOptimizer):
    """w <- w - rate * g"""

    def step(self, batch: Batch, rate: float) -> None:
        self.move(self.objective.evaluate(self.parameters, batch).gradient, rate)
