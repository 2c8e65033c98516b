"""Whether a symbol table can spell a lattice."""

from collections.abc import Sequence

from loglin.lattice.lattice import Lattice, LatticeError

NO_WORDS = frozenset(["", "#0"])


def spell(ids: list[int], words: Sequence[str]) -> list[str]:
    """Refuses a word id that `words` lacks, or gives to a disambiguation symbol."""
    if max(ids, default=-1) < len(words) and NO_WORDS.isdisjoint(spelled := [words[word] for word in ids]):
        return spelled
    word = next(word for word in ids if word >= len(words) or words[word] in NO_WORDS)
    raise LatticeError(f"word id {word} is not a word of the symbol table; is it the lattices' words.txt?")


def check_words(lattice: Lattice, words: Sequence[str]) -> None:
    spell(list(set(lattice.word.tolist()) - {0}), words)
