"""Symbol tables, such as `words.txt` and `phones.txt`."""

from dataclasses import dataclass

from loglin.errors import InputError
from loglin.files import PathLike
from loglin.text import read_lines, split

MAX_ID = 50_000_000


@dataclass(frozen=True, eq=False)
class SymbolTable:
    words: list[str]  # by id; "" where an id is unused
    ids: dict[str, int]
    source: str = "the symbol table"  # for error messages

    def __len__(self) -> int:
        return len(self.words)


def read_symbols(path: PathLike) -> SymbolTable:
    ids: dict[str, int] = {}
    words: list[str] = []
    for number, line in read_lines(path):
        fields = split(line)
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 18:
            raise InputError(path, f"has {line[:60]!r} where a symbol and its id should be", f"line {number}")
        word, index = fields[0], int(fields[1])
        if index > MAX_ID:
            raise InputError(path, f"the id {index:,} is past the limit of {MAX_ID:,}", f"line {number}")
        if index >= len(words):
            words += [""] * (index + 1 - len(words))
        if word in ids or words[index]:
            twice = f"the symbol {word}" if word in ids else f"the id {index}"
            raise InputError(path, f"{twice} is listed twice", f"line {number}")
        words[index], ids[word] = word, index
    if not ids:
        raise InputError(path, "holds no symbols")
    return SymbolTable(words, ids, str(path))
