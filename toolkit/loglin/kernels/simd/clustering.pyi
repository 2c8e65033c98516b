from loglin.runtime.arrays import Floats, Ints, Longs

class Side:
    def __init__(self, start: Longs, neighbours: Ints, counts: Floats, pairs: Floats) -> None: ...

def exchange(
    following: Side, preceding: Side, totals: Floats, word_class: Ints, sizes: Ints, largest: int
) -> int: ...
