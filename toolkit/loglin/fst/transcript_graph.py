"""The graph of all the ways to say one transcript, like those of Kaldi's `compile-train-graphs`."""

from collections.abc import Sequence

import numpy as np

from loglin.fst.context import add_context
from loglin.fst.hmm import Hmms
from loglin.kaldi.fst import Fst
from loglin.kernels.fst_transcript import Lexicon


class GraphCompiler:
    def __init__(self, lexicon: Fst, hmms: Hmms) -> None:
        self._lexicon, self._hmms = Lexicon(lexicon) if lexicon.start >= 0 else None, hmms

    def compile(self, words: Sequence[int]) -> Fst | None:
        """None if the lexicon cannot say these words."""
        if self._lexicon is None:
            return None
        phones = Fst.from_kernel(self._lexicon.compose(words))
        return None if np.isinf(phones.finals).all() else self._hmms.expand(add_context(phones, self._hmms))
