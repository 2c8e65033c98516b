"""Minimum Bayes risk decoding, and the confusion network that gives words their confidences."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loglin.kernels import lattice_paths
from loglin.kernels.mbr import SlotAligner
from loglin.lattice.lattice import Lattice
from loglin.lattice.paths import cheapest_path, state_times
from loglin.runtime.arrays import Doubles, Ints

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
        return [slot.tolist() for slot in np.split(pairs, _slot_starts(self.entries)[1:])]


def _slot_starts(entries: NDArray[np.void]) -> NDArray[np.intp]:
    return np.searchsorted(entries["slot"], np.arange(entries["slot"][-1] + 1))


def _aligner(lattice: Lattice, costs: Doubles) -> SlotAligner:
    forward = lattice_paths.forward_costs(lattice, costs, True)
    order = np.argsort(lattice.target, kind="stable")
    source, target = lattice.source[order], lattice.target[order]
    first_in = np.searchsorted(target, np.arange(lattice.num_states + 2)).astype(np.int32)
    # Each arc's share of its target. Taken from `forward[target]`, huge costs would round it to 0 or inf.
    through, groups = forward[source] + costs[order], first_in[1:-1]
    share = np.exp(np.minimum.reduceat(through, groups)[target - 1] - through)
    share /= np.add.reduceat(share, groups)[target - 1]
    return SlotAligner(first_in, source, lattice.word[order], share, state_times(lattice), BAND)


def _entries_of(entries: NDArray[np.void], slots: Ints) -> NDArray[np.void]:
    """The entries of the words in `slots`. One that no path puts there has posterior 0."""
    chosen: NDArray[np.void] = entries[_slot_starts(entries)]
    chosen["word"], chosen["posterior"] = slots, 0
    present = entries.compress(entries["word"] == slots.take(entries["slot"]))
    chosen[present["slot"]] = present
    return chosen.compress(slots != 0)


def confusion_network(
    lattice: Lattice, acoustic_scale: float, penalty: float = 0.0, *, mbr: bool = True
) -> ConfusionNetwork:
    """Starts from the best path and, with `mbr`, changes its words while that lowers the expected errors."""
    costs = lattice.costs(acoustic_scale, penalty)
    words = cheapest_path(lattice, costs).words
    aligner = _aligner(lattice, costs)
    for _ in range(MAX_ITERATIONS):
        slots = np.zeros(2 * len(words) + 1, np.int32)
        slots[1::2] = words
        expected_errors, entries = aligner.align(slots)
        # Posteriors are compared in single precision, so that rounding cannot make equal words take turns.
        entries = entries[np.lexsort((-entries["word"], -entries["posterior"].astype("f4"), entries["slot"]))]
        likeliest = entries["word"][_slot_starts(entries)]
        if not mbr or np.array_equal(likeliest, slots):
            break
        words = likeliest[likeliest != 0]
    return ConfusionNetwork(entries, _entries_of(entries, slots), expected_errors)
