from loglin.runtime.arrays import Floats, Ints

FAST: bool

class Features:
    def __init__(self, frames: int, balance: Floats) -> None: ...
    def fill(self, features: Floats, first: int) -> None: ...

class Weights:
    def __init__(self, parameters: Floats, balance: Floats) -> None: ...
    def score(self, features: Features, first: int, out: Floats) -> None: ...
    def descend(
        self,
        parameters: Floats,
        anchor: Floats,
        features: Features,
        classes: Ints,
        errors: Floats,
        rate: float,
        bias_share: float,
        alpha: float,
        part: int,
        parts: int,
    ) -> None: ...
