"""A trained RNNME: its file, and its probabilities."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from loglin.errors import LoglinError
from loglin.io import store
from loglin.io.files import PathLike
from loglin.io.text import decode, encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.kernels.simd import rnnme as kernel
from loglin.lm.protocol import END, LanguageModel, checked, checked_pairs
from loglin.lm.rnnme.architecture import Architecture, Arrays, writable_copy
from loglin.lm.vocabulary import BOUNDARY, DEFAULT_UNKNOWN, END_WORD, Vocabulary, choose_unknown
from loglin.runtime.arrays import Floats, Ints

log = logging.getLogger(__name__)

KIND, VERSION = "rnnme", 1
NO_WORD = -1  # in place of the unknown token, in an imported model that has none


class Rnnme(LanguageModel):
    """A class-based neural language model with hashed n-gram features. `train_rnnme` makes one.

    It is a `LanguageModel`, and is opened by `load_model` or `Rnnme.load`.

    Parameters
    ----------
    architecture : Architecture
        The cell and the sizes.
    arrays : dict of arrays
        The weights, and `class_start`: the first word id of each class, and then the number of words.
    spellings : list of str
        The words by id, with </s> first.
    unknown : str, default "<unk>"
        The token that stands for all other words.
    notes : dict, optional
        What `describe` adds to the sizes.

    Examples
    --------
    >>> import loglin
    >>> loglin.Rnnme.load("rnnme.lm").describe()["cell"]
    'lstm'
    """

    def __init__(
        self,
        architecture: Architecture,
        arrays: Arrays,
        spellings: Sequence[str],
        unknown: str = DEFAULT_UNKNOWN,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        architecture.check(arrays)
        self.architecture, self.arrays, self.spellings = architecture, arrays, spellings
        self.unknown, self.notes = unknown, dict(notes or {})
        self._ids = dict(zip(spellings, range(len(spellings)), strict=True))
        if not len(self._ids) == len(spellings) == architecture.words or spellings[BOUNDARY] != END_WORD:
            raise LoglinError(f"the vocabulary must start with {END_WORD} and have each word once")
        self.network = kernel.Network(architecture, arrays)
        if architecture.cell == "lstm":  # it remembers further back than the other cells
            self.merge_order = 16
        self._local = threading.local()

    @classmethod
    def load(cls, path: PathLike, unknown: str = DEFAULT_UNKNOWN) -> Self:
        """`unknown` applies if the model was trained on it; otherwise the model's own token does."""
        with store.opened(path, KIND, VERSION) as stored:
            header, arrays = stored.header, stored.arrays
            spellings = decode(arrays.pop("words").tobytes()).split("\n")
            sizes = Architecture(**header["architecture"])
            model = cls(sizes, arrays, spellings, str(header["unknown"]), header["notes"])
        if model._was_trained(unknown) or model.unknown not in model:
            model.unknown = choose_unknown(unknown, model._was_trained)
        if model.unknown not in model:
            log.warning("%s has no %s: each word that it lacks gets a probability of 1e-8", path, unknown)
        return model

    def save(self, path: PathLike) -> None:
        check_file(path, [Format.RNNME])
        header = {"architecture": asdict(self.architecture), "unknown": self.unknown, "notes": self.notes}
        words = np.frombuffer(encode("\n".join(self.spellings)), np.uint8)
        store.save(path, KIND, VERSION, header, {"words": words, **dict(sorted(self.arrays.items()))})

    @property
    def weights(self) -> Arrays:
        """The arrays that learning changes."""
        return {name: self.arrays[name] for name in self.architecture.shapes}

    def writable_copy(self) -> Rnnme:
        return Rnnme(self.architecture, writable_copy(self.arrays), self.spellings, self.unknown)

    def without_weights(self) -> Skeleton:
        fixed = {name: np.array(array) for name, array in self.arrays.items() if name not in self.weights}
        return Skeleton(self.architecture, fixed, self.spellings, self.unknown)

    def describe(self) -> dict[str, Any]:
        sizes = asdict(self.architecture)
        return {**sizes, "unknown": self.unknown, "megabytes": self.architecture.bytes / 1e6, **self.notes}

    def _was_trained(self, word: str) -> bool:
        return word in self and bool(self.arrays["counts"][self._ids[word]])

    @cached_property
    def words(self) -> Sequence[str]:
        return [word for word in self.spellings[1:] if word != self.unknown]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """For reading text. If the model has no unknown token, that comes last; see `from_vocabulary`."""
        return Vocabulary([*self.spellings, *([] if self.unknown in self else [self.unknown])], self.unknown)

    def from_vocabulary(self, ids: Ints) -> Ints:
        """Ids of `vocabulary` as the kernels take them."""
        return ids if self.unknown in self else np.where(ids == self.architecture.words, NO_WORD, ids)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def numbering(self, words: Sequence[str]) -> Ints:
        """The id of each word and lastly, where END indexes it, that of </s>."""
        find, unknown = self._ids.get, self._ids.get(self.unknown, NO_WORD)
        return np.array([*[find(word, unknown) for word in words], BOUNDARY], np.int32)

    @cached_property
    def scoring_weights(self) -> kernel.ScoringWeights:
        return kernel.ScoringWeights(self.network)

    def scorer(self, words: Sequence[str]) -> RnnmeScorer:
        return RnnmeScorer(kernel.Scorer(self.scoring_weights), self.numbering(words))

    sampler = scorer  # it need score only the words of the class that it draws

    def search_scorer(self, words: Sequence[str]) -> RnnmeScorer:
        weights = kernel.ScoringWeights(self.network, rounded=True)
        return RnnmeScorer(kernel.Scorer(weights), self.numbering(words))

    def adapting(self, rate: float) -> LanguageModel:
        from loglin.lm.adapting import Adapting

        return Adapting(self, rate)

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        return self.score_ids(self.numbering(words)[checked(tokens, len(words), END)])

    def score_ids(self, ids: Ints) -> Floats:
        """The natural log probability of each token of a text in the model's own ids."""
        if not hasattr(self._local, "scorer"):
            self._local.scorer = kernel.Scorer(self.scoring_weights)
        scores = np.empty(len(ids), np.float32)
        self._local.scorer.score_text(checked(ids, self.architecture.words, NO_WORD), scores)
        return scores


class Skeleton(NamedTuple):
    """All of a model but its weights."""

    architecture: Architecture
    fixed: Arrays
    spellings: Sequence[str]
    unknown: str

    def with_zero_weights(self) -> Rnnme:
        arrays = self.architecture.zeros(lazy=True) | self.fixed
        return Rnnme(self.architecture, arrays, self.spellings, self.unknown)


class RnnmeScorer:
    """`advance` only notes the word. States and softmaxes are computed when a score needs them, and kept."""

    def __init__(self, scorer: kernel.Scorer, numbering: Ints) -> None:
        self._scorer, self._numbering = scorer, numbering

    def start(self) -> int:
        return 0

    def _pairs(self, states: Ints, words: Ints) -> tuple[Ints, Ints]:
        states, words = checked_pairs(states, words, len(self._scorer), len(self._numbering) - 1)
        return states, self._numbering[words]

    def score(self, states: Ints, words: Ints) -> Floats:
        scores = np.empty(len(states), np.float32)
        self._scorer.score(*self._pairs(states, words), scores)
        return scores

    def advance(self, states: Ints, words: Ints) -> Ints:
        following = np.empty(len(states), np.int32)
        self._scorer.advance(*self._pairs(states, words), following)
        return following

    def draw(self, states: Ints, random: np.random.Generator) -> Ints:
        """A word after each state. The scorer's words must include all of the model's."""
        ids = np.empty(len(states), np.int32)
        self._scorer.draw(checked(states, len(self._scorer)), random.random((len(states), 2)), ids)
        return self._places[ids]

    @cached_property
    def _places(self) -> Ints:
        """Where each id first stands among the scorer's words."""
        ids, places = np.unique(self._numbering, return_index=True)
        places[ids == BOUNDARY] = END
        return np.array(places[ids != NO_WORD], np.int32)

    def clear(self) -> None:
        self._scorer.clear()
