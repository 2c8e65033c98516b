import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Floats, Ints, Longs

class Expander:
    def run(
        self, fst: object, hmms: object, self_loops: Ints, costs: Floats
    ) -> tuple[Floats, Longs, NDArray[np.uint8]]: ...
