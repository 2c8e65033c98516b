"""What a recognizer gives for one recording, and its lines in the output."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from loglin.errors import InputError
from loglin.io.text import split
from loglin.lattice.ctm import TimedWord, ctm_lines

Form = Literal["text", "ctm", "json"]


class Transcript(NamedTuple):
    """`words` is None if the recognizer was made without `times`."""

    text: str
    words: list[TimedWord] | None
    seconds: float

    def __repr__(self) -> str:
        return f"Transcript({self.text!r}, {self.seconds:.2f} s)"

    def lines(self, name: str, form: Form, channel: int) -> str:
        if form == "text":
            return f"{name} {self.text}".rstrip(" ") + "\n"
        if form == "ctm":
            return ctm_lines(name, self.words or (), channel=1 + channel)
        words = [
            {"word": word, "start": round(start, 2), "end": round(end, 2), "confidence": round(confidence, 3)}
            for word, start, end, confidence in self.words or ()
        ]
        return json.dumps({"file": name, "seconds": self.seconds, "text": self.text, "words": words}) + "\n"


def utterance_keys(paths: Iterable[Path]) -> list[str]:
    """Each file's name as one word, with no directory or suffix."""
    keys: dict[str, Path] = {}
    for path in paths:
        key = "_".join(split(path.stem)) or "_"
        if key in keys:
            raise InputError(path, f"would be named {key} in the output, like {keys[key]}; JSON gives paths")
        keys[key] = path
    return list(keys)
