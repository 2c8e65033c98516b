from loglin.arrays import Floats, Ints

class Determinizer:
    narrowest_beam: float
    def __init__(
        self,
        arc_start: Ints,
        word: Ints,
        target: Ints,
        graph: Floats,
        acoustic: Floats,
        id_start: Ints,
        ids: Ints,
    ) -> None: ...
    def run(
        self, beam: float, acoustic_scale: float, max_pending: int
    ) -> tuple[Ints, Ints, Ints, Floats, Floats, Ints, Ints]: ...
