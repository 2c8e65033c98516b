"""Names for array types in annotations, and indexing that several layers need."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]
Records = NDArray[np.void]
ArcArrays = tuple[Ints, Ints, Ints, Floats, Floats, Ints, Ints]  # of a lattice, as kernels return them


def ranges(firsts: Longs, lengths: Ints | Longs) -> Longs:
    """range(first, first + length) for each pair, end to end."""
    joined: Longs = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
    joined += np.arange(len(joined))
    return joined
