"""How good and how large a lattice is: its oracle path and its depth."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from loglin.errors import InputError
from loglin.kaldi.symbols import SymbolTable
from loglin.kernels import lattice_oracle
from loglin.lattice.lattice import Lattice, LatticeError, naming_utterance
from loglin.lattice.paths import BestPath, state_times
from loglin.lattice.spelling import check_words
from loglin.lm.coverage import require_coverage

log = logging.getLogger(__name__)
NO_WORD = -1  # for a reference word outside the symbol table


class OracleTotals(NamedTuple):
    wer: float  # in percent
    errors: int
    words: int
    depth: float  # the mean number of arcs that cross a frame
    frames: int
    lattices: int


def oracle_path(
    lattice: Lattice, reference: Sequence[int], ignored: Collection[int] = ()
) -> tuple[BestPath, int]:
    """The path nearest to the reference, and its number of errors. `ignored` words count on neither side."""
    if not lattice.num_states:
        raise LatticeError("the lattice is empty")
    words = np.where(np.isin(lattice.word, list(ignored)), 0, lattice.word)
    backwards = np.array([word for word in reversed(reference) if word not in ignored], np.int32)
    errors, arcs = lattice_oracle.nearest_path(lattice, words, backwards)
    return BestPath(lattice, arcs, errors), errors


def oracle_totals(
    lattices: Iterable[tuple[str, Lattice]],
    references: Mapping[str, Sequence[str]],
    symbols: SymbolTable,
    ignored: Collection[str] = (),
    source: object = "lattices",
    on_path: Callable[[str, BestPath], None] | None = None,
    *,
    check_vocabulary: bool = True,
) -> OracleTotals:
    """Over the lattices given, each of which needs a reference. An empty one counts as deletions."""
    if check_vocabulary:
        said = Counter(word for words in references.values() for word in words if word not in ignored)
        require_coverage("the references", said, symbols.ids, symbols.source)
    ignored_ids = {symbols.ids[word] for word in ignored if word in symbols.ids}
    errors = words = arc_frames = frames = count = 0
    for key, lattice in lattices:
        with naming_utterance(source, key):
            if key not in references:
                raise LatticeError("there is no reference for it")
            reference = [symbols.ids.get(word, NO_WORD) for word in references[key] if word not in ignored]
            words, count = words + len(reference), count + 1
            if not lattice.num_states:
                errors += len(reference)
                continue
            check_words(lattice, symbols.words)
            path, least = oracle_path(lattice, reference, ignored_ids)
            errors += least
            frames += int(state_times(lattice)[-1])
            arc_frames += len(lattice.transition_ids)
            if on_path:
                on_path(key, path)
    if not words:
        raise InputError(source, "its references have no words, so there is no error rate")
    if count < len(references):
        log.warning("%d references have no lattice, and are left out", len(references) - count)
    return OracleTotals(100 * errors / words, errors, words, arc_frames / max(frames, 1), frames, count)
