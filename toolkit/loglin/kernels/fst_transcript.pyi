from collections.abc import Sequence

from loglin.runtime.arrays import Bytes, Floats, Longs

class Lexicon:
    def __init__(self, fst: object) -> None: ...
    def compose(self, words: Sequence[int]) -> tuple[Floats, Longs, Bytes]: ...
