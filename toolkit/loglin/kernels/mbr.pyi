from loglin.runtime.arrays import Doubles, Ints, Records

class SlotAligner:
    def __init__(
        self,
        first_in: Ints,
        source: Ints,
        word: Ints,
        share: Doubles,
        frame: Ints,
        band: int,
    ) -> None: ...
    def align(self, slots: Ints) -> tuple[float, Records]: ...
