"""A decoding graph, checked against the model that is to score it."""

import copy
from pathlib import Path
from typing import Self

import numpy as np

from loglin.arrays import Ints
from loglin.errors import InputError
from loglin.files import PathLike
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.fst import Fst, read_fst
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.kernels.search import SearchGraph
from loglin.text import read_value

MAX_ARCS = 2**32 - 16
MAX_COLUMNS = 1 << 24
SAMPLED_ARCS = 20_000
OTHER_TREE = "the graph was made with another tree or model"


class Graph:
    """An FST from transition-ids to words, ready for search. It never changes, so threads may share it.

    Without `transitions`, input label i reads column i - 1 of the log-likelihoods, as in a CTC graph.
    """

    def __init__(self, fst: Fst, transitions: TransitionModel | None = None, name: object = "graph") -> None:
        if not len(fst.arcs) or fst.start < 0:
            raise InputError(name, "the graph is empty")
        if len(fst.arcs) > MAX_ARCS:
            raise InputError(name, f"the graph has more than {MAX_ARCS:,} arcs")
        starts = fst.arc_start
        in_order = len(starts) == fst.num_states + 1 and (starts[:-1] <= starts[1:]).all()
        if not (in_order and starts[0] == 0 and starts[-1] == len(fst.arcs)):
            raise InputError(name, "the states do not add up to the arcs")
        self.kernel = SearchGraph(fst.start, np.ascontiguousarray(fst.finals), fst.arc_start, fst.arcs)
        if max(fst.start, self.kernel.highest_target) >= fst.num_states:
            raise InputError(name, "the start or an arc's target is a state that the graph lacks")
        if (highest := self.kernel.highest_label) > MAX_COLUMNS:
            raise InputError(name, f"input labels must lie between 0 and {MAX_COLUMNS:,}")
        self.name, self.has_model = name, transitions is not None
        if transitions is None:
            self.num_pdfs, self.pdfs = highest, np.arange(-1, highest, dtype=np.int32)
        else:
            if highest > transitions.num_ids:
                cause = f"it has transition-id {highest}, and the model only {transitions.num_ids}"
                raise InputError(name, f"{OTHER_TREE}: {cause}")
            if not _follows_hmms(fst, transitions):
                raise InputError(name, f"{OTHER_TREE}: its transition-ids do not form the model's HMMs")
            self.num_pdfs, self.pdfs = transitions.num_pdfs, transitions.pdf.astype(np.int32)
        self.pdfs[0] = self.num_pdfs  # the search keeps the cost of epsilon after those of the pdfs
        if self.kernel.has_epsilon_cycle():
            raise InputError(name, "the graph has a cycle of arcs without input labels")

    def narrowed(self, labels: Ints) -> tuple[Self, Ints]:
        """A graph that reads only the pdfs of its input labels, side by side; and those pdfs."""
        other, pdfs = copy.copy(self), np.unique(self.pdfs[labels[labels != 0]])
        columns = np.zeros(self.num_pdfs + 1, np.int32)
        columns[pdfs], columns[-1] = np.arange(len(pdfs)), len(pdfs)
        other.num_pdfs, other.pdfs = len(pdfs), columns.take(self.pdfs)
        return other, pdfs

    @classmethod
    def read(cls, hclg: PathLike, model: PathLike | TransitionModel | None = None) -> Self:
        """Read an FST; `model` is the `final.mdl` that it was made with."""
        if model is not None and not isinstance(model, TransitionModel):
            model = read_transition_model(model)
        return cls(read_fst(hclg), model, hclg)

    @classmethod
    def from_directory(cls, directory: PathLike, transitions: TransitionModel) -> Self:
        """Read `HCLG.fst` or `HCLG.fst.gz` in a directory that `utils/mkgraph.sh` made."""
        num_pdfs = existing_directory(directory) / "num_pdfs"
        if num_pdfs.exists() and (stated := read_value(num_pdfs)) not in ("", str(transitions.num_pdfs)):
            cause = f"it has {stated} pdfs, and the model {transitions.num_pdfs}"
            raise InputError(num_pdfs, f"{OTHER_TREE}: {cause}")
        return cls.read(maybe_gzipped(Path(directory, "HCLG.fst")), transitions)


def _follows_hmms(fst: Fst, transitions: TransitionModel) -> bool:
    """Whether, in a sample of arcs, a transition that does not end its phone is followed by that phone.

    A graph does not name its tree, but another tree numbers the transitions differently, which breaks this.
    """
    arcs = fst.arcs[:: len(fst.arcs) // SAMPLED_ARCS + 1]
    first, states = arcs["ilabel"], arcs["target"]
    inside = (first != 0) & ~transitions.is_final[first] & ~transitions.is_self_loop[first]
    inside &= fst.arc_start[states] < fst.arc_start[states + 1]
    first, second = first[inside], fst.arcs["ilabel"][fst.arc_start[states[inside]]]
    return bool(np.all((second == 0) | (transitions.phone[first] == transitions.phone[second])))
