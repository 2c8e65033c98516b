import numpy as np
from numpy.typing import NDArray

from loglin.runtime.arrays import Floats

def power_spectra(
    samples: Floats,
    shift: int,
    window: Floats,
    roots: Floats,
    seeds: NDArray[np.uint32],
    dither: float,
    remove_mean: bool,
    preemphasis: float,
    power: Floats,
    energy: Floats,
) -> None: ...
def apply_filters(filters: Floats, power: Floats, floor: float, out: Floats) -> None: ...
