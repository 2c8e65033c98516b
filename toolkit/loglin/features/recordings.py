"""The audio of a data directory: wav.scp, cut up by `segments` if there is one."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from loglin.errors import InputError, LoglinError
from loglin.features.audio import Audio, read_audio
from loglin.features.mfcc import Mfcc
from loglin.kaldi.data import DataDir
from loglin.kaldi.segments import Segment, read_segments
from loglin.runtime.arrays import Floats

MAX_OVERSHOOT = 0.5  # seconds that a segment may run past its recording, as in Kaldi
log = logging.getLogger(__name__)


class Recordings:
    """Gives utterances as samples at the MFCCs' rate. Those that cannot be had go into `faults`."""

    def __init__(self, data: DataDir, mfcc: Mfcc) -> None:
        self.directory, self._mfcc, self._warned = data.path, mfcc, False
        self._entries = data.script("wav.scp")
        self.faults: dict[str, InputError] = {}
        self.segments = {key: Segment(key) for key in self._entries}
        if (path := data.file("segments")).exists():
            self.segments = read_segments(path, self.faults)
        self.utterances = [*self.segments, *self.faults]
        if not self.utterances:
            raise InputError(data.path, "has no utterances")
        for key, segment in self.segments.items():
            if segment.recording not in self._entries:
                cause = f"wav.scp lacks its recording, {segment.recording}"
                self.faults[key] = InputError(path, cause, f"key {key}")

    def require_most(self) -> None:
        """So many faults are those of the directory or the options, not of some recordings."""
        if 2 * len(self.faults) > len(self.utterances):
            first = next(self.faults[key] for key in self.utterances if key in self.faults)
            raise InputError(self.directory, f"most of its utterances cannot be used. The first: {first}")

    def by_recording(self, keys: Iterable[str]) -> list[list[str]]:
        groups = defaultdict(list)
        for key in keys:
            if key not in self.faults:
                groups[self.segments[key].recording].append(key)
        return list(groups.values())

    def read(self, keys: Iterable[str]) -> Iterator[tuple[str, Floats]]:
        """The utterances, grouped by recording so that each is read once."""
        for group in self.by_recording(keys):
            entry = self._entries[self.segments[group[0]].recording]
            try:
                audio = read_audio(entry.location)
            except LoglinError as error:
                self.faults.update(dict.fromkeys(group, entry.error(str(error))))
                continue
            for key in group:
                try:
                    yield key, self._cut(audio, key)
                except LoglinError as error:
                    self.faults[key] = entry.error(str(error))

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
