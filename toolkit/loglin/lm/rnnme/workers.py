"""The threads of one process, which train the same weights without locks (Hogwild)."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence

from loglin.kernels.simd import rnnme as kernel
from loglin.lm.rnnme.defaults import LearningRates
from loglin.runtime.arrays import Ints, Longs
from loglin.runtime.parallel import run_workers

RateSchedule = Callable[
    [float], tuple[LearningRates, int]
]  # from a batch's tokens to its rates and its number


class Workers:
    """A thread for each learner. `read` gives a chunk's ids, and a batch is `streams` x `bptt` of them."""

    def __init__(
        self,
        learners: Sequence[kernel.Learner],
        read: Callable[[Longs], Ints],
        streams: int,
        bptt: int,
        seed: int,
    ) -> None:
        self._learners, self._read, self._streams, self._bptt, self._seed = (
            learners,
            read,
            streams,
            bptt,
            seed,
        )

    def learn(
        self, queue: deque[Longs], schedule: RateSchedule, pause: Callable[[], bool] = lambda: False
    ) -> float:
        """Takes chunks from the left until none is left or `pause` says so, and returns their summed loss.

        Each chunk that it takes is learned to its end, unless the loss is no longer finite.
        """
        lock, stop = threading.Lock(), threading.Event()

        def take(is_first: bool) -> Longs | None:
            with lock:
                return queue.popleft() if queue and (is_first or not pause()) else None

        def work(worker: int) -> float:
            learner, loss, chunk = self._learners[worker], 0.0, take(is_first=True)
            try:
                while chunk is not None:
                    ids = self._read(chunk)
                    length = math.ceil(len(ids) / self._streams)
                    for step in range(0, length, self._bptt):
                        if stop.is_set() or not math.isfinite(loss):
                            stop.set()
                            return loss
                        with lock:
                            rates, update = schedule(len(ids) * min(self._bptt, length - step) / length)
                        loss += learner.learn(ids, step, rates, update, self._seed << 32 ^ update)[0]
                    chunk = take(is_first=False)
            except BaseException:
                stop.set()
                raise
            return loss

        return sum(run_workers(work, len(self._learners)))
