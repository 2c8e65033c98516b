"""The audio of a data directory: wav.scp, cut up by `segments` if there is one."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from loglin.arrays import Floats
from loglin.errors import InputError, LoglinError
from loglin.features.audio import Audio, read_audio
from loglin.features.mfcc import Mfcc
from loglin.kaldi.data import DataDir
from loglin.kaldi.segments import Segment, read_segments
from loglin.kaldi.table import Entry, read_script

MAX_OVERSHOOT = 0.5  # seconds that a segment may run past its recording, as in Kaldi
log = logging.getLogger(__name__)


class Recordings:
    """Gives utterances as samples at the MFCCs' rate."""

    def __init__(self, data: DataDir, mfcc: Mfcc) -> None:
        self._mfcc, self._warned = mfcc, False
        self._entries: dict[str, Entry] = {}
        for entry in read_script(data.file("wav.scp")):
            if self._entries.setdefault(entry.key, entry) is not entry:
                raise entry.error("is listed twice")
        self.segments = {key: Segment(key) for key in self._entries}
        if (path := data.file("segments")).exists():
            self.segments = read_segments(path)
        for key, segment in self.segments.items():
            if segment.recording not in self._entries:
                raise InputError(path, f"wav.scp lacks its recording, {segment.recording}", f"key {key}")
        if not self.segments:
            raise InputError(data.path, "has no utterances")

    def by_recording(self, keys: Iterable[str]) -> list[list[str]]:
        groups = defaultdict(list)
        for key in keys:
            groups[self.segments[key].recording].append(key)
        return list(groups.values())

    def read(self, keys: Iterable[str]) -> Iterator[tuple[str, Floats]]:
        """The utterances, grouped by recording so that each is read once."""
        for group in self.by_recording(keys):
            entry = self._entries[self.segments[group[0]].recording]
            try:
                audio = read_audio(entry.location)
                for key in group:
                    yield key, self._cut(audio, key)
            except LoglinError as error:
                raise entry.error(str(error)) from error

    def _cut(self, audio: Audio, key: str) -> Floats:
        _, start, end, channel = self.segments[key]
        length = len(audio.samples) / audio.rate
        if start > length or length + MAX_OVERSHOOT < end < math.inf:
            raise LoglinError(f"the segment {key} runs past the recording's end at {length:.2f} s")
        channel = self._mfcc.options.channel if channel is None else channel
        if channel < 0 and audio.samples.shape[1] > 1 and not self._warned:
            log.warning("%s has several channels and none was chosen: using the first, as Kaldi does", key)
            self._warned = True
        first, stop = (int(min(time, length) * audio.rate + 0.5) for time in (start, end))
        return self._mfcc.at_own_rate(audio.channel(max(channel, 0))[first:stop], audio.rate)
