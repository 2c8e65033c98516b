"""The threads of one process, which learn pieces of text into the same weights without locks."""

import math
import threading
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from loglin.kernels.simd import rnnme as kernel
from loglin.lm.rnnme.architecture import Arrays
from loglin.lm.rnnme.design import Plan, Rates
from loglin.lm.rnnme.feed import Feed
from loglin.lm.rnnme.model import Rnnme
from loglin.runtime.arrays import Longs
from loglin.runtime.parallel import run_workers

Pace = Callable[[float], tuple[Rates, int]]  # from a batch's tokens to its rates and its number


class Team:
    """`touched` gets a mark for each block of the table that is changed."""

    def __init__(
        self,
        model: Rnnme,
        statistics: Arrays,
        feed: Feed,
        plan: Plan,
        threads: int,
        seed: int,
        touched: NDArray[np.uint8] | None,
    ) -> None:
        self._model, self._feed, self._plan, self._seed = model, feed, plan, seed
        settings = plan.streams, plan.options.bptt, plan.dropout, plan.options.feature_dropout, touched
        self._learners = [kernel.Learner(model.network, statistics, *settings) for _ in range(threads)]

    def learn(self, waiting: deque[Longs], pace: Pace, pause: Callable[[], bool] = lambda: False) -> float:
        """Takes pieces from the left until none is left or `pause` says so, and returns their summed loss.

        Each piece that it takes is learned to its end, unless the loss is no longer finite.
        """
        lock, stop, steps = threading.Lock(), threading.Event(), self._plan.options.bptt

        def take(first: bool) -> Longs | None:
            with lock:
                return waiting.popleft() if waiting and (first or not pause()) else None

        def work(worker: int) -> float:
            total, piece = 0.0, take(first=True)
            try:
                while piece is not None:
                    ids = self._model.from_vocabulary(self._feed.read(piece))
                    length = -(-len(ids) // self._plan.streams)
                    for step in range(0, length, steps):
                        if stop.is_set() or not math.isfinite(total):
                            stop.set()
                            return total
                        with lock:
                            rates, update = pace(len(ids) * min(steps, length - step) / length)
                        total += self._learners[worker].learn(
                            ids, step, rates, update, self._seed << 32 ^ update
                        )[0]
                    piece = take(first=False)
            except BaseException:
                stop.set()
                raise
            return total

        return sum(run_workers(work, len(self._learners)))
