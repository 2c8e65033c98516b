import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Ints, Longs

class Joiner:
    def __init__(self, keys: NDArray[np.uint64]) -> None: ...
    def candidates(
        self, suffixes: NDArray[np.uint64], first: Longs, last: Longs, words: Ints
    ) -> tuple[Ints, Ints]: ...

def word_order(words: Ints) -> NDArray[np.uint64]: ...
