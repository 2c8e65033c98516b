"""The memory and disk that training takes, so that what cannot fit is refused before it starts."""

import math
from dataclasses import dataclass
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
    return layers + 4 * largest_class * (3 * sizes.width + 640)


@dataclass(frozen=True)
class Room:
    """Where a run takes place."""

    ranks: Ranks
    directory: Path

    def require_memory(self, sizes: Architecture, buffers: int = 0) -> None:
        dense = sum(math.prod(sizes.shapes[name]) for name in ("cell", "projection"))
        copies = 2 if self.ranks.size > 1 else 1
        needed = copies * sizes.bytes + 12 * dense + WORD_BYTES * sizes.words + buffers
        remedy = (
            "; lower --streams, --bptt or --threads"
            if 2 * buffers > needed
            else "; lower --table or --hidden"
        )
        if self.ranks.on_host > 1:
            remedy += ", or start one rank on each machine and let it use threads"
        require_memory(self.ranks.on_host * needed, "training", remedy)

    def require(self, sizes: Architecture, unread_tokens: int = 0) -> None:
        self.require_memory(sizes)
        needed = COPIES_ON_DISK * sizes.bytes + ID_BYTES * unread_tokens - held_bytes(self.directory)
        require_disk(self.directory, needed, "training, with its checkpoints,")
