from loglin.runtime.arrays import ArcArrays

class Determinizer:
    narrowest_beam: float
    def run(
        self, lattice: object, beam: float, acoustic_scale: float, max_pending: int, spare_work: int
    ) -> ArcArrays: ...
