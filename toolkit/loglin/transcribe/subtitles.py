"""Subtitles, as SRT or WebVTT."""

import html
from collections.abc import Iterator, Sequence
from itertools import accumulate, count
from typing import Literal

from loglin.lattice.ctm import TimedWord

LINE_CHARACTERS = 42  # a cue has up to two lines
CUE_SECONDS = 7.0


class Subtitles:
    """Turns the segments of one recording into the text of its subtitle file, which starts with `header`."""

    def __init__(self, form: Literal["srt", "vtt"]) -> None:
        self._is_srt, self._numbers = form == "srt", count(1)
        self.header = "" if self._is_srt else "WEBVTT\n\n"

    def cues(self, words: Sequence[TimedWord]) -> str:
        return "".join(map(self._cue, _parts(words))) if words else ""

    def _cue(self, words: Sequence[TimedWord]) -> str:
        text, times = (
            "\n".join(_lines(words)),
            f"{self._time(words[0].start)} --> {self._time(words[-1].end)}",
        )
        if self._is_srt:  # it has no escapes, and players take <unk> for a tag
            return f"{next(self._numbers)}\n{times}\n{text.translate(str.maketrans('<>{}', '[]()'))}\n\n"
        return f"{times}\n{html.escape(text, quote=False)}\n\n"

    def _time(self, seconds: float) -> str:
        whole, milliseconds = divmod(round(1000 * seconds), 1000)
        mark = "," if self._is_srt else "."
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"


def _lines(words: Sequence[TimedWord]) -> list[str]:
    """One line, or the two that are most alike in length."""
    spelled = [word.word for word in words]
    ends = list(accumulate(len(word) + 1 for word in spelled))
    if ends[-1] - 1 <= LINE_CHARACTERS or len(spelled) == 1:
        return [" ".join(spelled)]
    cut = min(range(1, len(spelled)), key=lambda cut: abs(2 * ends[cut - 1] - ends[-1]))
    return [" ".join(spelled[:cut]), " ".join(spelled[cut:])]


def _parts(words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
    """What does not fit a cue is cut at the longest pause of its middle half, and so on."""
    is_brief = words[-1].end - words[0].start <= CUE_SECONDS
    if len(words) == 1 or (is_brief and max(map(len, _lines(words))) <= LINE_CHARACTERS):
        yield words
        return
    middle = range(max(len(words) // 4, 1), len(words) - max(len(words) // 4, 1) + 1)
    cut = max(
        middle, key=lambda cut: (round(words[cut].start - words[cut - 1].end, 2), -abs(2 * cut - len(words)))
    )
    yield from _parts(words[:cut])
    yield from _parts(words[cut:])
