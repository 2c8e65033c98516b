"""The words of a language model, and the token that stands for all others."""

import copy
import logging
import os
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_lines, read_value, split
from loglin.runtime.arrays import Ints, Longs

log = logging.getLogger(__name__)

BEGIN_WORD = "<s>"
END_WORD = "</s>"
BOUNDARY = 0  # the id of </s>, in a vocabulary and in a text of its ids
DEFAULT_UNKNOWN = "<unk>"
KENLM_UNKNOWNS = ("<unk>", "<UNK>")  # one word to KenLM
USUAL_UNKNOWNS = (*KENLM_UNKNOWNS, "<OOV>", "<oov>", "[UNK]", "[unk]", "<RNN_UNK>")

WordSource = PathLike | Iterable[str]  # a file of words, or the words


class Vocabulary:
    """Words by id, with their counts in some text.

    Word 0 is </s>. <s> is never predicted and has no id. The unknown token is one of the words.
    """

    def __init__(
        self, words: Sequence[str], unknown: str = DEFAULT_UNKNOWN, counts: Longs | None = None
    ) -> None:
        self.words = list(words)
        self.ids = dict(zip(self.words, range(len(self.words)), strict=True))
        if self.ids.get(END_WORD) != BOUNDARY or unknown not in self.ids or len(self.ids) != len(self.words):
            raise LoglinError(f"a vocabulary starts with {END_WORD}, holds {unknown} and has no word twice")
        self.unknown = unknown
        self.unknown_id = self.ids[unknown]
        self.counts = np.zeros(len(self.words), np.int64) if counts is None else counts

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def encode(self, words: Iterable[str]) -> Ints:
        """Return the id of each word, or of the unknown token in its place."""
        find, unknown = self.ids.get, self.unknown_id
        return np.array([find(word, unknown) for word in words], np.int32)

    def with_counts(self, counts: Longs) -> Vocabulary:
        other = copy.copy(self)
        other.counts = counts
        return other

    def by_frequency(self) -> Vocabulary:
        """Return the same words with the most frequent first, after </s>."""
        order = np.r_[0, 1 + np.argsort(-self.counts[1:], kind="stable")]
        return Vocabulary([self.words[i] for i in order.tolist()], self.unknown, self.counts[order])


class WordList(list[str]):
    """The words of a file, with its name and the word in the `oov.txt` beside it."""

    files: Sequence[PathLike] = ()
    oov: str | None = None

    @property
    def source(self) -> str:
        return str(self.files[0]) if self.files else "the vocabulary"


def read_word_list(path: PathLike) -> WordList:
    """Read one word per line. A number after it is ignored, so a `words.txt` or a count file will do."""
    words: dict[str, None] = {}
    for number, line in read_lines(path):
        word, *rest = split(line)
        if len(rest) > 1 or (rest and not rest[0].isdigit()):
            raise InputError(path, "expected one word, with at most a number after it", f"line {number}")
        is_kaldi_symbol = rest and (word == "<eps>" or (word[0] == "#" and word[1:].isdigit()))
        if not is_kaldi_symbol and word not in (BEGIN_WORD, END_WORD):
            words[word] = None
    if not words:
        raise InputError(path, "the vocabulary has no words")
    listed = WordList(words)
    listed.files, listed.oov = [path], oov_beside(Path(path))
    return listed


def oov_beside(words: Path) -> str | None:
    """The unknown word of the lang directory that this list is in."""
    oov = words.with_name("oov.txt")
    return read_value(oov) if words.is_file() and oov.is_file() else None


def as_word_list(words: WordSource | None) -> WordList | None:
    if isinstance(words, str | os.PathLike):
        return read_word_list(words)
    return words if words is None or isinstance(words, WordList) else WordList(words)


def spelled_unknown(requested: str, words: Container[str], oov: str | None = None) -> str:
    """The unknown token of a new model: in place of the default, the one that its words have."""
    spellings = (requested, oov, *USUAL_UNKNOWNS) if requested == DEFAULT_UNKNOWN else ()
    return next((word for word in spellings if word and word in words), requested)


def choose_unknown(
    requested: str, was_trained: Callable[[str], bool], spellings: Sequence[str] = USUAL_UNKNOWNS
) -> str:
    """Return the token by which a model should score the words that it lacks.

    That is the requested one if the model saw it in training. Otherwise it is a usual spelling that
    the model did see: a model trained on <OOV> would charge <unk> thousands of times too much.
    """
    chosen = next(filter(was_trained, (requested, *spellings)), requested)
    if requested not in (chosen, DEFAULT_UNKNOWN):
        log.warning("a model has %s for unknown words, so it is used in place of %s", chosen, requested)
    return chosen
