"""Stochastic gradient descent, plain and with two kinds of diagonal scaling."""

import numpy as np

from loglin.optim.base import StochasticOptimizer
from loglin.optim.objective import Array, Batch

SMOOTHING = 0.05  # the newest batch's share of Levenberg-Marquardt's diagonal
SKIP = 16  # steps between SGD-QN's estimates of its scaling
FLOOR = 0.01  # of that scaling


class Sgd(StochasticOptimizer):
    """w <- w - rate * g"""

    def step(self, batch: Batch, rate: float) -> None:
        self.move(self.objective.evaluate(self.parameters, batch).gradient, rate)


class StochasticLevenbergMarquardt(StochasticOptimizer):
    """w <- w - rate * g * mu / (h + mu), where h is a running mean of the Hessian's exact diagonal.

    After LeCun and Bottou (1998). The damping mu is the median of the first diagonal, so it follows the
    scale of the problem.
    """

    state_names = "diagonal", "damping"
    state_copies, scratch_copies, derivatives = 1, 3, 2
    diagonal: Array | None = None
    damping = 1.0

    def step(self, batch: Batch, rate: float) -> None:
        found = self.objective.evaluate(self.parameters, batch, diagonal=True)
        assert found.diagonal is not None
        if self.diagonal is None:
            self.diagonal = found.diagonal
            self.damping = max(float(np.median(found.diagonal)), 1e-12)
        else:
            self.diagonal += SMOOTHING * (found.diagonal - self.diagonal)
        found.gradient /= self.diagonal + self.damping
        self.move(found.gradient, rate * self.damping)


class SgdQn(StochasticOptimizer):
    """w <- w - rate * B g, where the diagonal B averages the secant ratios alpha * dw / dg.

    B is the matrix of Bordes, Bottou and Gallinari (2009) times alpha, so it starts at 1 and stays in
    [0.01, 1].
    """

    state_names = "scaling", "steps"
    state_copies, scratch_copies = 1, 7
    scaling: Array | float = 1.0
    steps = 0

    def step(self, batch: Batch, rate: float) -> None:
        gradient = self.objective.evaluate(self.parameters, batch).gradient
        step = self.move(self.scaling * gradient, rate)
        self.steps += 1
        if self.steps % SKIP == 0:
            change = self.objective.evaluate(self.parameters, batch).gradient - gradient
            ratio = np.divide(self.objective.alpha * step, change, out=np.ones_like(step), where=change != 0)
            weight = 2 / (1 + self.steps // SKIP)
            self.scaling = np.maximum(self.scaling + weight * (np.minimum(ratio, 1) - self.scaling), FLOOR)
