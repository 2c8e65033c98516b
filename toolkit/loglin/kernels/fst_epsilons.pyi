import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Floats, Longs

class Remover:
    def run(self, fst: object) -> tuple[Floats, Longs, NDArray[np.uint8]]: ...
