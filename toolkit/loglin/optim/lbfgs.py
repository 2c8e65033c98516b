"""L-BFGS (Liu and Nocedal, 1989), and online L-BFGS (Schraudolph, Yu and Guenter, 2007)."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from loglin.optim.base import BatchOptimizer, StochasticOptimizer
from loglin.optim.objective import Array, Batch, Evaluation, Objective

SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 12
DAMPING = 0.1  # online, no direction gets more than ten times SGD's natural rate

# A step s, its change of gradient y, s.y and s.y / y.y
Secant = tuple[Array, Array, float, float]


class InverseHessian:
    """A model made of the latest secants. Single precision is enough for a search direction."""

    history: ClassVar[int]
    secant_precision: ClassVar[type[np.floating[Any]]] = np.float32
    secants: Sequence[Secant] = ()

    def add_secant(self, step: Array, change: Array) -> None:
        step, change = (each.astype(self.secant_precision, copy=False) for each in (step, change))
        product, length = float(np.vdot(step, change)), float(np.vdot(change, change))
        if product > 0 and length > 0:  # convexity promises this; rounding does not
            self.secants = [*self.secants, (step, change, product, product / length)][-self.history :]

    def scales(self) -> list[float]:
        """Each secant's estimate of the inverse curvature."""
        return [scale for *_, scale in self.secants]

    def solve(self, gradient: Array, scale: float) -> Array:
        """H^-1 gradient by the two-loop recursion, starting from `scale` times the identity."""
        result = gradient.astype(self.secant_precision)
        shares = []
        for step, change, product, _ in reversed(self.secants):
            shares.append(float(np.vdot(step, result)) / product)
            result -= shares[-1] * change
        result *= scale
        for (step, change, product, _), share in zip(self.secants, reversed(shares), strict=True):
            result += (share - float(np.vdot(change, result)) / product) * step
        return result


class Lbfgs(InverseHessian, BatchOptimizer):
    """Takes the unit step, whose evaluation is also the next gradient, and searches only if that fails."""

    history = 20
    state_names = "secants", "here", "converged", "search", "unfinished"
    state_copies, scratch_copies = 2 * history + 5, 6
    here: dict[str, Any] | None = None  # the Evaluation of the present parameters
    converged = False
    search: tuple[Array, int] | None = None  # the step that is being tried, and the trials before it

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        return 1.0  # the length of the first step

    def iterate(self) -> Iterator[float]:
        here = Evaluation(**self.here) if self.here else (yield from self.evaluate(self.parameters))
        self.here = vars(here)
        length = float(np.linalg.norm(here.gradient))
        if self.converged or length == 0:
            return
        scales = self.scales() or [self.schedule.rate / length]
        step, failed = self.search or (-self.solve(here.gradient, scales[-1]), 0)
        for trial in range(failed, MAX_TRIALS):
            self.search = step, trial
            there = yield from self.evaluate(self.parameters + step)
            self.search = None
            slope, rise = float(np.vdot(here.gradient, step)), there.value - here.value
            if rise <= SUFFICIENT_DECREASE * slope:
                self.parameters += step
                self.add_secant(step, there.gradient - here.gradient)
                self.here = vars(there)
                return
            # The minimum of the parabola through both values and the slope, kept within reason.
            step *= min(0.5, max(0.1, slope / (2 * (slope - rise)))) if rise > slope else 0.1
        self.converged = True  # what is left to gain is below the rounding of the objective


class OnlineLbfgs(InverseHessian, StochasticOptimizer):
    """L-BFGS on mini-batches. Both gradients of a secant come from one batch, so its noise cancels."""

    history = 10
    state_names = ("secants",)
    state_copies, scratch_copies = 2 * history, 6

    @classmethod
    def natural_rate(cls, objective: Objective, batch_size: int) -> float:
        return 0.25

    def step(self, batch: Batch, rate: float) -> None:
        sgd_rate = StochasticOptimizer.natural_rate(self.objective, self.schedule.batch_size)
        gradient = self.objective.evaluate(self.parameters, batch).gradient
        step = self.move(self.solve(gradient, fmean(self.scales() or [DAMPING * sgd_rate])), rate)
        change = self.objective.evaluate(self.parameters, batch).gradient - gradient
        self.add_secant(step, change + DAMPING / sgd_rate * step)
