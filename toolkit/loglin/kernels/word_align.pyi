from enum import IntEnum

from loglin.runtime.arrays import ArcArrays, Ints

class Position(IntEnum):
    NONWORD = 0
    BEGIN = 1
    INTERNAL = 2
    END = 3
    SINGLETON = 4

class Outcome(IntEnum):
    ALIGNED = 0
    CUT_SHORT = 1
    BROKEN = 2
    TOO_LARGE = 3

class WordAligner:
    def __init__(self, lattice: object, tables: list[Ints]) -> None: ...
    def run(self, budget: int) -> tuple[Outcome, ArcArrays]: ...

class LexiconAligner(WordAligner):
    def __init__(self, lattice: object, tables: list[Ints], lexicon: list[Ints], cut_short: bool) -> None: ...
