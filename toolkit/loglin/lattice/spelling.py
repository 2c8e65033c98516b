"""Whether a symbol table can spell a lattice."""

from collections.abc import Sequence

from loglin.lattice.lattice import Lattice, LatticeError


def check_words(lattice: Lattice, words: Sequence[str]) -> None:
    """Refuses a word id that `words` lacks, or gives to a disambiguation symbol."""
    for word in set(lattice.word.tolist()):
        if word and (word >= len(words) or words[word] in ("", "#0")):
            raise LatticeError(
                f"word id {word} is no word of the symbol table; is it the lattices' words.txt?"
            )
