import numpy as np
from numpy.typing import NDArray

def interpolate_quartiles(
    quartiles: NDArray[np.float32], codes: NDArray[np.uint8]
) -> NDArray[np.float32]: ...
def vector_fst(
    data: memoryview, states: int
) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.uint8]] | None: ...
def first_bad_arc(arcs: NDArray[np.uint8], states: int) -> int: ...
