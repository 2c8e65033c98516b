"""Which language models take the place of which, and what that does to the cost of a word."""

import logging
import math
import re
import threading
from collections.abc import Sequence

import numpy as np

from loglin.arrays import Doubles, Floats, Ints
from loglin.errors import LoglinError
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.spelling import check_words
from loglin.lm.mixture import checked_weights, mix
from loglin.lm.protocol import END, LanguageModel, Scorer

log = logging.getLogger(__name__)

NOT_A_WORD = re.compile(r"|<eps>|</?s>|#\d+")
LEAST_OVERLAP = 0.1


class Replacement:
    """The new models and then the old one, if any, over the words of one symbol table."""

    def __init__(
        self,
        words: Sequence[str],
        old: LanguageModel | None,
        new: Sequence[LanguageModel],
        *,
        weights: Sequence[float] | None,
        log_linear: bool,
        lm_scale: float,
        unknown_share: float | None,
    ) -> None:
        if not new:
            raise LoglinError("rescoring needs at least one new language model")
        self.words, self.old, self.new = words, old, tuple(new)
        self.models = self.new if old is None else (*self.new, old)
        self.weights = checked_weights(weights, len(new))
        self.log_linear, self.lm_scale = log_linear, lm_scale
        self._local = threading.local()

        self._allowed = np.array([True, *(not NOT_A_WORD.fullmatch(word) for word in words[1:])])
        known = np.array([[word in model for word in words] for model in self.models], bool)
        # Only the old model's words can be in a lattice, however many more the symbol table has.
        possible = self._allowed & (True if old is None else known[-1])
        possible[0] = False
        self._log_shares = np.zeros((len(self.models), len(words) + 1), np.float32)  # END is the last column
        for index, model in enumerate(self.models):
            is_token = np.array([word == model.unknown for word in words])
            lacked = ~known[index] & ~is_token
            lacking = int((lacked & possible).sum())
            self._check_overlap(index, lacking, int(possible.sum()))
            if unknown_share is None:
                self._log_shares[index, :-1][lacked | is_token] = -math.log1p(lacking)
            else:
                self._log_shares[index, :-1][lacked] = math.log(unknown_share)
        self._log_shares[:, 0] = 0
        self._has_shares = self._log_shares.any()

    def name(self, index: int) -> str:
        if index == len(self.new):
            return "the old language model"
        return f"new language model {index + 1}" if len(self.new) > 1 else "the new language model"

    def scorers(self) -> list[Scorer]:
        """This thread's scorer of each model."""
        if not hasattr(self._local, "scorers"):
            self._local.scorers = [model.scorer(self.words) for model in self.models]
        scorers: list[Scorer] = self._local.scorers
        return scorers

    def check_words(self, lattice: Lattice) -> None:
        check_words(lattice, self.words)
        if not (allowed := self._allowed[lattice.word]).all():
            raise LatticeError(
                f"{self.words[lattice.word[allowed.argmin()]]} is on an arc, but is not a word"
            )

    def share_unknown_mass(self, scores: Floats, words: Ints) -> None:
        """Scales, in place, the scores of the words that a model gave its whole unknown-word probability."""
        if self._has_shares:
            scores += self._log_shares.take(words, axis=1)

    def mixed(self, scores: Floats, weights: Sequence[float] | None = None) -> Floats:
        """The new models' joint score, from `scores[model, arc]`."""
        weights, new = weights or self.weights, scores[: len(self.new)]
        if self.log_linear:
            return np.einsum("m,ma->a", np.array(weights, np.float32), new)  # type: ignore[no-any-return]
        return np.where(new.any(axis=0), mix(new, weights), 0)  # An epsilon must stay free, to the last bit.

    def change(self, scores: Floats, weights: Sequence[float] | None = None) -> Doubles:
        """What to add to the graph cost of each arc."""
        old = 0 if self.old is None else scores[-1]
        change: Doubles = self.lm_scale * np.subtract(old, self.mixed(scores, weights), dtype=np.float64)
        return change

    def impossible(self, model: int, word: int) -> str:
        """Why a lattice cannot be rescored, where dropping the path would hide a mismatch."""
        what = "the end of the sentence" if word == END else f"the word {self.words[word]!r}"
        hint = "; were the lattices made with it, and with this words.txt?" if model == len(self.new) else ""
        return f"{self.name(model)} gives no probability to {what}{hint}"

    def _check_overlap(self, index: int, lacking: int, possible: int) -> None:
        if not lacking:
            return
        shared = possible - lacking
        if shared < LEAST_OVERLAP * possible and shared < LEAST_OVERLAP * len(self.models[index].words):
            raise LoglinError(
                f"{self.name(index)} has only {shared:,} of the lattices' {possible:,} words; "
                "do they differ in case or spelling?"
            )
        log.info("%s lacks %d of %d words, which share its unknown word", self.name(index), lacking, possible)
