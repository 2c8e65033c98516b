"""A lang directory with added words, and its files in a graph directory."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.fst.lexicon import Lexicon
from loglin.fst.pronunciations import Pronunciation, read_lexicon
from loglin.io.files import PathLike
from loglin.io.text import encode, read_blocks
from loglin.kaldi.data import maybe_gzipped
from loglin.kaldi.fst import read_fst, write_vector_fst
from loglin.kaldi.lang import BACKOFF_SYMBOL, read_words
from loglin.kaldi.symbols import SymbolTable, read_symbols

PHONE_FILES = ("silence", "optional_silence", "word_boundary", "align_lexicon")
COPIED = ("oov.txt", "oov.int", *(f"phones/{name}.*" for name in PHONE_FILES))
LANG_FILES = ("words.txt", "phones.txt", "L_disambig.fst", "phones/disambig.*", *COPIED)


class Lang:
    """A lang directory's words and lexicon, with those that are added."""

    def __init__(self, directory: Path, model_phones: Collection[int]) -> None:
        self.directory, self.words = directory, read_words(directory)
        self._model_phones = model_phones
        if not (path := maybe_gzipped(directory / "L_disambig.fst")).exists():
            raise InputError(directory, "has no L_disambig.fst; give the directory that prepare_lang.sh made")
        self.phones = read_symbols(directory / "phones.txt")
        if (directory / "phones/nonterm_phones_offset.int").exists():
            raise InputError(
                directory, "has nonterminals, for Kaldi's grammar decoding, which needs mkgraph.sh"
            )
        if BACKOFF_SYMBOL not in self.words.ids:
            raise InputError(
                self.words.source, f"lacks {BACKOFF_SYMBOL}, which utils/prepare_lang.sh puts there"
            )
        self.backoff = self.words.ids[BACKOFF_SYMBOL]
        symbols = [label for phone, label in self.phones.ids.items() if phone.startswith("#")]
        if {*self.phones.ids.values()} - {0, *symbols} != {*model_phones}:
            raise InputError(self.phones.source, "has other phones than the model")
        self.lexicon = Lexicon(read_fst(path), symbols, self.backoff)
        if not len(self.lexicon.words) or self.lexicon.words[-1] >= len(self.words):
            raise InputError(path, f"does not have the words of {self.words.source}")
        self.spoken = {self.words.words[label]: label for label in self.lexicon.words.tolist()}
        self.added: list[Pronunciation] = []

    def add(self, path: PathLike) -> list[str]:
        """Returns the file's words. New ones get ids after all the others."""
        phones = {phone: label for phone, label in self.phones.ids.items() if label in self._model_phones}
        entries = read_lexicon(path, phones, self.words.ids)
        asked = list(dict.fromkeys(entry.word for entry in entries))
        new = [word for word in asked if word not in self.words.ids]
        ids = self.words.ids | {word: label for label, word in enumerate(new, len(self.words))}
        self.words = SymbolTable(self.words.words + new, ids, self.words.source)
        self.added = [entry for entry in entries if self.lexicon.lacks(ids[entry.word], entry.phones)]
        if self.added:
            self.lexicon = self.lexicon.extended(((ids[e.word], e) for e in self.added), len(self.phones))
        self.spoken |= {word: ids[word] for word in asked}
        return asked

    def write(self, graph_dir: Path) -> None:
        (graph_dir / "phones").mkdir()
        for path in (path for pattern in COPIED for path in self.directory.glob(pattern)):
            (graph_dir / path.relative_to(self.directory)).write_bytes(b"".join(read_blocks(path)))
        append_lines(
            graph_dir / "words.txt",
            [f"{word} {label}" for label, word in enumerate(self.words.words) if word],
        )
        self._write_lexicon(graph_dir)
        spellings: dict[str, list[list[object]]] = {
            "txt": [[word, word, *(self.phones.words[p] for p in phones)] for word, phones, _ in self.added],
            "int": [[self.words.ids[word], self.words.ids[word], *phones] for word, phones, _ in self.added],
        }
        for suffix, rows in spellings.items():
            if (path := graph_dir / f"phones/align_lexicon.{suffix}").exists():
                append_lines(path, [" ".join(map(str, row)) for row in rows])

    def _write_lexicon(self, graph_dir: Path) -> None:
        """With the disambiguation symbols of added words, which Kaldi's scripts must know to remove."""
        fst, symbols = self.lexicon.fst, sorted(self.lexicon.symbols)
        with open(graph_dir / "L_disambig.fst", "wb") as file:
            write_vector_fst(replace(fst, arcs=fst.arcs[np.lexsort((fst.arcs["olabel"], fst.sources))]), file)
        unused = (name for number in count(1) if (name := f"#{number}") not in self.phones.ids)
        names = self.phones.words + [next(unused) for label in symbols if label >= len(self.phones)]
        for name, lines in {
            "phones.txt": [f"{phone} {label}" for label, phone in enumerate(names) if phone],
            "phones/disambig.txt": [names[label] for label in symbols],
            "phones/disambig.int": list(map(str, symbols)),
            "phones/disambig.csl": [":".join(map(str, symbols))],
        }.items():
            append_lines(graph_dir / name, lines)


def append_lines(path: Path, lines: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    with open(path, "ab") as file:
        file.write(encode("".join(f"{line}\n" for line in lines)))
