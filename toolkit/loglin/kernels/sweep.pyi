import numpy as np
from numpy.typing import NDArray

def best_words(
    arc_start: NDArray[np.int32],
    word: NDArray[np.int32],
    target: NDArray[np.int32],
    graph: NDArray[np.float32],
    acoustic: NDArray[np.float32],
    scales: NDArray[np.float32],
    penalties: NDArray[np.float32],
) -> list[bytes]: ...
