"""What training will need of memory and disk, and so where its frames go."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.acoustic import gaussians
from loglin.acoustic.cache import CHUNKS, LARGEST_WINDOW, Cache, CacheFile
from loglin.acoustic.classifier import ASSESSED_BLOCK
from loglin.acoustic.corpus import Extent, InMemory
from loglin.acoustic.fitting import OBJECTIVE_FRAMES
from loglin.acoustic.model import MODEL_FILE
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.start import NORMALISATION_FRAMES, feature_count
from loglin.io.checkpoint import checkpoint_directory, held_bytes
from loglin.optim.base import Optimizer, StochasticOptimizer
from loglin.optim.methods import OPTIMIZERS
from loglin.optim.summation import LARGEST_PIECE, SMALLEST_PIECE
from loglin.runtime.memory import (
    memory_budget,
    memory_limit,
    nearest_existing,
    require_disk,
    require_memory,
    size_text,
)
from loglin.runtime.parallel import READ_AHEAD
from loglin.runtime.ranks import Ranks

log = logging.getLogger(__name__)

# Measured as peak resident memory, and rounded up.
PROGRAM_BYTES = 90 << 20
MPI_BYTES = 60 << 20
UTTERANCE_BYTES = 1600
FRAME_BYTES = 36  # beside its row: two labels, a start, and its place in two sweeps' orders
WINDOW_FRAME_BYTES = 52
SLACK = 1.15  # the allocator keeps some of what is freed
KEPT_MODELS = 4  # the start, the present one, that of the last check and the best
CHECKED_MODELS = 5  # made while checking, shrinking and saving

SMALLEST_WINDOW = 1 << 17  # frames


def _copies_in_state(method: type[Optimizer]) -> int:
    """Of the model, in float32. Two of the kept ones have the optimiser's precision."""
    return KEPT_MODELS + 2 * (np.dtype(method.precision).itemsize // 4 - 1) + method.remembered


@dataclass
class Room:
    """Gives the training data, and then the dev data, a place in memory if it fits and on disk if not."""

    options: TrainOptions
    classes: int
    features: int | None  # of an initial model
    ranks: Ranks
    model_dir: Path | None
    _spare: int | None = None

    def __call__(self, extent: Extent) -> InMemory | Cache:
        row = 4 * extent.stored_dim
        whole, window, disk = extent.rows * (row + FRAME_BYTES), 1, 0
        if self._spare is None:
            # Each chunk of a window brings the context of its last frame.
            frame = row * (1 + extent.span * CHUNKS / SMALLEST_WINDOW) + WINDOW_FRAME_BYTES
            self._spare, disk = self._reserve(extent, min(whole, int(SMALLEST_WINDOW * frame)))
            window = min(1 << int(np.log2(max(self._spare / frame, 1))), LARGEST_WINDOW)
            window = max(window, SMALLEST_WINDOW)
            in_window = int(window * frame)
        else:
            self._spare -= extent.utterances * UTTERANCE_BYTES
            in_window = 0  # dev data is only sampled
        if whole <= self._spare:
            self._spare -= whole
            return InMemory.of(extent)
        self._spare -= in_window
        directory, size = self._cache_directory(), extent.rows * (row + 4)
        disk = size + (0 if self.options.temp_dir else disk)
        require_disk(directory, disk, "the cache of frames", "; raise --memory, or name another --temp-dir")
        log.info("the frames do not fit in memory, so %s go to a cache in %s", size_text(size), directory)
        rows = CacheFile(directory, (extent.rows, extent.stored_dim), np.float32)
        return Cache(rows, CacheFile(directory, (extent.rows,), np.int32), window)

    def _cache_directory(self) -> Path:
        return nearest_existing((self.options.temp_dir or self.model_dir or Path()).absolute())

    def _reserve(self, extent: Extent, least_for_frames: int) -> tuple[int, int]:
        """Refuses what cannot fit. Returns the memory left for frames, and the disk needed for the rest."""
        options, ranks = self.options, self.ranks
        dim = options.lda_dim or extent.dim
        width = self.features or feature_count(dim, self.classes, options)
        model, method = 4 * self.classes * width, OPTIMIZERS[options.optimizer]
        fixed = PROGRAM_BYTES + MPI_BYTES * (ranks.size > 1) + extent.utterances * UTTERANCE_BYTES
        fixed += int(SLACK * max(self._starting(extent, dim, model), self._descending(width, model)))
        limit = memory_limit() // ranks.on_host
        if options.memory is not None:
            limit = budget = min(memory_budget(options.memory), limit)
        else:  # half is a courtesy, and no reason to refuse
            budget = max(memory_budget(None) // ranks.on_host, fixed + least_for_frames)
        what = f"training {self.classes:,} states of {width - 1:,} features by {options.optimizer}"
        remedy = "; raise --memory, or use fewer threads or features"
        if ranks.on_host > 1:
            remedy += f", or fewer than {ranks.on_host} ranks on a machine"
        require_memory(fixed + least_for_frames, f"{what}, even from a cache on disk,", remedy, limit)
        disk = 0
        if self.model_dir and ranks.first:  # A checkpoint is written beside the one before.
            held = held_bytes(checkpoint_directory(self.model_dir / MODEL_FILE))
            disk = max(model * (1 + 2 * _copies_in_state(method)) - held, 0)
            require_disk(self.model_dir, disk, "the model, with its checkpoints,")
        return budget - fixed, disk

    def _starting(self, extent: Extent, dim: int, model: int) -> int:
        options = self.options
        sample = min(extent.rows * self.ranks.size, NORMALISATION_FRAMES) * (20 * dim + 8 * options.clusters)
        slots = self.classes if options.order == 2 else gaussians.PARTS
        solving = (
            options.threads * 6 * gaussians.CLASSES_AT_ONCE if options.order == 2 else options.threads * 6
        )
        start = 8 * dim * dim * (slots + solving) + 3 * model + 4 * dim * gaussians.BLOCK
        lda = extent.dim * (8 * extent.dim * (gaussians.PARTS + 8) + 4 * gaussians.BLOCK + 24 * self.classes)
        return max(sample, start if options.start == "gaussians" else 0, lda if options.lda_dim else 0)

    def _descending(self, width: int, model: int) -> int:
        """Default SGD counts as exact, which it becomes if the features quantise badly."""
        options, method = self.options, OPTIMIZERS[self.options.optimizer]
        size = np.dtype(method.precision).itemsize // 4
        samples, pieces = LARGEST_PIECE * options.threads, READ_AHEAD * options.threads + 1
        if issubclass(method, StochasticOptimizer):
            pieces = min(
                pieces,
                -(-options.batch_size // SMALLEST_PIECE),
                options.batch_size // LARGEST_PIECE + options.threads,
            )
            if options.start == "gaussians" and not self.features:  # its trials are judged on few frames
                samples = min(samples, max(6 * options.batch_size, OBJECTIVE_FRAMES))
        scores = 4 * (self.classes + width) * (samples + ASSESSED_BLOCK * options.threads)
        step = scores + model * (pieces * method.sums + size * method.scratch)
        # A checkpoint is mapped while it is copied.
        state = model * _copies_in_state(method)
        return state + max(step, scores + model * CHECKED_MODELS, state)
