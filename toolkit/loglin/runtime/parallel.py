"""Python threads over nogil kernels, with BLAS held to one thread so that the two do not compete."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from enum import Enum
from functools import lru_cache
from typing import Any, cast

from threadpoolctl import ThreadpoolController

READ_AHEAD = 4  # items for each thread


def allowed_cores() -> set[int]:
    """The cores that this process may use."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def available_threads() -> int:
    return len(allowed_cores())


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> ThreadpoolController:
    """The search for loaded libraries takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


class _BlasLimit:
    """The limit is the whole process's, and generators and threads leave in any order: the last restores."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a generator may be collected, and so leave, at any moment
        self._holders = 0
        self._earliest: dict[ThreadpoolController, Any] = {}  # an import may bring another BLAS

    def __enter__(self) -> None:
        with self._lock:
            self._holders += 1
            controller = _controller(len(sys.modules))
            self._earliest.setdefault(controller, controller.limit(limits=1, user_api="blas"))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            while self._earliest and not self._holders:
                self._earliest.popitem()[1].restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


def single_threaded_blas() -> AbstractContextManager[None]:
    return _BLAS_LIMIT


class Waiting(Enum):
    WAITING = 0


WAITING = Waiting.WAITING


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item | Waiting], threads: int
) -> Iterator[Result]:
    """Like `map`, on threads. Reads only a few items ahead, so streams stay streams.

    A slow source may give WAITING in place of an item, so that the results which are ready come out.
    """
    with single_threaded_blas():
        if threads == 1:
            ready = cast(Iterator[Item], filter(lambda item: item is not WAITING, items))
            yield from map(function, ready)  # this keeps no item once it is done
            return
        pool = ThreadPoolExecutor(threads)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                if item is WAITING:
                    while pending and pending[0].done():
                        yield pending.popleft().result()
                    continue
                pending.append(pool.submit(function, item))
                if len(pending) >= READ_AHEAD * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def run_workers[Result](function: Callable[[int], Result], threads: int) -> list[Result]:
    """Runs `function(0)` to `function(threads - 1)` at once; the first in the calling thread."""
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(function, worker) for worker in range(1, threads)]
        return [function(0), *(future.result() for future in others)]
