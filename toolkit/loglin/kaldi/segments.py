"""Where each utterance lies in its recording, and each recording in its file."""

import math
from typing import NamedTuple

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_keyed


class Segment(NamedTuple):
    """Times are in seconds, and channels count from 0."""

    recording: str
    start: float = 0.0
    end: float = math.inf
    channel: int | None = None


def _parse(recording: str, start: str, end: str, channel: str | None = None) -> Segment:
    stop = math.inf if float(end) == -1 else float(end)
    if not 0 <= float(start) < stop or int(channel or 0) < 0:
        raise ValueError
    return Segment(recording, float(start), stop, int(channel) if channel else None)


def read_segments(path: PathLike, faults: dict[str, InputError] | None = None) -> dict[str, Segment]:
    """A bad line is an error or, if `faults` is given, goes there."""
    segments = {}
    for key, fields in read_keyed(path).items():
        try:
            segments[key] = _parse(*fields)
        except TypeError, ValueError:
            cause = "expected a recording, a start time, a later end time or -1, and optionally a channel"
            if faults is None:
                raise InputError(path, cause, f"key {key}") from None
            faults[key] = InputError(path, cause, f"key {key}")
    return segments


def read_files_and_channels(path: PathLike) -> dict[str, list[str]]:
    """`reco2file_and_channel`: the names by which a CTM or STM file knows each recording."""
    table = read_keyed(path)
    for key, fields in table.items():
        if len(fields) != 2:
            raise InputError(path, "expected a file's name and a channel, such as A", f"key {key}")
    return table
