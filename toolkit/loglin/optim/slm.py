"""Stochastic Levenberg-Marquardt (LeCun and Bottou, 1998)."""

import numpy as np

from loglin.optim.base import State, StochasticOptimizer
from loglin.optim.objective import Array, Batch

SMOOTHING = 0.05  # the newest batch's share of the diagonal


class StochasticLevenbergMarquardt(StochasticOptimizer):
    """w <- w - rate * g * mu / (h + mu), where h is a running mean of the Hessian's exact diagonal.

    The damping mu is the median of the first diagonal, so it follows the scale of the problem.
    """

    remembered, scratch, sums = 1, 3, 2
    _diagonal: Array | None = None
    _damping = 1.0

    def state(self) -> State:
        return super().state() | {"diagonal": self._diagonal, "damping": self._damping}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._diagonal, self._damping = state["diagonal"], state["damping"]

    def step(self, batch: Batch, rate: float) -> None:
        found = self.objective.evaluate(self.parameters, batch, diagonal=True)
        assert found.diagonal is not None
        if self._diagonal is None:
            self._diagonal = found.diagonal
            self._damping = max(float(np.median(found.diagonal)), 1e-12)
        else:
            self._diagonal += SMOOTHING * (found.diagonal - self._diagonal)
        found.gradient /= self._diagonal + self._damping
        self.move(found.gradient, rate * self._damping)
