"""A decoding graph, checked against the model that is to score it."""

import copy
import os
from pathlib import Path
from typing import Self

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_value
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.fst import LOOKAHEAD, Fst, read_fst
from loglin.kaldi.lang import read_words
from loglin.kaldi.record import read_record
from loglin.kaldi.symbols import SymbolTable
from loglin.kaldi.table import named_files
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.kernels.search import SearchGraph
from loglin.kernels.word_align import Position
from loglin.lattice.word_align import read_word_boundaries
from loglin.runtime.arrays import Ints

MAX_ARCS = 2**32 - 16
MAX_COLUMNS = 1 << 24
SAMPLED_ARCS = 20_000
OTHER_TREE = "the graph was made with another tree or model"


class Graph:
    """A decoding graph, from transition-ids to words. It never changes, so threads may share it.

    `Graph.read` and `Graph.from_directory` take it from files.

    Parameters
    ----------
    fst : Fst
        The states and the arcs.
    transitions : TransitionModel, optional
        The model that it was made with, which is checked. Without one, input label i reads column i - 1 of
        the log-likelihoods, as in a CTC graph.
    name : str or path
        Stands for it in errors.

    Examples
    --------
    >>> import loglin
    >>> loglin.Graph.read("exp/tri2b/graph/HCLG.fst.gz", "exp/tri2b/final.mdl").num_pdfs
    424
    """

    def __init__(self, fst: Fst, transitions: TransitionModel | None = None, name: object = "graph") -> None:
        if not len(fst.arcs) or fst.start < 0:
            raise InputError(name, "the graph is empty")
        if len(fst.arcs) > MAX_ARCS:
            raise InputError(name, f"the graph has more than {MAX_ARCS:,} arcs")
        starts = fst.arc_start
        in_order = len(starts) == fst.num_states + 1 and (starts[:-1] <= starts[1:]).all()
        if not (in_order and starts[0] == 0 and starts[-1] == len(fst.arcs)):
            raise InputError(name, "the states' arc counts do not add up to the number of arcs")
        self.start, self.finals = fst.start, np.ascontiguousarray(fst.finals)
        self.kernel = SearchGraph(self.start, self.finals, fst.arc_start, fst.arcs)
        if max(fst.start, self.kernel.highest_target) >= fst.num_states:
            raise InputError(name, "the start or an arc's target is a state that the graph lacks")
        if (highest := self.kernel.highest_label) > MAX_COLUMNS:
            raise InputError(name, f"input labels must lie between 0 and {MAX_COLUMNS:,}")
        self.name, self.transitions, self.output_labels = name, transitions, fst.arcs["olabel"]
        self.is_chain = transitions is not None and transitions.is_chain
        self.directory: Path | None = None  # where it was read from
        if transitions is None:
            self.num_pdfs, self.pdfs = highest, np.arange(-1, highest, dtype=np.int32)
        else:
            if highest > transitions.num_ids:
                cause = f"it has transition-id {highest}, but the model has only {transitions.num_ids}"
                raise InputError(name, f"{OTHER_TREE}: {cause}")
            if not _follows_hmms(fst, transitions):
                raise InputError(name, f"{OTHER_TREE}: its transition-ids do not form the model's HMMs")
            self.num_pdfs, self.pdfs = transitions.num_pdfs, transitions.pdf.astype(np.int32)
        self.pdfs[0] = self.num_pdfs  # the search keeps the cost of epsilon after those of the pdfs
        if self.kernel.has_epsilon_cycle():
            raise InputError(name, "the graph has a cycle of arcs without input labels")

    def __repr__(self) -> str:
        return f"Graph({self.name}, {len(self.finals):,} states, {self.num_pdfs:,} pdfs)"

    def narrowed(self, labels: Ints) -> tuple[Self, Ints]:
        """A graph that reads only the pdfs of its input labels, side by side; and those pdfs."""
        other, pdfs = copy.copy(self), np.unique(self.pdfs[labels[labels != 0]])
        columns = np.zeros(self.num_pdfs + 1, np.int32)
        columns[pdfs], columns[-1] = np.arange(len(pdfs)), len(pdfs)
        other.num_pdfs, other.pdfs = len(pdfs), columns.take(self.pdfs)
        return other, pdfs

    def check_model(self, transitions: TransitionModel) -> None:
        """Refuses a model other than the one that the graph was checked against."""
        if self.transitions is not None and self.transitions.fingerprint != transitions.fingerprint:
            raise InputError(self.name, f"{OTHER_TREE}: it was read with another final.mdl than the model's")

    def check_scores(self, scores: np.ndarray) -> None:
        """Refuses anything but a matrix with a column for each pdf."""
        if scores.ndim != 2 or scores.dtype.kind not in "fiu":
            found = f"{scores.dtype} {scores.shape}"
            raise LoglinError(f"log-likelihoods must be a matrix of numbers, not {found}")
        frames, width = scores.shape
        if frames and (width < max(self.num_pdfs, 1) or (self.transitions and width > self.num_pdfs)):
            raise LoglinError(
                f"the log-likelihoods have {width} columns, but the graph's model has {self.num_pdfs} pdfs; "
                "features must first be scored, by nnet3-compute, gmm-compute-likes or `loglin am forward`"
            )

    def read_words(self) -> SymbolTable | None:
        """The words.txt beside it, if there is one."""
        if self.directory and maybe_gzipped(self.directory / "words.txt").exists():
            return read_words(self.directory, self.name, self.output_labels)
        return None

    @classmethod
    def read(cls, hclg: PathLike, model: PathLike | TransitionModel | None = None) -> Self:
        """Read an FST; `model` is the `final.mdl` that it was made with. Files beside it must agree."""
        if model is not None and not isinstance(model, TransitionModel):
            model = read_transition_model(model)
        directory = _graph_directory(hclg)
        if directory and model:
            _check_tree(directory, model)
        graph = cls(fst := read_fst(hclg), model, hclg)
        if directory and model and model.is_chain and not _forms_words(fst, model, directory):
            raise InputError(hclg, f"{OTHER_TREE}: its transition-ids do not form words")
        graph.directory = directory
        return graph

    @classmethod
    def from_directory(cls, directory: PathLike, transitions: TransitionModel) -> Self:
        """Read `HCLG.fst` or `HCLG.fst.gz` in a directory that `utils/mkgraph.sh` made."""
        return cls.read(maybe_gzipped(existing_directory(directory) / "HCLG.fst"), transitions)


def _graph_directory(hclg: PathLike) -> Path | None:
    """That of the file, or of the one FST that a pipe reads. Half of a lookahead graph is refused."""
    files = [Path(file) for file in named_files(hclg) if file == hclg or ".fst" in os.path.basename(file)]
    if len(files) != 1:
        return None
    (path,) = files
    is_half = path.name.startswith(("HCLr.fst", "Gr.fst")) or not path.exists()
    if is_half and (path.parent / "HCLr.fst").exists():
        raise InputError(path.parent, f"holds {LOOKAHEAD}")
    return path.parent if path.is_file() else None


def _check_tree(directory: Path, transitions: TransitionModel) -> None:
    num_pdfs = directory / "num_pdfs"
    if num_pdfs.exists() and (stated := read_value(num_pdfs)) not in ("", str(transitions.num_pdfs)):
        cause = f"it has {stated} pdfs, but the model has {transitions.num_pdfs}"
        raise InputError(num_pdfs, f"{OTHER_TREE}: {cause}")
    record = read_record(directory)
    if record.key_file.startswith("HCLG") and record.tree not in (None, transitions.fingerprint):
        raise InputError(directory, f"{OTHER_TREE}, as its record shows")


def _successions(fst: Fst) -> tuple[Ints, Ints]:
    """The input labels of a sample of arcs, and for each that of the first arc of its target."""
    arcs = fst.arcs[:: len(fst.arcs) // SAMPLED_ARCS + 1]
    targets = arcs["target"]
    following = fst.arc_start[targets]
    goes_on = following < fst.arc_start[targets + 1]
    first, second = arcs["ilabel"][goes_on], fst.arcs["ilabel"][following[goes_on]]
    emitting = (first != 0) & (second != 0)
    return first[emitting], second[emitting]


def _forms_words(fst: Fst, transitions: TransitionModel, directory: Path) -> bool:
    """Whether a phone that leaves its word open is followed by one that goes on with it, and no other is.

    That is what another tree breaks in a chain graph, where a phone has a single state.
    """
    if not (path := directory / "phones/word_boundary.int").exists():
        return True
    positions = read_word_boundaries(path)
    position = np.array([positions.get(phone, -1) for phone in transitions.phone.tolist()])
    opening = np.isin(position, [Position.BEGIN, Position.INTERNAL])
    continuing = np.isin(position, [Position.END, Position.INTERNAL])
    first, second = _successions(fst)
    crossing = transitions.is_final[first] & ~transitions.is_self_loop[second]
    return bool(np.all(opening[first[crossing]] == continuing[second[crossing]]))


def _follows_hmms(fst: Fst, transitions: TransitionModel) -> bool:
    """Whether, in a sample of arcs, a transition that does not end its phone is followed by that phone.

    A graph does not name its tree, but another tree numbers the transitions differently, which breaks this.
    """
    first, second = _successions(fst)
    inside = ~transitions.is_final[first] & ~transitions.is_self_loop[first]
    return bool(np.all(transitions.phone[first[inside]] == transitions.phone[second[inside]]))
