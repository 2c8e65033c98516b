import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Bools, Floats, Ints

def count_grams(rows: Ints, shared: NDArray[np.uint8], order: int) -> Ints: ...
def interpolate(
    adjusted: Ints, kept: Bools, context: Ints, context_count: int, probability: Floats, discount: Floats
) -> Floats: ...
def log10(values: Floats) -> Floats: ...
