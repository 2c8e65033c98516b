"""A `final.mdl` as a whole: a transition model, and then whatever scores its pdfs."""

from pathlib import Path
from typing import NamedTuple, Self

from loglin.io.files import open_binary

END_OF_TRANSITIONS = b"</TransitionModel>"
NO_GMM = b"<ThereIsNoGmm:UseLoglinDecode> "  # Kaldi's GMM programs quote this where they stop


class ModelFile(NamedTuple):
    transitions: bytes  # a file in itself
    scorer: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        with open_binary(path) as file:
            transitions, end, scorer = file.read().partition(END_OF_TRANSITIONS)
        return cls(transitions + end + b" ", scorer.lstrip())

    @property
    def is_gmm(self) -> bool:
        return self.scorer.startswith(b"<DIMENSION>")

    @property
    def is_nnet3(self) -> bool:
        """A raw network, without a transition model, counts too."""
        return self.scorer.startswith(b"<Nnet3>") or self.transitions.startswith((b"<Nnet3>", b"\0B<Nnet3>"))

    def without_scorer(self) -> bytes:
        return self.transitions + NO_GMM
