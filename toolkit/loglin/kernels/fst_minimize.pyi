import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Floats, Longs

def minimize(fst: object) -> tuple[Floats, Longs, NDArray[np.uint8]]: ...
