from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Floats, Longs

def compose(
    fst: object, step: Callable[[int, int], tuple[int, int]]
) -> tuple[Floats, Longs, NDArray[np.uint8]]: ...
