"""ARPA files. They are written as lmplz writes them, and read as any of the usual tools does."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike, open_binary
from loglin.io.text import decode, encode, read_blocks
from loglin.kaldi.fst import MAGIC as FST_MAGIC
from loglin.kernels.arpa_lines import Parser, Printer, Stop
from loglin.kernels.tokenizer import count_lines
from loglin.lm.ngram.closure import close_model
from loglin.lm.ngram.tables import MAX_ORDER, Grams, Tables
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD
from loglin.runtime.arrays import Floats, Ints
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import Progress, progress

UNKNOWN_COMMENT = "# unknown words are "
ABSENT_UNKNOWN = -100  # KenLM's log10 probability of unknown words in a model without <unk>
LINES_AT_ONCE = 1 << 13
COUNT_LINE = re.compile(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,19})", re.ASCII)
UNKNOWN_FIELD = re.compile(rb"[ \t](<unk>|<UNK>)[ \t\n]")
OTHER_FORMATS = {
    b"mmap lm ": "is a KenLM binary already, not an ARPA file; use it as it is, but only uncompressed",
    b"version: ": "is a model of Mikolov's rnnlm; convert it with `loglin lm import`",
    FST_MAGIC: "is an FST; give the ARPA file that it was made from",
    b"\0B<ConstArpaLm>": "is a G.carpa; give its ARPA file",
    b"blmt": "is an IRSTLM binary; convert it with compile-lm --text=yes",
}
FAULTS = {
    Stop.BAD_NUMBER: "does not start with a log10 probability",
    Stop.BAD_FIELD_COUNT: "is not a probability, {order} word(s) and perhaps a backoff weight",
    Stop.UNLISTED_WORD: "has a word that is not among the 1-grams",
}

Admit = Callable[[PathLike, Sequence[int]], None]  # may refuse a file by its numbers of n-grams


def write_arpa(tables: Tables, file: BinaryIO, threads: int = 1) -> None:
    printer = Printer([encode(word) for word in tables.words])
    comment = f"{UNKNOWN_COMMENT}{tables.unknown}\n" if tables.unknown else ""
    counts = "".join(f"ngram {order}={count}\n" for order, count in enumerate(tables.counts, 1))
    file.write(encode(f"{comment}\\data\\\n{counts}"))

    def pieces(order: int) -> Iterator[tuple[Ints, Floats, Floats | None]]:
        for part in tables.parts[order - 1]:
            words, scores, backoffs = part()
            for start in range(0, len(words), LINES_AT_ONCE):
                span = slice(start, start + LINES_AT_ONCE)
                yield words[span], scores[span], backoffs[span] if order < len(tables.counts) else None
            bar.update(len(words))

    bar: Progress[None]
    with progress(total=sum(tables.counts), desc="writing", unit="n-grams") as bar:
        for order in range(1, len(tables.counts) + 1):
            file.write(b"\n\\%d-grams:\n" % order)
            for text in ordered_map(lambda piece: printer.lines(*piece), pieces(order), threads):
                file.write(text.data)
    file.write(b"\n\\end\\\n")


def read_arpa(path: PathLike, admit: Admit | None = None) -> Tables:
    """Reads a whole model into memory."""
    if os.path.isfile(path):
        with open_binary(path) as file:
            head = file.read(16)
        for start, cause in OTHER_FORMATS.items():
            if head.startswith(start):
                raise InputError(path, cause)
    reader = _Reader(path)
    counts, unknown = reader.header()
    if admit:
        admit(path, counts)
    sections = [reader.section(order, count) for order, count in enumerate(counts, 1)]
    if reader.line != "\\end\\":
        raise reader.error(f"expected \\end\\ after the {len(counts)}-grams")
    for _ in reader.blocks:  # a compressed file's checksum is at its end
        pass
    words = [decode(word) for word in reader.parser.words()]
    words[0] = max(reader.unknown_scores, key=reader.unknown_scores.__getitem__, default=words[0])
    for marker in (BEGIN_WORD, END_WORD):
        if marker not in words:
            raise InputError(path, f"has no 1-gram for {marker}")
    sections[0] = _unigrams_by_id(sections[0], words)
    return close_model(words, sections, unknown if unknown in words else None)


def _unigrams_by_id(listed: Grams, words: list[str]) -> Grams:
    """As in KenLM, a word's first entry holds. Of <unk> and <UNK>, the more probable was in the text."""
    ids = listed.words[:, 0]
    present, firsts = np.unique(ids, return_index=True)
    scores, backoffs = np.full(len(words), ABSENT_UNKNOWN, np.float32), np.zeros(len(words), np.float32)
    scores[present], backoffs[present] = listed.scores[firsts], listed.backoffs[firsts]
    if len(unknowns := np.flatnonzero(ids == 0)):
        best = unknowns[listed.scores[unknowns].argmax()]
        scores[0], backoffs[0] = listed.scores[best], listed.backoffs[best]
    return Grams(np.arange(len(words), dtype=np.int32)[:, None], scores, backoffs)


class _Reader:
    """Python reads the few lines of the header and the headings; a kernel reads the n-grams."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.blocks, self.parser = path, read_blocks(path), Parser()
        self.line = ""  # the last one that Python read
        self.unknown_scores: dict[str, float] = {}  # of <unk> and <UNK>, which are one word to the parser
        self._block, self._offset, self._lines_before = b"", 0, 0

    def error(self, cause: str) -> InputError:
        number = self._lines_before + count_lines(self._block[: self._offset])
        return InputError(self.path, cause, f"line {number}")

    def _refill(self, missing: str) -> None:
        if self._offset == len(self._block):
            self._lines_before += count_lines(self._block)
            self._block, self._offset = next(self.blocks, b""), 0
            if not self._block:
                raise InputError(self.path, missing)

    def _next_line(self, missing: str = "ends before \\end\\, so it is cut short") -> str:
        self.line = ""
        while not self.line:
            self._refill(missing)
            start, self._offset = self._offset, self._block.index(b"\n", self._offset) + 1
            self.line = decode(self._block[start : self._offset]).strip(" \t\n")
        return self.line

    def header(self) -> tuple[list[int], str | None]:
        """Skips any text before \\data\\. Returns the counts, and the unknown token if a comment names it."""
        unknown = None
        while self._next_line("is not a language model: an ARPA file has a line \\data\\") != "\\data\\":
            if self.line in ("iARPA", "qARPA") or self.line.startswith("qARPA "):
                raise self.error("is in IRSTLM's own format; convert it with compile-lm --text=yes")
            if self.line.startswith(UNKNOWN_COMMENT):
                unknown = self.line.removeprefix(UNKNOWN_COMMENT)
        counts: list[int] = []
        while (match := COUNT_LINE.fullmatch(self._next_line())) and int(match[1]) == len(counts) + 1:
            counts.append(int(match[2]))
        if not counts or match:
            raise self.error(f"expected ngram {len(counts) + 1}=COUNT")
        if len(counts) > MAX_ORDER:
            raise InputError(self.path, f"has order {len(counts)}, and KenLM takes at most {MAX_ORDER}")
        return counts, unknown

    def section(self, order: int, count: int) -> Grams:
        grams, values = bytearray(), bytearray()  # they grow in place, so nothing is held twice
        if self.line == f"\\{order}-grams:":
            stop = Stop.END_OF_BLOCK
            while stop == Stop.END_OF_BLOCK:
                self._refill(f"ends among the {order}-grams, so it is cut short")
                start = self._offset
                more_grams, more_values, self._offset, stop = self.parser.parse(self._block, start, order)
                if order == 1:
                    spellings = map(decode, UNKNOWN_FIELD.findall(self._block, start, self._offset))
                    self.unknown_scores |= zip(spellings, more_values[more_grams[:, 0] == 0, 0], strict=False)
                grams.extend(more_grams.data)
                values.extend(more_values.data)
            self._next_line()
            if stop != Stop.HEADING:
                raise self.error(f"{self.line[:60]!r} {FAULTS[stop].format(order=order)}")
        elif count:
            raise self.error(f"expected \\{order}-grams:")
        words = np.frombuffer(grams, np.int32).reshape(-1, order)
        if (found := len(words)) != count:
            raise InputError(self.path, f"has {found} {order}-grams, but its header says {count}")
        scores, backoffs = np.frombuffer(values, np.float32).reshape(-1, 2).T
        return Grams(words, scores, backoffs)
