"""Symbol tables, such as `words.txt` and `phones.txt`."""

import re
from collections import Counter
from dataclasses import dataclass

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode, read_blocks

MAX_UNUSED_IDS = 5_000_000  # each costs memory, and one false id could make billions
_GOOD_LINES = re.compile(rb"(?:[^\S\n]*+(?:\S++[^\S\n]++[0-9]{1,18}+[^\S\n]*+)?+\n)*+")


@dataclass(frozen=True, eq=False)
class SymbolTable:
    words: list[str]  # by id; "" where an id is unused
    ids: dict[str, int]
    source: str = "the symbol table"  # for error messages

    def __repr__(self) -> str:
        return f"SymbolTable({self.source}, {len(self.ids):,} symbols)"

    def __len__(self) -> int:
        return len(self.words)


def read_symbols(path: PathLike) -> SymbolTable:
    """Read a symbol table, such as `words.txt` or `phones.txt`.

    Parameters
    ----------
    path : path
        Lines of a symbol and its id.

    Returns
    -------
    SymbolTable
        Its list `words` is indexed by id, and its dictionary `ids` by symbol.

    Examples
    --------
    >>> import loglin
    >>> loglin.read_symbols("data/lang/words.txt").words[0]
    '<eps>'
    """
    text = b"".join(read_blocks(path))  # parsed whole, not line by line, since every small job waits for it
    good = _GOOD_LINES.match(text)
    if good is not None and good.end() < len(text):
        line = decode(text[good.end() :].partition(b"\n")[0][:60])
        number = text.count(b"\n", 0, good.end()) + 1
        raise InputError(path, f"has {line!r} where a symbol and its id should be", f"line {number}")
    fields = text.split()
    if not fields:
        raise InputError(path, "holds no symbols")
    symbols, numbers = decode(b" ".join(fields[::2])).split(" "), list(map(int, fields[1::2]))
    if max(numbers) >= len(numbers) + MAX_UNUSED_IDS:
        raise InputError(path, f"the id {max(numbers):,} is past the limit of {MAX_UNUSED_IDS:,} unused ids")
    ids, words = dict(zip(symbols, numbers, strict=True)), [""] * (max(numbers) + 1)
    for symbol, number in ids.items():
        words[number] = symbol
    if len(ids) < len(symbols):
        raise InputError(path, f"the symbol {Counter(symbols).most_common(1)[0][0]} is listed twice")
    if len(words) - words.count("") < len(numbers):
        raise InputError(path, f"the id {Counter(numbers).most_common(1)[0][0]} is listed twice")
    return SymbolTable(words, ids, str(path))
