import numpy as np
from numpy.typing import NDArray

class SlotAligner:
    def __init__(
        self,
        first_in: NDArray[np.int32],
        source: NDArray[np.int32],
        word: NDArray[np.int32],
        share: NDArray[np.float64],
        frame: NDArray[np.int32],
        band: int,
    ) -> None: ...
    def align(self, slots: NDArray[np.int32]) -> tuple[float, NDArray[np.void]]: ...
