"""Telling from a file's first bytes whether it has the format that an output will have."""

import re
from enum import Enum
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import open_binary

HEAD_BYTES = 1 << 14
_FST = rb"\xd6\xfd\xb2\x7e"
_NUMBER = rb"-?[0-9.]+(?:e[-+]?[0-9]+)?"
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_NO_PROSE = re.compile(rb"\s*(?:#|--|<eps>|(?:export )?\w+=)")  # scripts, options and symbol tables


def _stored(kind: str) -> bytes:
    return rb'\x89loglin\n.{8}\{"kind": "%s"' % kind.encode()


class Format(Enum):
    """Each has a description, and a pattern for the start of a file."""

    LATTICES = "an archive of lattices", rb"\S+ %s|\S+ *\r?\n(?:\r?\n|[0-9]+(?:\r?\n|\s[^\n]*,))" % _FST
    MATRICES = "an archive of uncompressed matrices", rb"\S+ (?:\x00B[FD]M | *\[\s*(?:%s|\]))" % _NUMBER
    INTEGERS = "an archive of integers", rb"\S+ \x00B\x04"
    SCRIPT = "an scp file of an archive", rb"\S+ [^\n]+:[0-9]+\n"
    SLF = "an SLF file", rb"VERSION="
    CTM = "a CTM file", rb"\S+ \S+ [0-9]+\.[0-9]+ [0-9]+\.[0-9]+ \S+(?: \S+)?\n"
    POSTERIORS = "a table of posteriors", rb"\S+\t[0-9]+\t[0-9]+\t\S+\t\S+\n"
    COSTS = "a table of costs", rb"\S+(?: -?[0-9]+\.[0-9]+| inf){1,2}\n"
    JSON = "a JSON file", rb'\{"'
    SUBTITLES = "a file of subtitles", rb"WEBVTT\n|1\n[0-9:,]+ --> "
    HTML = "a WER report", rb"<!doctype html>.*<title>WER: "
    DRAWING = "a drawing", rb"digraph |\x89PNG|%PDF|<\?xml|<svg"
    ARPA = "an ARPA file", rb"(?:.*\n)?\s*\\data\\\s"
    KENLM = "a KenLM binary", rb"mmap lm "
    RNNLM = "a model of rnnlm", rb"version: [0-9]+\n"
    NNET3 = "an nnet3 model", rb"(?:\x00B)?<(?:TransitionModel|Nnet3)>"
    FST = "an FST", _FST
    CONST_ARPA = "a G.carpa", rb"\x00B<ConstArpaLm>"
    RNNME = "an RNNME", _stored("rnnme")
    CLASSIFIER = "a classifier", _stored("classifier")
    VTLN = "a VTLN model", _stored("vtln")
    TRANSCRIPTS = "a file of lines that each start with another key", rb""
    SENTENCES = "plain text", rb""

    def __init__(self, description: str, pattern: bytes) -> None:
        self.description, self._pattern = description, pattern

    def _starts(self, head: bytes) -> bool:
        return bool(self._pattern and re.match(self._pattern, head, re.DOTALL))

    def is_of(self, path: Path) -> bool:
        """An empty file has every format."""
        try:
            with open_binary(path) as file:
                head = file.read(HEAD_BYTES)
        except InputError:
            return False
        if not head or self._starts(head):
            return True
        if self._pattern or _BINARY.search(head) or _NO_PROSE.match(head):
            return False
        lines = [fields for line in head.splitlines() if (fields := line.split(maxsplit=1))]
        if all(len(fields) == 1 for fields in lines) and len(lines) > 1:  # a list of words or of files
            return False
        keys = [fields[0] for fields in lines[:-1]]
        if self is Format.TRANSCRIPTS and len(set(keys)) < len(keys):
            return False
        return not any(other._starts(head) for other in Format)
