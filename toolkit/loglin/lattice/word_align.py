"""Word alignment: a decoder's arcs do not begin and end with their words, and word times need them to."""

import logging

import numpy as np

from loglin.errors import InputError
from loglin.files import PathLike
from loglin.kaldi.transitions import TransitionModel
from loglin.kernels import word_align
from loglin.kernels.word_align import Outcome, Position
from loglin.lattice.determinize import determinize
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.paths import DEFAULT_ACOUSTIC_SCALE
from loglin.text import read_lines, split

# The work allowed, in transition-ids read: ordinary lattices need under a tenth of it.
WORK_PER_ID, LEAST_WORK = 200, 20_000_000
log = logging.getLogger(__name__)


def read_word_boundaries(path: PathLike) -> dict[int, Position]:
    """A lang directory's phones/word_boundary.int."""
    positions = {}
    for number, line in read_lines(path):
        try:
            phone, name = split(line)
            positions[int(phone)] = Position[name.upper()]
        except (ValueError, KeyError):
            names = ", ".join(position.name.lower() for position in Position)
            raise InputError(
                path, f"expected a phone's number and one of {names}", f"line {number}"
            ) from None
    return positions


class WordAligner:
    """Aligns lattices of a system with word-position-dependent phones. Threads may share one."""

    def __init__(self, transitions: TransitionModel, word_boundary: PathLike) -> None:
        positions = read_word_boundaries(word_boundary)
        phones = transitions.phone[1:].tolist()
        if unlisted := set(phones) - set(positions):
            raise InputError(
                word_boundary, f"lacks the model's phone {min(unlisted)}; is it another system's?"
            )
        position = [Position.NONWORD, *(positions[phone] for phone in phones)]
        tables = (
            transitions.phone,
            position,
            transitions.state,
            transitions.is_final,
            transitions.is_self_loop,
        )
        self._tables = [np.ascontiguousarray(table, np.int32) for table in tables]

    def align(
        self, lattice: Lattice, key: str = "a lattice", acoustic_scale: float = DEFAULT_ACOUSTIC_SCALE
    ) -> Lattice:
        """The same paths, with an arc for each word and an arc with word 0 for each silence.

        A lattice with epsilons may hold countless alignments of one sentence, so it is determinized
        first, and `acoustic_scale` decides which of them stays.
        """
        ids = lattice.transition_ids
        if not lattice.num_states:
            return lattice
        if not ids.size and lattice.word.any():
            raise LatticeError("the lattice has no transition-ids, so its words have no times")
        if ids.size and not 0 < ids.min() <= ids.max() < len(self._tables[0]):
            raise LatticeError("the lattice has transition-ids that the model lacks")
        if ((lattice.word == 0) & ~lattice.is_final).any():
            lattice = determinize(lattice, acoustic_scale=acoustic_scale, name=key)
        aligner = word_align.WordAligner(lattice, *self._tables)
        outcome, arcs, arc_ids = aligner.run(min(max(LEAST_WORK, WORK_PER_ID * ids.size), 2**31 - 1))
        if outcome == Outcome.BROKEN:
            raise LatticeError("its transition-ids do not spell its words; is it another model's lattice?")
        if outcome == Outcome.TOO_LARGE:
            raise LatticeError("too many paths to align; prune the lattice first")
        if outcome == Outcome.CUT_SHORT:
            log.warning("%s ends inside a word, so the times of its last words are not sure", key)
        id_start = np.concatenate([[0], np.cumsum(arcs["frames"])])
        return Lattice.from_arcs(
            arcs["source"], arcs["target"], arcs["word"], arcs["graph"], arcs["acoustic"], id_start, arc_ids
        )
