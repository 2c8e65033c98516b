"""Telling a Kaldi table of transcripts from plain sentences, so that utterance ids never become words."""

import re
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode, read_blocks, read_lines, split
from loglin.lm.coverage import SWITCH

LINES_CHECKED = 1000
BYTES_CHECKED = 1 << 16
LEAST_SHARE_OF_IDS = 0.9
FEWEST_LINES = 3
FEWEST_NUMBERED_LINES = 20
_FIRST_FIELD = re.compile(rb"(?m)^[^\S\n]*\S+")
_LIKE_AN_ID = re.compile(r"[0-9]|\w_\w|\w-\w+-\w")


def sentence_blocks(path: PathLike, check: bool = True) -> Iterator[bytes]:
    """The text, without the ids that an utt2spk beside it shows. `check` refuses what only looks like ids."""
    blocks = read_blocks(path)
    head = next(blocks, b"")
    blocks = chain([head], blocks)
    starts = decode(head[: head.find(b"\n", BYTES_CHECKED) + 1 or None]).split("\n")
    lines = list(islice(filter(None, map(split, starts)), LINES_CHECKED))
    if _are_utterances({line[0] for line in lines}, Path(path)):
        return (_FIRST_FIELD.sub(b"", block) for block in blocks)
    if check and _look_like_ids(lines):
        cause = (
            f"its lines start with what look like utterance ids, such as {lines[0][0]}, which would become "
            f"words; `cut -d' ' -f2-` drops them ({SWITCH} accepts it as it is)"
        )
        raise InputError(path, cause)
    return blocks


def _are_utterances(firsts: set[str], path: Path) -> bool:
    for directory, name in product((path.parent, path.resolve().parent), ("utt2spk", "utt2spk.gz")):
        table = directory / name
        if path.is_file() and table.is_file():
            return sum(split(line)[0] in firsts for _, line in read_lines(table)) > len(firsts) / 2
    return False


def _look_like_ids(lines: list[list[str]]) -> bool:
    """Whether nearly every line has a first word that is spelled like an id and occurs nowhere else."""
    others = {word for line in lines for word in line[1:]}
    ids = {line[0] for line in lines if _LIKE_AN_ID.search(line[0])} - others
    if not others or len(ids) < max(LEAST_SHARE_OF_IDS * len(lines), FEWEST_LINES):
        return False
    if all(map(str.isdigit, ids)):  # a few sentences may start with numbers, and a text may be all integers
        return len(ids) >= FEWEST_NUMBERED_LINES and not all(map(str.isdigit, others))
    return True
