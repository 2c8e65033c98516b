from loglin.runtime.arrays import Floats, Ints

class Determinizer:
    narrowest_beam: float
    def run(
        self, lattice: object, beam: float, acoustic_scale: float, max_pending: int, spare_work: int
    ) -> tuple[Ints, Ints, Ints, Floats, Floats, Ints, Ints]: ...
