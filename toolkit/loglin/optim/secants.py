"""The limited-memory model of the inverse Hessian that both kinds of L-BFGS use."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from loglin.optim.objective import Array


class Secant(NamedTuple):
    step: Array
    change: Array  # of the gradient
    product: float  # step . change
    scale: float  # step . change / change . change


class Secants:
    """The latest steps and their changes of gradient. Single precision is enough for a search direction."""

    def __init__(self, history: int) -> None:
        self.pairs: deque[Secant] = deque(maxlen=history)

    def restore(self, pairs: list[Any]) -> None:
        self.pairs.extend(Secant(*pair) for pair in pairs)

    def add(self, step: Array, change: Array) -> None:
        step, change = step.astype(np.float32, copy=False), change.astype(np.float32, copy=False)
        product, length = float(np.vdot(step, change)), float(np.vdot(change, change))
        if product > 0 and length > 0:  # convexity promises this; rounding does not
            self.pairs.append(Secant(step, change, product, product / length))

    def solve(self, gradient: Array, scale: float) -> Array:
        """H^-1 gradient by the two-loop recursion, starting from `scale` times the identity."""
        result = gradient.astype(np.float32)
        shares = []
        for pair in reversed(self.pairs):
            shares.append(float(np.vdot(pair.step, result)) / pair.product)
            result -= shares[-1] * pair.change
        result *= scale
        for pair, share in zip(self.pairs, reversed(shares), strict=True):
            result += (share - float(np.vdot(pair.change, result)) / pair.product) * pair.step
        return result
