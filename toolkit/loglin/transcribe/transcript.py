"""What a recognizer gives for one recording, and its lines in the output."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self, get_args

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import split
from loglin.lattice.ctm import TimedWord, ctm_lines
from loglin.transcribe.subtitles import Subtitles

Form = Literal["text", "ctm", "json", "srt", "vtt"]


def form_of(output: PathLike) -> Form:
    """By its suffix."""
    suffix = Path(os.fspath(output).removesuffix(".gz")).suffix.lower()
    return next((form for form in get_args(Form) if suffix == f".{form}"), "text")


class Segment(NamedTuple):
    """A stretch of speech. Its times and its words' are in seconds from the start of the recording."""

    text: str
    words: list[TimedWord] | None
    start: float
    end: float

    def __repr__(self) -> str:
        return f"Segment({self.text!r}, {self.start:.2f} to {self.end:.2f} s)"


class Transcript(NamedTuple):
    """`words` is None if the recognizer was made without `times`."""

    text: str
    words: list[TimedWord] | None
    seconds: float

    def __repr__(self) -> str:
        return f"Transcript({self.text!r}, {self.seconds:.2f} s)"

    @classmethod
    def of(cls, segments: Sequence[Segment], seconds: float, has_times: bool) -> Self:
        words = [word for segment in segments for word in segment.words or ()] if has_times else None
        return cls(" ".join(segment.text for segment in segments), words, seconds)


class TranscriptFormatter:
    """The output for one recording, piece by piece: `segment` for each, and then `end`."""

    def __init__(self, name: str, form: Form, channel: int) -> None:
        self._name, self._form, self._channel = name, form, channel
        self._subtitles = Subtitles(form) if form == "srt" or form == "vtt" else None
        self._opening = name if form == "text" else self._subtitles.header if self._subtitles else ""
        self._segments: list[Segment] = []

    def segment(self, segment: Segment) -> str:
        opening, self._opening = self._opening, ""
        if self._subtitles:
            return opening + self._subtitles.cues(segment.words or ())
        if self._form == "text":
            return f"{opening} {segment.text}"
        if self._form == "ctm":
            return ctm_lines(self._name, segment.words or (), channel=1 + self._channel)
        self._segments.append(segment)
        return ""

    def end(self, seconds: float) -> str:
        if self._form != "json":
            return self._opening + "\n" * (self._form == "text")
        whole = Transcript.of(self._segments, seconds, True)
        words = [
            {"word": word, "start": round(start, 2), "end": round(end, 2), "confidence": round(confidence, 3)}
            for word, start, end, confidence in whole.words or ()
        ]
        segments = [
            {"start": round(start, 2), "end": round(end, 2), "text": text}
            for text, _, start, end in self._segments
        ]
        return (
            json.dumps(
                {
                    "file": self._name,
                    "seconds": seconds,
                    "text": whole.text,
                    "words": words,
                    "segments": segments,
                }
            )
            + "\n"
        )

    def broken_off(self) -> str:
        """What ends the line, if one was begun."""
        return "\n" * (self._form == "text" and not self._opening)


def utterance_keys(paths: Iterable[Path]) -> list[str]:
    """Each file's name as one word, with no directory or suffix."""
    keys: dict[str, Path] = {}
    for path in paths:
        key = "_".join(split(path.stem)) or "_"
        if key in keys:
            raise InputError(path, f"would be named {key} in the output, like {keys[key]}; JSON gives paths")
        keys[key] = path
    return list(keys)
