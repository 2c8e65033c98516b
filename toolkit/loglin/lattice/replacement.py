"""Which language models take the place of which, and what that does to the cost of a word."""

import copy
import logging
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Self

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.paths import cheapest_path
from loglin.lattice.spelling import check_words
from loglin.lm.mixture import checked_weights, mix
from loglin.lm.protocol import END, LanguageModel, Scorer
from loglin.lm.unknown import ABSENT_COST, UnknownShare, has_unknown_word, unknown_words
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints

log = logging.getLogger(__name__)

NOT_A_WORD = re.compile(r"|<eps>|</?s>|#\d+")
LEAST_OVERLAP = 0.1


class Replacement:
    """The new models, then the boost and the old model, if any, over the words of one symbol table.

    As made, it is for lattices that hold only the old model's words, at that model's own costs.
    """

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
        boost: LanguageModel | None = None,
    ) -> None:
        if not new:
            raise LoglinError("rescoring needs at least one new language model, `lm`")
        self.words, self.old, self.new = words, old, tuple(new)
        self.models = (*self.new, *filter(None, [boost, old]))
        self._has_boost = boost is not None
        self.weights = checked_weights(weights, len(new))
        self.log_linear, self.lm_scale = log_linear, lm_scale
        self._fixed_share = unknown_share
        self._local = threading.local()

        self.is_word = np.array([False, *(not NOT_A_WORD.fullmatch(word) for word in words[1:])])
        unknown = np.array([unknown_words(model, words) for model in self.models]) & self.is_word
        self.is_lacked, self.is_token = unknown[:, 0], unknown[:, 1]  # by model and word
        self.is_open = np.array([has_unknown_word(model) for model in self.models])
        # Only the old model's words can be in first-pass lattices, however many more the symbol table has.
        self.vocabulary = self.is_word if old is None else self.is_word & ~self.is_lacked[-1]
        for index in range(len(new)):
            self._check_overlap(index)
            self._remark_on_further_words(index)
        self._set_shares(UnknownShare())

        absent = (self.is_lacked | self.is_token) & ~self.is_open[:, None]
        weighted = absent[: len(new)][np.array(self.weights) > 0]
        self.absent_in_new = weighted.any(axis=0) if log_linear else weighted.all(axis=0)
        self._absent_in_old = np.zeros(len(words), bool) if old is None else absent[-1]

    def for_lattices(self, vocabulary: Bools, old_share: UnknownShare) -> Self:
        """For lattices over these words, in which the old model was charged with this share."""
        other = copy.copy(self)
        other.vocabulary = vocabulary
        other._set_shares(old_share)
        return other

    def share(self, index: int, vocabulary: Bools) -> UnknownShare:
        """What a model is put in with, in lattices over these words."""
        if not self.is_open[index]:
            return UnknownShare()
        return UnknownShare.among(int((self.is_lacked[index] & vocabulary).sum()), self._fixed_share)

    def _set_shares(self, old_share: UnknownShare) -> None:
        self.shares = [
            old_share if model is self.old else self.share(index, self.vocabulary)
            for index, model in enumerate(self.models)
        ]
        self._log_shares = np.stack(
            list(map(UnknownShare.where, self.shares, self.is_lacked, self.is_token, strict=True))
        )
        self._has_shares = self._log_shares.any()

    def name(self, index: int) -> str:
        if index >= len(self.new):
            return "the old language model"
        return f"new language model {index + 1}" if len(self.new) > 1 else "the new language model"

    def scorers(self, pruned: bool) -> list[Scorer]:
        """This thread's scorer of each model."""
        made: dict[bool, list[Scorer]] = vars(self._local).setdefault("scorers", {})
        if pruned not in made:
            made[pruned] = [
                (each.search_scorer if pruned else each.scorer)(self.words) for each in self.models
            ]
        return made[pruned]

    def check_spelling(self, lattice: Lattice) -> None:
        check_words(lattice, self.words)
        if not (allowed := self.is_word[lattice.word] | (lattice.word == 0)).all():
            raise LatticeError(
                f"{self.words[lattice.word[allowed.argmin()]]} is on an arc, but is not a word"
            )

    def check_words(self, lattice: Lattice) -> None:
        """A word outside a closed vocabulary costs so much that its paths drop out. One path must be left."""
        self.check_spelling(lattice)
        if (absent := self._absent_in_old[lattice.word]).any():
            # The lattice has such a word by right only if it was charged for it.
            rest = lattice.graph - self.lm_scale * ABSENT_COST * absent
            if rest[cheapest_path(lattice, rest).arcs].sum() < -self.lm_scale * ABSENT_COST / 2:
                raise LatticeError(self.impossible(len(self.new), int(lattice.word[absent.argmax()])))
        if (absent := self.absent_in_new[lattice.word]).any():
            words = cheapest_path(lattice, absent.astype(np.float64)).words
            if len(words := words[self.absent_in_new[words]]):
                raise LatticeError(
                    f"every path has a word, such as {self.words[words[0]]!r}, that the new language model "
                    "lacks, and the model has no unknown word; mix in a second model that has one"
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
        return change - scores[len(self.new)] if self._has_boost else change

    def impossible(self, model: int, word: int) -> str:
        """Why a lattice cannot be rescored, where dropping the path would hide a mismatch."""
        what = "the end of the sentence" if word == END else f"the word {self.words[word]!r}"
        hint = "; were the lattices made with it, and with this words.txt?" if model >= len(self.new) else ""
        return f"{self.name(model)} gives no probability to {what}{hint}"

    def _check_overlap(self, index: int) -> None:
        lacking, possible = int((self.is_lacked[index] & self.vocabulary).sum()), int(self.vocabulary.sum())
        if not lacking:
            return
        shared = possible - lacking
        if shared < LEAST_OVERLAP * possible and shared < LEAST_OVERLAP * len(self.models[index].words):
            raise LoglinError(
                f"{self.name(index)} has only {shared:,} of the lattices' {possible:,} words; "
                "do they differ in case or spelling?"
            )
        if self.is_open[index]:
            log.info(
                "%s lacks %d of %d words, which share its unknown word", self.name(index), lacking, possible
            )
        else:
            log.warning(
                "%s lacks %d of %d words, and has no unknown word", self.name(index), lacking, possible
            )

    def _remark_on_further_words(self, index: int) -> None:
        if not log.isEnabledFor(logging.INFO):
            return
        with suppress(InputError):  # a KenLM binary may have no list of its words
            words = self.models[index].words
            if further := sorted(set(words).difference(compress(self.words, self.vocabulary))):
                log.info(
                    "the graph lacks %d of the %d words of %s, such as %s; rescoring cannot add them, so "
                    "build a graph that has them with `loglin graph`",
                    *(len(further), len(words), self.name(index), further[0]),
                )
