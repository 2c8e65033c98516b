"""Reading a lexicon, as Kaldi's dict directories, CMUdict and the Montreal Forced Aligner write it."""

import math
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_lines, split

RESERVED = re.compile(r"<eps>|</?s>|#\d+")
VARIANT = re.compile(r"(.+)\(\d+\)")  # as CMUdict marks a further pronunciation
POSITION = re.compile(r"_[BEIS]$")
SILENCE_COLUMNS = 3  # after the probability, in lexiconp_silprob.txt


class Pronunciation(NamedTuple):
    word: str
    phones: tuple[int, ...]
    cost: float


def read_lexicon(path: PathLike, phones: Mapping[str, int], words: Container[str]) -> list[Pronunciation]:
    """Lines of `word [probability] phone ...`. Phones get marks of word position, if the model has any.

    `WORD(2)` is a pronunciation of WORD, unless it is itself among the known `words`.
    """
    entries: dict[tuple[str, tuple[int, ...]], float] = {}
    for number, line in read_lines(path):
        word, *spelled = split(line)
        if word.startswith(";;;"):
            continue
        if word not in words and (variant := VARIANT.fullmatch(word)):
            word = variant[1]
        try:
            entry = _pronunciation(word, list(takewhile("#".__ne__, spelled)), phones)
        except LoglinError as error:
            raise InputError(path, f"{word} {error}", f"line {number}") from error
        entries.setdefault((word, entry.phones), entry.cost)
    if not entries:
        raise InputError(path, "has no pronunciations")
    return [Pronunciation(*key, cost) for key, cost in entries.items()]


def _pronunciation(word: str, fields: list[str], phones: Mapping[str, int]) -> Pronunciation:
    if RESERVED.fullmatch(word):
        raise LoglinError("is a symbol of Kaldi's own, and cannot be a word")
    numbers: list[float] = []
    with suppress(ValueError):
        for field in takewhile(lambda field: field not in phones and f"{field}_S" not in phones, fields):
            numbers.append(float(field))
    probability = numbers[0] if numbers else 1.0
    spelled = fields[len(numbers) if len(numbers) == 1 + SILENCE_COLUMNS else bool(numbers) :]
    if not 0 < probability <= 1:
        raise LoglinError(f"has the probability {probability:g}, which must be above 0 and at most 1")
    if not spelled:
        raise LoglinError("has no phones")
    marks = "S" if len(spelled) == 1 else "B" + "I" * (len(spelled) - 2) + "E"
    ids = [
        phones.get(f"{phone}_{mark}") or phones.get(phone, 0)
        for phone, mark in zip(spelled, marks, strict=True)
    ]
    if 0 in ids:
        lacking = spelled[ids.index(0)]
        raise LoglinError(f"has the phone {lacking}, which the model lacks{_alike(lacking, phones)}")
    return Pronunciation(word, tuple(ids), -math.log(probability))


def _alike(phone: str, phones: Mapping[str, int]) -> str:
    """Names the model's phones that differ only in case or stress."""

    def bare(name: str) -> str:
        return name.rstrip("0123456789").casefold()

    alike = sorted(name for name in {POSITION.sub("", each) for each in phones} if bare(name) == bare(phone))
    return f"; it has {', '.join(alike)}" if alike and bare(phone) else ""
