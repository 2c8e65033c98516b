"""Minimum Bayes risk decoding, and the confusion network that gives words their confidences."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loglin.kernels.mbr import SlotAligner
from loglin.lattice.lattice import Lattice
from loglin.lattice.paths import best_path, cheapest_path, state_times
from loglin.runtime.arrays import Ints

BAND = 49  # slots that a state is aligned to: 12 words either side of its place in the hypothesis
MAX_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class ConfusionNetwork:
    """A lattice aligned to a hypothesis, whose words lie in every other slot.

    `entries` has the fields slot, word (0 for none), posterior, begin and end (mean frames), by slot
    and then the likeliest first. `chosen` has the entries of the hypothesis's words.
    """

    entries: NDArray[np.void]
    chosen: NDArray[np.void]
    expected_errors: float

    def __repr__(self) -> str:
        return f"ConfusionNetwork({len(self.chosen)} words, {self.expected_errors:.2f} expected errors)"

    @property
    def words(self) -> Ints:
        return np.array(self.chosen["word"], np.int32)

    def slots(self) -> list[list[tuple[int, float]]]:
        """Each slot's words with their posteriors."""
        pairs = self.entries[["word", "posterior"]]
        return [slot.tolist() for slot in np.split(pairs, np.flatnonzero(np.diff(self.entries["slot"])) + 1)]


def confusion_network(
    lattice: Lattice,
    acoustic_scale: float,
    penalty: float = 0.0,
    *,
    mbr: bool = True,
    unaligned: Lattice | None = None,
) -> ConfusionNetwork:
    """Starts from the best path and, with `mbr`, changes its words while that lowers the expected errors.

    Word alignment reorders arcs, so the best path is that of `unaligned`, lest homophones change places.
    """
    costs = lattice.costs(acoustic_scale, penalty)
    words = (
        best_path(unaligned, acoustic_scale, penalty) if unaligned else cheapest_path(lattice, costs)
    ).words
    aligner = SlotAligner(lattice, costs, state_times(lattice), BAND)
    return ConfusionNetwork(*aligner.decode(words, MAX_ITERATIONS if mbr else 1))
