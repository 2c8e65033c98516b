import numpy as np
from numpy.typing import NDArray

def highest_word(entries: NDArray[np.uint8], size: int, width: int, word_bits: int) -> int: ...
def last_child(
    entries: NDArray[np.uint8], size: int, width: int, child_bits: int, steps: NDArray[np.uint64]
) -> int: ...
