from typing import Any

from numpy.typing import NDArray

from loglin.runtime.arrays import Floats, Ints, Longs

class SearchGraph:
    highest_label: int
    highest_target: int
    def __init__(self, start: int, finals: Floats, arc_start: Longs, arcs: NDArray[Any]) -> None: ...
    def has_epsilon_cycle(self) -> bool: ...

class Search:
    def __init__(
        self,
        graph: SearchGraph,
        pdfs: Ints,
        num_pdfs: int,
        beam: float,
        lattice_beam: float,
        acoustic_scale: float,
        min_active: int,
        max_active: int,
    ) -> None: ...
    def restart(self) -> None: ...
    def advance(self, log_likelihoods: Floats) -> int: ...
    def reached_final(self) -> bool: ...
    def best_path(self, use_finals: bool) -> tuple[float, Ints]: ...
    def take_lattice(self, use_finals: bool) -> tuple[Ints, Ints, Ints, Floats, Floats, Ints, Ints]: ...
