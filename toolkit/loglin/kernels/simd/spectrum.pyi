import numpy as np
from numpy.typing import NDArray

def power_spectra(
    samples: NDArray[np.float32],
    shift: int,
    window: NDArray[np.float32],
    roots: NDArray[np.float32],
    seeds: NDArray[np.uint32],
    dither: float,
    remove_mean: bool,
    preemphasis: float,
    power: NDArray[np.float32],
    energy: NDArray[np.float32],
) -> None: ...
