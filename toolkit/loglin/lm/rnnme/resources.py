"""The memory and disk that training takes, so that what cannot fit is refused before it starts."""

import math
from pathlib import Path

from loglin.io.checkpoint import held_bytes
from loglin.lm.corpus import ID_BYTES, WORD_BYTES
from loglin.lm.rnnme.architecture import Architecture
from loglin.runtime.memory import require_disk, require_memory
from loglin.runtime.ranks import Ranks

COPIES_ON_DISK = 4  # the best model, that at the round's start, one from within it, and one being written


def thread_bytes(sizes: Architecture, batch: int, largest_class: int) -> int:
    """A learner's buffers."""
    shapes = sizes.shapes
    layers = 4 * batch * (sum(shapes["cell"]) + 3 * shapes["start"][0]) + 20 * math.prod(shapes["cell"])
    return layers + 4 * largest_class * (4 * sizes.width + 640)


def require_training_memory(sizes: Architecture, ranks: Ranks, buffers: int = 0) -> None:
    """The weights, twice under MPI; Adam's state; the vocabulary; and the threads' buffers."""
    dense = sum(math.prod(sizes.shapes[name]) for name in ("cell", "projection"))
    copies = 2 if ranks.size > 1 else 1
    needed = copies * sizes.bytes + 12 * dense + WORD_BYTES * sizes.words + buffers
    remedy = "`streams`, `bptt` or `threads`" if 2 * buffers > needed else "`table` or `hidden`"
    if ranks.on_host > 1:
        remedy += ", or start one rank on each machine and let it use threads"
    require_memory(ranks.on_host * needed, "training", f"; lower {remedy}")


def require_resources(ranks: Ranks, directory: Path, sizes: Architecture, unread_tokens: int = 0) -> None:
    require_training_memory(sizes, ranks)
    needed = COPIES_ON_DISK * sizes.bytes + ID_BYTES * unread_tokens - held_bytes(directory)
    require_disk(directory, needed, "training, with its checkpoints,")
