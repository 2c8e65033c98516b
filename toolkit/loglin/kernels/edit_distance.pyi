from collections.abc import Hashable, Iterable

def align(
    reference_words: Iterable[Hashable], hypothesis_words: Iterable[Hashable], diagonal_first: bool
) -> str: ...
