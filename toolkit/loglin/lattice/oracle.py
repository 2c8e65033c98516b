"""How good and how large a lattice is: its oracle path and its depth."""

from collections.abc import Collection, Sequence

import numpy as np

from loglin.kernels import lattice_oracle
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.paths import Path, state_times


def oracle_path(
    lattice: Lattice, reference: Sequence[int], ignored: Collection[int] = ()
) -> tuple[Path, int]:
    """The path nearest to the reference, and its number of errors. `ignored` words count on neither side."""
    if not lattice.num_states:
        raise LatticeError("the lattice is empty")
    words = np.where(np.isin(lattice.word, list(ignored)), 0, lattice.word)
    backwards = np.array([word for word in reversed(reference) if word not in ignored], np.int32)
    errors, arcs = lattice_oracle.nearest_path(lattice, words, backwards)
    return Path(lattice, arcs), errors


def depth(lattice: Lattice) -> tuple[float, int]:
    """The mean number of arcs that cross a frame, and the number of frames."""
    frames = int(state_times(lattice)[-1])
    return len(lattice.transition_ids) / frames if frames else 1.0, frames
