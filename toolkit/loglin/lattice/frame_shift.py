"""How long a lattice's frames are: 10 ms as a rule, and 30 ms in a chain system."""

import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_keyed, read_value
from loglin.kaldi.segments import read_segments
from loglin.kaldi.transitions import TransitionModel
from loglin.lattice.lattice import FRAME_SHIFT, Lattice
from loglin.lattice.origin import directory_of, recorded
from loglin.lattice.paths import DEFAULT_ACOUSTIC_SCALE, best_path
from loglin.runtime.arrays import Ints

CHAIN_FRAME_SHIFT = 3 * FRAME_SHIFT  # the default of Kaldi's chain training
EDGES = 0.035  # seconds of an utterance that its frames may leave out
ENOUGH_STATES = 40  # so many phones in a row hardly ever lack two falling steps
log = logging.getLogger(__name__)


def find_frame_shift(
    first: Mapping[str, Lattice],
    source: object = None,
    *,
    model: PathLike | None = None,
    transitions: TransitionModel | None = None,
    lengths: Iterable[Path] = (),
) -> float:
    """The seconds in a frame of the source, whose first lattices are given. The first of these decides:

    1. the record of the lattices' directory;
    2. `frame_shift` or `frame_subsampling_factor` there, beside the model, or one directory up;
    3. the utterances' `lengths`, from a utt2dur, utt2num_frames or segments file;
    4. whether the model is a chain model, which without it the transition-ids show.
    """
    timed = {key: lattice for key, lattice in first.items() if lattice.transition_ids.size}
    paths = {key: best_path(each, DEFAULT_ACOUSTIC_SCALE).transition_ids for key, each in timed.items()}
    is_chain = transitions.is_chain if transitions else _is_chain(paths.values())
    directory = directory_of(source)
    places = [directory, Path(model).parent if model else None]
    if directory and (is_chain is not False or (directory / "num_jobs").exists()):
        places.append(directory.parent)
    frames = {key: len(ids) for key, ids in paths.items()}
    shift = (
        recorded(source).frame_shift
        or next(filter(None, map(_stated_in, filter(None, places))), None)
        or next(filter(None, (_by_lengths(path, frames) for path in lengths)), None)
    )
    if shift:
        return shift
    if is_chain is None and paths:
        cause = (
            "there are too few transition-ids to show whether the frame shift is 10 ms, or 30 ms as in a "
            "chain system"
        )
        raise InputError(source or "the lattice", f"{cause}: give `frame_shift`")
    if is_chain and source:
        log.info(
            "%s: these are a chain system's lattices, so the frame shift is taken to be %g s",
            source,
            CHAIN_FRAME_SHIFT,
        )
    return CHAIN_FRAME_SHIFT if is_chain else FRAME_SHIFT


def _stated_in(directory: Path) -> float | None:
    """As Kaldi's get_ctm.sh reads the two files."""
    if (directory / "utt2spk").exists():  # a data directory's frame_shift is that of its features
        return None
    for name, unit in ("frame_shift", 1), ("frame_subsampling_factor", FRAME_SHIFT):
        if (path := directory / name).exists():
            if not 0 < (shift := _number(text := read_value(path)) * unit) <= 10:
                raise InputError(path, f"holds {text[:20]!r}, which does not give a frame shift")
            return shift
    return None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _by_lengths(path: Path, frames: Mapping[str, int]) -> float | None:
    """The multiple of 10 ms, if there is one, at which every lattice lasts as long as its utterance."""
    if path.name.startswith("utt2"):
        unit = FRAME_SHIFT if path.name.startswith("utt2num_frames") else 1
        seconds = {key: unit * _number("".join(fields)) for key, fields in read_keyed(path).items()}
    else:
        seconds = {key: segment.end - segment.start for key, segment in read_segments(path).items()}
    known = [(seconds[key], count) for key, count in frames.items() if 0 < seconds.get(key, 0) < math.inf]
    if not known:
        return None
    durations, counts = np.array(known).T
    shift = FRAME_SHIFT * round(durations.sum() / max(counts.sum(), 1) / FRAME_SHIFT)
    return float(shift) if (abs(durations - shift * counts) <= shift + EDGES).all() else None


def _is_chain(paths: Iterable[Ints]) -> bool | None:
    """Whether paths' transition-ids are a chain model's; None if they are too few to tell.

    There a phone is one even id, and then any number of the odd one below it. Left-to-right states follow
    that pattern too, but their ids rise within each phone, so they never fall twice in a row.
    """
    states, falls_twice = 0, False
    for ids in paths:
        before = np.r_[0, ids[:-1]]
        if ((ids % 2 == 1) & (before != ids) & (before != ids + 1)).any():
            return False
        falls = np.diff(ids[ids % 2 == 0]) < 0
        states, falls_twice = states + len(falls), falls_twice or bool((falls[1:] & falls[:-1]).any())
    return falls_twice if falls_twice or states >= ENOUGH_STATES else None
