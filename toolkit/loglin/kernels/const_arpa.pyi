from loglin.runtime.arrays import Floats, Ints, Longs

class Walker:
    def __init__(
        self,
        trie: object,
        unigrams: Longs,
        overflow: Longs,
        order: int,
        end_word: int,
        unknown_word: int,
        absent_cost: float,
    ) -> None: ...
    def start(self, begin_word: int) -> int: ...
    def __len__(self) -> int: ...
    def step(self, handles: Ints, words: Ints) -> tuple[Floats, Ints]: ...
