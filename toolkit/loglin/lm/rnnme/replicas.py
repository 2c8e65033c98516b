"""Keeping the copies of a model equal across the ranks of an MPI run."""

import math

import numpy as np
from numpy.typing import NDArray

from loglin.kernels.simd import rnnme as kernel
from loglin.lm.rnnme.architecture import Arrays, aligned_array
from loglin.runtime.arrays import Floats, Longs
from loglin.runtime.parallel import run_workers
from loglin.runtime.ranks import Ranks

EXCHANGE_BLOCKS = 1 << 14  # that each thread prepares for one sum


class Replicas:
    """Holds the weights a second time, as the ranks last agreed on them."""

    def __init__(self, weights: Arrays, statistics: Arrays, ranks: Ranks, threads: int) -> None:
        self._ranks, self._statistics = ranks, statistics
        self._weights = {name: array.reshape(-1) for name, array in weights.items()}
        self._agreed = {name: aligned_array(array.shape, None) for name, array in self._weights.items()}
        blocks = {name: math.ceil(array.size / kernel.BLOCK) for name, array in weights.items()}
        self._touched = {name: np.zeros(count, np.uint8) for name, count in blocks.items()}
        self._changes = np.empty((threads * EXCHANGE_BLOCKS, kernel.BLOCK + 1), np.float32)

    @property
    def touched_in_table(self) -> NDArray[np.uint8]:
        """For learners to mark. In the other arrays, changes are found by comparing."""
        return self._touched["table"]

    def synchronise(self) -> None:
        for array in (*self._weights.values(), *self._statistics.values()):
            self._ranks.broadcast_array(array)
        for name, array in self._weights.items():
            self._agreed[name][:] = array
            self._touched[name][:] = 0

    def merge(self) -> None:
        """Only the blocks that some rank has changed are sent."""
        for name, weights in self._weights.items():
            agreed, touched = self._agreed[name], self._touched[name]
            if not weights.size:
                continue
            if name != "table":
                kernel.mark_changed(weights, agreed, touched)
            anywhere = np.packbits(touched)
            self._ranks.union(anywhere)
            blocks = np.flatnonzero(np.unpackbits(anywhere).view(np.bool_))
            for start in range(0, len(blocks), len(self._changes)):
                self._merge_blocks(weights, agreed, touched, blocks[start : start + len(self._changes)])
            touched[:] = 0
        for array in self._statistics.values():
            self._ranks.sum(array)
            array /= self._ranks.size

    def _merge_blocks(
        self, weights: Floats, agreed: Floats, touched: NDArray[np.uint8], blocks: Longs
    ) -> None:
        changes = self._changes[: len(blocks)]
        starts = range(0, len(blocks), EXCHANGE_BLOCKS)
        parts = [(blocks[start : start + EXCHANGE_BLOCKS], changes[start:]) for start in starts]
        run_workers(lambda part: kernel.collect_changes(weights, agreed, touched, *parts[part]), len(parts))
        self._ranks.rough_sum(changes, exact=1)
        run_workers(lambda part: kernel.apply_changes(weights, agreed, *parts[part]), len(parts))
