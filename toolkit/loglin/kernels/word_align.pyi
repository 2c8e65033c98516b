from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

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
    def __init__(
        self,
        lattice: object,
        phone: NDArray[np.int32],
        position: NDArray[np.int32],
        transition_state: NDArray[np.int32],
        is_final: NDArray[np.int32],
        is_self_loop: NDArray[np.int32],
    ) -> None: ...
    def run(self, budget: int) -> tuple[Outcome, NDArray[np.void], NDArray[np.int32]]: ...

class LexiconAligner(WordAligner):
    def __init__(
        self,
        lattice: object,
        tables: list[NDArray[np.int32]],
        entry_word: NDArray[np.int32],
        entry_label: NDArray[np.int32],
        entry_start: NDArray[np.int32],
        entry_phones: NDArray[np.int32],
        cut_short: bool,
    ) -> None: ...
