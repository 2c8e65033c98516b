from loglin.runtime.arrays import Doubles, Floats, Longs

def add(
    inputs: Floats, order: Longs, bounds: Longs, sums: Doubles, squares: Doubles, part: int, parts: int
) -> None: ...
