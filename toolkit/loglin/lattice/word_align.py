"""Word alignment: a decoder's arcs do not begin and end with their words, and word times need them to."""

import logging
import os
import re
from itertools import accumulate, islice
from pathlib import Path
from typing import Self

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_lines, split
from loglin.kaldi.transitions import TransitionModel
from loglin.kernels import word_align
from loglin.kernels.word_align import Outcome, Position
from loglin.lattice.determinize import determinize
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.paths import DEFAULT_ACOUSTIC_SCALE, best_path
from loglin.runtime.arrays import Ints

# The work allowed, in transition-ids read: ordinary lattices need under a tenth of it.
WORK_PER_ID, LEAST_WORK = 200, 20_000_000
ROUNDING = 0.05  # of a path's cost, when it is summed over other arcs in single precision
_NUMBERS = re.compile(r"[0-9]{1,9}(?:[ \t]+[0-9]{1,9})*")
log = logging.getLogger(__name__)


def read_word_boundaries(path: PathLike) -> dict[int, Position]:
    """A lang directory's phones/word_boundary.int."""
    positions = {}
    for number, line in read_lines(path):
        try:
            phone, name = split(line)
            positions[int(phone)] = Position[name.upper()]
        except ValueError, KeyError:
            names = ", ".join(position.name.lower() for position in Position)
            raise InputError(path, f"expected a phone's id and one of {names}", f"line {number}") from None
    return positions


def read_align_lexicon(path: PathLike) -> list[Ints]:
    """Its entries by word: the words, their labels, where their phones start, and the phones."""
    entries = set()
    for number, line in read_lines(path):
        fields = split(line)
        if len(fields) < 2 + (fields[0] == "0") or not _NUMBERS.fullmatch(line):
            raise InputError(
                path, "expected a word's id twice, and then the ids of its phones", f"line {number}"
            )
        entries.add(tuple(map(int, fields)))
    ordered = sorted(entries)
    starts = [0, *accumulate(len(entry) - 2 for entry in ordered)]
    phones = [phone for entry in ordered for phone in entry[2:]]
    columns = [entry[0] for entry in ordered], [entry[1] for entry in ordered], starts, phones
    return [np.array(column, np.int32) for column in columns]


def _is_lexicon(path: PathLike) -> bool:
    return Path(path).name.startswith("align_lexicon") or (
        os.path.isfile(path) and any(_NUMBERS.fullmatch(line) for _, line in islice(read_lines(path), 1))
    )


def _positions(transitions: TransitionModel, word_boundary: PathLike) -> list[Position]:
    positions = read_word_boundaries(word_boundary)
    phones = transitions.phone[1:].tolist()
    if unlisted := set(phones) - set(positions):
        raise InputError(word_boundary, f"lacks the model's phone {min(unlisted)}; is it another system's?")
    return [Position.NONWORD, *(positions[phone] for phone in phones)]


class WordAligner:
    """Finds words by the positions in word_boundary.int, or by align_lexicon.int. Threads may share one."""

    def __init__(self, transitions: TransitionModel, word_boundary: PathLike) -> None:
        self._lexicon = read_align_lexicon(word_boundary) if _is_lexicon(word_boundary) else None
        tables = (
            transitions.phone,
            [] if self._lexicon else _positions(transitions, word_boundary),
            transitions.state,
            transitions.is_final,
            transitions.is_self_loop,
        )
        self._tables = [np.ascontiguousarray(table, np.int32) for table in tables]

    @classmethod
    def for_lang(cls, transitions: TransitionModel, directory: PathLike) -> Self:
        """With what a lang or graph directory has, as Kaldi's get_ctm.sh chooses."""
        for name in "word_boundary.int", "align_lexicon.int":
            if (path := Path(directory, "phones", name)).exists():
                return cls(transitions, path)
        raise InputError(directory, "has neither phones/word_boundary.int nor phones/align_lexicon.int")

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
        if self._lexicon:
            aligned, outcome = self._by_lexicon(lattice, self._lexicon, acoustic_scale)
        else:
            aligned, outcome = _run(word_align.WordAligner(lattice, self._tables), lattice)
        if outcome == Outcome.CUT_SHORT:
            log.warning("%s ends inside a word, so the times of its last words are uncertain", key)
        return aligned

    def _by_lexicon(self, lattice: Lattice, lexicon: list[Ints], scale: float) -> tuple[Lattice, Outcome]:
        """Paths that the lexicon does not spell are lost, and the best one must not be among them."""
        for cut_short in False, True:
            aligner = word_align.LexiconAligner(lattice, self._tables, lexicon, cut_short)
            aligned, outcome = _run(aligner, lattice)
            if aligned.num_states and _least_cost(aligned, scale) < _least_cost(lattice, scale) + ROUNDING:
                return aligned, outcome
        raise LatticeError("its phones are not its words' pronunciations; is the lexicon another system's?")


def _least_cost(lattice: Lattice, scale: float) -> float:
    path = best_path(lattice, scale)
    return path.graph + scale * path.acoustic


def _run(aligner: word_align.WordAligner, lattice: Lattice) -> tuple[Lattice, Outcome]:
    budget = min(max(LEAST_WORK, WORK_PER_ID * lattice.transition_ids.size), 2**31 - 1)
    outcome, arcs = aligner.run(budget)
    if outcome == Outcome.BROKEN:
        raise LatticeError("its transition-ids do not spell its words; is it another model's lattice?")
    if outcome == Outcome.TOO_LARGE:
        raise LatticeError("there are too many paths to align; prune the lattice first")
    return Lattice(*arcs), outcome
