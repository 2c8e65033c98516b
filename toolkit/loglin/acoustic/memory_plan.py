"""Whether training fits in memory and on disk, and so where its frames go.

Each stage gives its own peak beside its code, in a function named `..._bytes`. The plan only adds them up.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.acoustic.adaptive_training import adaptation_bytes, transform_bytes
from loglin.acoustic.model import MODEL_FILE
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.utterances import TableShape
from loglin.io.checkpoint import checkpoint_directory, held_bytes
from loglin.io.scratch import ScratchArray
from loglin.linear.cache import LARGEST_WINDOW, SMALLEST_WINDOW, Cache, window_frame_bytes
from loglin.linear.frames import FRAME_BYTES
from loglin.linear.gaussians import lda_bytes
from loglin.linear.start import feature_count, start_bytes
from loglin.linear.training import descent_bytes, state_bytes
from loglin.runtime.memory import (
    memory_budget,
    memory_limit,
    nearest_existing,
    require_disk,
    require_memory,
    size_text,
)
from loglin.runtime.ranks import Ranks

log = logging.getLogger(__name__)

# Measured as peak resident memory, and rounded up.
PROGRAM_BYTES = 90 << 20
MPI_BYTES = 60 << 20
UTTERANCE_BYTES = 1600
SLACK = 1.15  # the allocator keeps some of what is freed


@dataclass
class MemoryPlan:
    """Gives the training data, and then the dev data, a place in memory if it fits and on disk if not."""

    options: TrainOptions
    classes: int
    initial_width: int | None  # the features of an initial model
    ranks: Ranks
    model_dir: Path | None
    fmllr: bool = False
    _spare: int | None = None  # bytes that the frames may still take

    def cache_for(self, shape: TableShape) -> Cache | None:
        """None if the frames fit in memory."""
        in_memory = shape.rows * (4 * shape.stored_dim + FRAME_BYTES)
        if self._spare is None:
            frame = window_frame_bytes(shape.stored_dim, shape.span)
            self._spare, model_disk = self._reserve(shape, min(in_memory, int(SMALLEST_WINDOW * frame)))
            window = 1 << int(np.log2(np.clip(self._spare / frame, SMALLEST_WINDOW, LARGEST_WINDOW)))
            in_window = int(window * frame)
        else:  # dev data, which is only sampled, and so needs no window
            self._spare -= shape.utterances * UTTERANCE_BYTES
            window, in_window, model_disk = 1, 0, 0
        if in_memory <= self._spare:
            self._spare -= in_memory
            return None
        self._spare -= in_window
        directory = nearest_existing((self.options.temp_dir or self.model_dir or Path()).absolute())
        size = shape.rows * 4 * (shape.stored_dim + 1)
        disk = size + (0 if self.options.temp_dir else model_disk)
        require_disk(directory, disk, "the cache of frames", "; raise `memory`, or name another `temp_dir`")
        log.info("the frames do not fit in memory, so %s go to a cache in %s", size_text(size), directory)
        rows = ScratchArray(directory, (shape.rows, shape.stored_dim), np.float32)
        return Cache(rows, ScratchArray(directory, (shape.rows,), np.int32), shape.span, window)

    def _reserve(self, shape: TableShape, least_for_frames: int) -> tuple[int, int]:
        """Refuses what cannot fit. Returns the memory left for frames, and the disk needed for the rest."""
        options, ranks, classes = self.options, self.ranks, self.classes
        dim = options.lda_dim or shape.dim
        width = self.initial_width or feature_count(dim, classes, options)
        peak = max(
            lda_bytes(shape.dim, classes) if options.lda_dim else 0,
            adaptation_bytes(dim, classes, options.threads) if self.fmllr else 0,
            start_bytes(shape.rows * ranks.size, dim, classes, width, options),
            descent_bytes(classes, width, options, continued=bool(self.initial_width)),
        )
        fixed = PROGRAM_BYTES + MPI_BYTES * (ranks.size > 1) + shape.utterances * UTTERANCE_BYTES
        fixed += int(SLACK * peak) + (transform_bytes(dim, shape.speakers) if self.fmllr else 0)
        limit = memory_limit() // ranks.on_host
        if options.memory is not None:
            limit = budget = min(memory_budget(options.memory), limit)
        else:  # half is a courtesy, and no reason to refuse
            budget = max(memory_budget(None) // ranks.on_host, fixed + least_for_frames)
        what = f"training {classes:,} states of {width - 1:,} features by {options.optimizer}"
        remedy = "; raise `memory`, or use fewer threads or features"
        if ranks.on_host > 1:
            remedy += f", or fewer than {ranks.on_host} ranks on a machine"
        require_memory(fixed + least_for_frames, f"{what}, even from a cache on disk,", remedy, limit)
        disk = 0
        if self.model_dir and ranks.first:  # A checkpoint is written beside the one before.
            held = held_bytes(checkpoint_directory(self.model_dir / MODEL_FILE))
            disk = max(4 * classes * width + 2 * state_bytes(classes, width, options) - held, 0)
            require_disk(self.model_dir, disk, "the model, with its checkpoints,")
        return budget - fixed, disk
