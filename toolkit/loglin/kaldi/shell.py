"""The files that a shell command in a specifier reads and writes, as far as its words show them."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise

from loglin.kaldi.stream import split_offset

SPECIFIER = re.compile(r"^(?:[a-z]+,)*(?:ark|scp|slf)(?:,[a-z]+)*: *")
_SEPARATORS = frozenset(["|", "||", "&&", ";", "&", "(", ")", "|&"])
_PLAIN = re.compile(r"[^'\"\\<>;&()#]*")


def is_command(name: str) -> bool:
    return name.rstrip().endswith("|") or name.lstrip().startswith("|")


def _programs(command: str) -> list[list[str]]:
    """The words of each program. A command that cannot be parsed has none, and will fail when it runs."""
    words = []
    if _PLAIN.fullmatch(command):  # shlex is slow, and an scp file may have a million commands
        words = command.replace("|", " | ").split()
    else:
        lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):
            words = list(lexer)
    return [list(group) for parts, group in groupby(words, _SEPARATORS.__contains__) if not parts]


def _expanded(word: str) -> list[str]:
    word = os.path.expanduser(os.path.expandvars(word))
    return sorted(glob.glob(word)) if re.search(r"[*?\[]", word) else [word]


def words_read(command: str) -> Iterator[str]:
    """The words that may name an input: files, and specifiers such as `scp:feats.scp`."""
    for program in _programs(command):
        for before, word in pairwise(["", *program]):
            if not before.startswith(">"):
                word = word.partition("=")[2] if word.startswith("--") else word
                if SPECIFIER.match(word) or is_command(word):
                    yield word
                else:
                    yield from filter(os.path.isfile, _expanded((split_offset(word) or [word])[0]))


def words_written(command: str) -> Iterator[str]:
    """The targets of `>` and of `tee`, and the last specifier of a program that has several."""
    for program in _programs(command):
        for before, word in pairwise(program):
            if before in (">", ">|", "&>") or (program[0] == "tee" and not word.startswith(("-", ">"))):
                yield from _expanded(word)
        if len(specifiers := list(filter(SPECIFIER.match, program))) > 1:
            yield specifiers[-1]


def only_compresses(command: str) -> bool:
    """Whether what the command writes has the format of what it is given."""
    return all(program[0] in ("cat", "gzip", "pigz", "tee") for program in _programs(command))
