"""Text as word ids: one sentence per line, each followed by id 0, which is </s>."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from isal.isal_zlib import crc32
from xopen import xopen

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike, read_failure
from loglin.io.scratch import ScratchArray
from loglin.io.text import decode, split
from loglin.kernels.tokenizer import Tokenizer, count_lines
from loglin.lm.coverage import require_coverage
from loglin.lm.utterance_ids import sentence_blocks
from loglin.lm.vocabulary import (
    BEGIN_WORD,
    BOUNDARY,
    DEFAULT_UNKNOWN,
    END_WORD,
    Vocabulary,
    WordSource,
    as_word_list,
    spelled_unknown,
)
from loglin.runtime.arrays import Ints

BLOCK_TOKENS = 1 << 18
ID_BYTES = 4
WORD_BYTES = 400  # a word's strings, dictionary entries and counts
SAMPLE_BYTES = 1 << 23
SMALL_TEXT_BYTES = 1 << 25  # below this, the tokens need not be estimated
SAFETY_FACTOR = 0.8  # the start of a text may be unlike the rest


class TextCorpus:
    """Texts that are read once and kept as ids in a temporary file, so that any size fits.

    `vocabulary` has the words in the order of their first appearance, with their counts. Given a
    `word_list`, other words become `unknown`, and listed words that never appear come last. `digest` is a
    checksum of the words as they were read. A `shared` corpus can be pickled, for other ranks to read.
    `check` refuses a text that has utterance ids or does not fit the list.
    """

    def __init__(
        self,
        paths: Sequence[PathLike],
        word_list: WordSource | None = None,
        unknown: str = DEFAULT_UNKNOWN,
        directory: PathLike | None = None,
        shared: bool = False,
        check: bool = True,
    ) -> None:
        if split(unknown) != [unknown] or unknown in (BEGIN_WORD, END_WORD):
            raise LoglinError(f"{unknown!r} cannot stand for unknown words")
        self._ids = ScratchArray(directory, (0,), np.int32, shared)
        self.digest = 0
        self._spans: list[tuple[str, int, int]] = []  # each file's tokens
        word_list = as_word_list(word_list)
        self._read(paths, check)
        words = self._seen[2:]
        if word_list is None:
            unknown = spelled_unknown(unknown, set(words))
        else:
            listed = dict.fromkeys(word for word in word_list if word not in (BEGIN_WORD, END_WORD))
            unknown = spelled_unknown(unknown, listed, word_list.oov)
            if check:
                self.require_coverage(listed, word_list.source, unknown)
            if listed.keys().isdisjoint(words):
                raise InputError(paths[0], "none of its words is in the vocabulary; is the case the same?")
            words = list(dict.fromkeys([*(word if word in listed else unknown for word in words), *listed]))
        self.use(Vocabulary([END_WORD, *words, *([] if unknown in words else [unknown])], unknown))

    def _read(self, paths: Sequence[PathLike], check: bool) -> None:
        tokenizer = Tokenizer()
        counts = np.zeros(0, np.int64)
        for path in paths:
            start = len(self)
            for ids in _encode_file(path, tokenizer, check):
                self._ids.append(ids)
                self.digest = crc32(ids.data, self.digest)
                earlier, counts = counts, np.bincount(ids, minlength=len(tokenizer))
                counts[: len(earlier)] += earlier
            self._spans.append((str(path), start, len(self)))
        if not len(self):
            raise InputError(", ".join(map(str, paths)), "the text has no words")
        spellings = b"\n".join(tokenizer.words())
        self._seen, self.digest = decode(spellings).split("\n"), crc32(spellings, self.digest)
        self._seen_counts = counts
        self.distinct_words = len(counts)

    def word_counts(self) -> dict[str, int]:
        """How often each word was read, whatever the vocabulary."""
        return dict(zip(self._seen, self._seen_counts.tolist(), strict=True))

    def require_coverage(self, vocabulary: Collection[str], name: object, unknown: str) -> None:
        """Each file is checked alone, since a large one would hide the fault of another."""
        for path, start, stop in self._spans:
            counts = self._seen_counts
            if len(self._spans) > 1:
                counts, step = np.zeros_like(counts), max(BLOCK_TOKENS, len(counts))
                for at in range(start, stop, step):
                    ids = self._ids.read((at, min(at + step, stop)))
                    counts += np.bincount(ids, minlength=len(counts))
            present = {self._seen[word]: int(counts[word]) for word in np.flatnonzero(counts).tolist()}
            require_coverage(path, present, vocabulary, name, unknown)

    def use(self, vocabulary: Vocabulary) -> None:
        """Give ids of this vocabulary from now on; `self.vocabulary` is a copy with this text's counts."""
        self._renumber = vocabulary.encode(self._seen)
        counts = np.zeros(len(vocabulary), np.int64)
        np.add.at(counts, self._renumber, self._seen_counts)
        self.vocabulary = vocabulary.with_counts(counts)

    def __len__(self) -> int:
        """The number of tokens, sentence ends included."""
        return len(self._ids)

    def read(self, start: int = 0, stop: int | None = None) -> Ints:
        """Return a range of tokens. Threads may call this at once."""
        start, stop, _ = slice(start, stop).indices(len(self))
        tokens: Ints = self._renumber.take(self._ids.read((start, max(start, stop))))
        return tokens

    def blocks(self, size: int = BLOCK_TOKENS, start: int = 0, stop: int | None = None) -> Iterator[Ints]:
        """Yield the text in whole sentences: at most `size` tokens, or more for a longer sentence.

        `start` and `stop` must lie between sentences.
        """
        stop, length = len(self) if stop is None else stop, size
        while start < stop:
            ids = self.read(start, min(start + length, stop))
            ends = np.flatnonzero(ids == BOUNDARY)
            if len(ends):
                yield ids[: ends[-1] + 1]
                start, length = start + int(ends[-1]) + 1, size
            else:
                length *= 2

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._ids.close()


def estimate_tokens(paths: Iterable[PathLike]) -> int:
    """A cautious estimate from the start of the largest file of each kind. Pipes and small texts give 0."""
    sizes = {Path(path): os.path.getsize(path) for path in paths if os.path.isfile(path)}
    if sum(sizes.values()) < SMALL_TEXT_BYTES:
        return 0
    largest = {path.suffix: path for path in sorted(sizes, key=sizes.__getitem__)}
    density = {suffix: _tokens_per_byte(path) for suffix, path in largest.items()}
    return int(SAFETY_FACTOR * sum(size * density[path.suffix] for path, size in sizes.items()))


def _tokens_per_byte(path: Path) -> float:
    try:
        with open(path, "rb") as stored, xopen(stored, "rb", threads=0) as file:
            in_word = np.frombuffer(file.read(SAMPLE_BYTES), np.uint8) > ord(" ")
            return np.count_nonzero(in_word[1:] > in_word[:-1]) / max(stored.tell(), 1)
    except Exception as error:  # each decompressor has errors of its own
        raise read_failure(path, error) from error


def _encode_file(path: PathLike, tokenizer: Tokenizer, check: bool) -> Iterator[Ints]:
    line = 1
    for block in sentence_blocks(path, check):
        ids, marker = tokenizer.encode(block)
        if marker >= 0:
            line += count_lines(block[:marker])
            cause = f"{BEGIN_WORD} or {END_WORD} stands between words; put each sentence on a line of its own"
            raise InputError(path, cause, f"line {line}")
        line += count_lines(block)
        yield ids
