"""The labels in an alignment directory, and which of a data directory's utterances they fit."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir, job_files
from loglin.kaldi.record import read_record
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.runtime.arrays import Floats, Ints
from loglin.runtime.progress import progress
from loglin.runtime.ranks import ALONE, Ranks

log = logging.getLogger(__name__)

LENGTH_TOLERANCE = 2  # frames; front ends differ by so much at the edges
BROKEN_SHARE = 0.2
KEPT_FRAMES = 1 << 22


def length_tolerance(frame_ratio: float) -> int:
    """In aligned frames, of which a stored frame makes `frame_ratio`."""
    return LENGTH_TOLERANCE + math.ceil(frame_ratio) - 1


class Alignments:
    """The alignments of a data directory. Names the utterances that must be skipped, and refuses if most are.

    It keeps the lengths, and the labels only if they are few. Ranks share out the files.
    """

    def __init__(
        self,
        data: DataDir,
        directory: PathLike,
        transitions: TransitionModel,
        ranks: Ranks = ALONE,
        quiet: bool = False,
    ) -> None:
        self.data, self.directory, self.transitions, self.ranks = data, directory, transitions, ranks
        own_model = Path(directory, "final.mdl")
        if own_model.exists() and read_transition_model(own_model).fingerprint != transitions.fingerprint:
            raise InputError(own_model, "is from another tree than the model's, and so are its alignments")
        if read_record(directory).tree not in (None, transitions.fingerprint):
            raise InputError(directory, "was aligned with another tree than the model's")
        self._files = job_files(directory, "ali", ".gz")[ranks.rank :: ranks.size]
        self._kept: deque[tuple[Path, str, Ints]] = deque()
        self._mismatched: list[str] = []
        self.lengths = self._checked_lengths()
        self.keys = [key for key in data.utterances if key in self.lengths]
        self.frames = sum(self.lengths[key] for key in self.keys)
        missing = [key for key in data.utterances if key not in self.lengths]
        self._require_most(len(missing), "have no alignment", missing)
        self._quiet = quiet  # if they will be read again
        for key in [] if quiet else missing:
            log.warning("skipped %s: %s has no alignment for it", key, directory)

    def _checked_lengths(self) -> dict[str, int]:
        """Of the alignments of all ranks that are not empty."""
        transitions, ranks = self.transitions, self.ranks
        found, counts, frames = [], np.zeros(2, np.int64), 0
        for path, key, ids in self._read():
            entered = transitions.hmm_state[ids[1:][np.diff(transitions.phone[ids]) != 0]]
            counts += len(entered), int(np.count_nonzero(entered))
            found.append((path, key, len(ids)))
            self._kept.append((path, key, ids))
            if (frames := frames + len(ids)) > KEPT_FRAMES:
                self._kept.clear()
        lengths: dict[str, int] = {}
        for path, key, length in chain(*ranks.gather(found)):
            if key in lengths:
                raise InputError(path, "is aligned twice", f"key {key}")
            lengths[key] = length
        ranks.sum(counts)
        phones, broken = counts
        # Ids of another tree may all be in range, but their phones then begin in any state.
        if broken > BROKEN_SHARE * phones:
            cause = (
                f"{broken:,} of {phones:,} phones begin in mid-HMM, so the alignments are from another tree"
            )
            raise InputError(self.directory, cause)
        return lengths

    def _read(self) -> Iterator[tuple[Path, str, Ints]]:
        most = self.transitions.num_ids
        for path in self._files:
            for key, ids in read_alignments(path):
                if not len(ids):
                    continue
                if ids.min() < 1 or ids.max() > most:
                    cause = f"has transition-ids outside 1 to {most}, so it is from another model"
                    raise InputError(path, cause, f"key {key}")
                yield path, key, ids

    def labels(self) -> Iterator[tuple[str, Ints]]:
        """The pdf of each frame, from this rank's files."""
        kept = (self._kept.popleft() for _ in range(len(self._kept)))
        for path, key, ids in kept if self._kept else self._read():
            if len(ids) != self.lengths.get(key):
                raise InputError(path, "has changed while it was being read", f"key {key}")
            yield key, self.transitions.pdf[ids]

    def matching(
        self, utterances: Iterable[tuple[str, Floats]], count: int, frame_ratio: float = 1
    ) -> Iterator[tuple[str, Floats, int]]:
        """Those that are about as long as their alignments, each with the shorter of the two lengths."""
        for key, features in progress(utterances, total=count, desc="reading", unit="utterances"):
            aligned = self.lengths[key]
            if len(features) and abs(len(features) - aligned) <= length_tolerance(frame_ratio):
                yield key, features, min(len(features), aligned)
            else:
                problem = f"{key}: {len(features)} frames of features, but {aligned} in the alignment"
                self._mismatched.append(problem)

    def report(self, lengths: Mapping[str, int]) -> None:
        """Logs or refuses the losses, given the lengths of the utterances that all ranks kept."""
        mismatched = sorted(chain(*self.ranks.gather(self._mismatched)))
        skipped = len(self.data.utterances) - len(lengths)
        reduced = " (a chain model's alignments have a reduced frame rate; take those of its GMM)"
        fault = "cannot be used" + (reduced if self.transitions.is_chain else "")
        self._require_most(skipped, fault, mismatched)
        if self._quiet:
            return
        for problem in mismatched:
            log.warning("skipped %s", problem)
        frames = f"{sum(lengths.values()):,}"
        log.info("%s: %s frames of %d utterances; %d skipped", self.data.path, frames, len(lengths), skipped)

    def _require_most(self, lost: int, fault: str, examples: list[str]) -> None:
        if 2 * lost > (total := len(self.data.utterances)):
            cause = f"{lost} of the {total} utterances of {self.data.path} {fault}, such as {examples[0]}"
            raise InputError(self.directory, cause)
