"""Cutting a signal of any length into segments of speech, as it arrives."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglin.runtime.arrays import Floats
from loglin.runtime.options import Options, option
from loglin.transcribe.detector import WINDOW_SECONDS, SpeechDetector

ONSET, OFFSET = 0.5, 0.35  # the probabilities above which speech begins, and below which it may end
# Words reach up to 0.11 s past the detector's speech. Any more is room for a noise to be decoded as a word.
MARGIN = 4  # windows kept on each side of speech: 0.13 s
SHORTEST_SPEECH = 3  # windows; a click has fewer
CUT_WIDTH = 9  # windows over which the best place for a forced cut is chosen
LONG_PAUSE = 5.0  # seconds
NORMALISED_SECONDS = 30.0  # of speech, over which means, warps and transforms are estimated


@dataclass(frozen=True)
class SegmentOptions(Options):
    detect_speech: bool = option(True, "Decode only what the speech detector finds.")
    pause: float = option(
        0.8, "End a segment after this many seconds without speech.", minimum=0.1, maximum=60
    )
    max_segment: float = option(
        30.0,
        "Cut speech that lasts longer than this many seconds at its clearest pause.",
        minimum=2,
        maximum=3600,
    )
    lookahead: float = option(
        NORMALISED_SECONDS,
        "Normalise this many seconds of speech together. 0 decodes each segment as soon as it ends.",
        minimum=0,
        maximum=3600,
    )


class Speech(NamedTuple):
    """A segment's samples, at the rate of the recording."""

    samples: Floats
    rate: int
    start: float

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def end(self) -> float:
        return self.start + self.seconds


class Segmenter:
    """The segments do not depend on how the signal is cut into chunks. It holds one segment at most."""

    def __init__(self, rate: int, options: SegmentOptions) -> None:
        self.rate, self._detector = rate, SpeechDetector(rate, options.detect_speech)
        self._pause, self._longest = (round(s / WINDOW_SECONDS) for s in (options.pause, options.max_segment))
        self._rest = np.zeros(0, np.float32)  # less than a window
        self._windows: list[Floats] = []
        self._probabilities: list[float] = []
        self._first = 0  # the number of the first window held
        self._speech_end = 0  # the windows held up to the last one of speech; 0 between segments

    @property
    def seconds(self) -> float:
        """The length of all that was accepted."""
        return ((self._first + len(self._windows)) * self._detector.window + len(self._rest)) / self.rate

    @property
    def settled(self) -> float:
        """The time before which no further segment can start."""
        return self._first * self._detector.window / self.rate

    def accept(self, samples: Floats) -> list[Speech]:
        """The segments that these samples end."""
        samples, size = np.concatenate([self._rest, samples]), self._detector.window
        windows, self._rest = (
            samples[: len(samples) // size * size].reshape(-1, size),
            samples[len(samples) // size * size :],
        )
        ended = []
        for window, probability in zip(windows, self._detector(windows), strict=True):
            self._windows.append(window)
            self._probabilities.append(probability)
            held = len(self._windows)
            if probability > (OFFSET if self._speech_end else ONSET):
                self._speech_end = held
            if not self._speech_end:
                self._drop(max(held - MARGIN, 0))
            elif held - self._speech_end >= self._pause:
                ended += self._take(min(self._speech_end + MARGIN, held))
            elif held >= self._longest:
                ended += self._take(min(self._speech_end + MARGIN, self._clearest_pause()))
        return ended

    def finish(self) -> list[Speech]:
        """The last segment, if one is open."""
        if not self._speech_end:
            return []
        count = min(self._speech_end + MARGIN, len(self._windows))
        return self._take(count, self._rest if count == len(self._windows) else None)

    def unfinished(self) -> Speech | None:
        """What there is of the open segment."""
        return self._speech(self._windows) if self._speech_end else None

    def _clearest_pause(self) -> int:
        """In the later half. Where the detector is sure of speech throughout, it is the quietest place."""
        half = len(self._windows) // 2
        energy = np.log1p(np.var(self._windows[half:], axis=1))
        speechlike = np.convolve(self._probabilities[half:] + energy / 100, np.ones(CUT_WIDTH), "valid")
        return half + int(speechlike.argmin()) + CUT_WIDTH // 2

    def _speech(self, pieces: list[Floats]) -> Speech:
        return Speech(np.concatenate(pieces), self.rate, self.settled)

    def _take(self, count: int, rest: Floats | None = None) -> list[Speech]:
        is_speech = (
            sum(probability > OFFSET for probability in self._probabilities[:count]) >= SHORTEST_SPEECH
        )
        speech = self._speech(self._windows[:count] + ([] if rest is None else [rest]))
        self._drop(count)
        return [speech] if is_speech else []

    def _drop(self, count: int) -> None:
        del self._windows[:count], self._probabilities[:count]
        self._first += count
        self._speech_end = max(self._speech_end - count, 0)


class Batch(NamedTuple):
    """Segments to decode, and the earlier ones that help to estimate their speaker."""

    segments: list[Speech]
    context: list[Speech]


class Batcher:
    """Gathers `seconds` of speech to a batch, and gives a shorter batch the speech before it as context."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waiting: list[Speech] = []
        self.recent: deque[Speech] = deque()

    def accept(self, segments: list[Speech], settled: float) -> list[Batch]:
        """No later segment starts before `settled`. A long pause ends a batch, or live speech would wait."""
        batches = []
        for segment in segments:
            batches += self._ended_by(segment.start)
            self._waiting.append(segment)
            if _length(self._waiting) >= self._seconds:
                batches += self._close()
        return batches + self._ended_by(settled)

    def _ended_by(self, time: float) -> list[Batch]:
        return self._close() if self._waiting and time - self._waiting[-1].end > LONG_PAUSE else []

    def _close(self) -> list[Batch]:
        segments, self._waiting = self._waiting, []
        while (
            self.recent and _length([*self.recent, *segments]) - self.recent[0].seconds >= NORMALISED_SECONDS
        ):
            self.recent.popleft()
        batch = Batch(segments, list(self.recent))
        self.recent += segments
        return [batch]


def _length(segments: list[Speech]) -> float:
    return sum(segment.seconds for segment in segments)
