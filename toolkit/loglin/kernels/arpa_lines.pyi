from enum import IntEnum

from loglin.runtime.arrays import Bytes, Doubles, Floats, Ints

class Stop(IntEnum):
    END_OF_BLOCK = 0
    HEADING = 1
    BAD_NUMBER = 2
    BAD_FIELD_COUNT = 3
    UNLISTED_WORD = 4

class Printer:
    def __init__(self, words: list[bytes]) -> None: ...
    def sentences(self, tokens: Ints, scores: Doubles) -> Bytes: ...
    def lines(self, grams: Ints, scores: Floats, backoffs: Floats | None) -> Bytes: ...

class Parser:
    def words(self) -> list[bytes]: ...
    def parse(self, block: bytes, offset: int, order: int) -> tuple[Ints, Floats, int, Stop]: ...
