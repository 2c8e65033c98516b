"""What every language model offers. Perplexity, rescoring, tuning and sampling are written over this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from loglin.errors import LoglinError
from loglin.io.files import PathLike
from loglin.io.text import split
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD
from loglin.runtime.arrays import Doubles, Floats, Ints

END = -1  # the word index of </s>
LN_10 = math.log(10)
SENTENCES_AT_ONCE = 512

Sentence = str | Sequence[str]


class Scorer(Protocol):
    """One thread's view of a model. A state is a handle to a history; a word indexes the caller's list."""

    def start(self) -> int:
        """The state at the start of a sentence."""

    def score(self, states: Ints, words: Ints) -> Floats:
        """The natural logarithm of P(word | state), for each pair."""

    def advance(self, states: Ints, words: Ints) -> Ints:
        """The state after each word."""

    def clear(self) -> None:
        """Frees all states, whose handles are then invalid."""


class Sampler(Scorer, Protocol):
    """A scorer that can also draw words."""

    def draw(self, states: Ints, random: np.random.Generator) -> Ints:
        """A word after each state, or END, with the model's probabilities."""


class SummingScorer(Scorer, Protocol):
    """A scorer that can also sum over many words."""

    def summer(self, words: Ints) -> Callable[[Ints], Doubles]:
        """A function from states to the probability that one of these distinct words comes next."""


class LanguageModel(ABC):
    """What every language model offers: the calls of `kenlm.Model`, in log10, and batches.

    A model is immutable, and shared by threads. A subclass gives `unknown`, `words`, `__contains__` and
    `scorer`; the rest follows, and it may override `score_text`, `sampler` and `summing_scorer` for speed.

    Examples
    --------
    >>> import loglin
    >>> model = loglin.load_model("4gram.bin")
    >>> model.score("IT WAS A DARK NIGHT") < 0
    True
    >>> [len(scores) for scores in model.word_scores(["IT WAS", "A DARK NIGHT"])]
    [3, 4]
    """

    order: int | None = None  # the n of an n-gram; None where the history is unbounded
    merge_order = 8  # a search loses little by merging histories as an n-gram of this order does
    unknown: str  # the token by which it scores the words that it lacks
    learns_from_text = False  # whether `score_text` adapts as it goes, so that a text must not be divided
    scores_words = True  # if not, only the sum of a sentence's scores has a meaning
    path: PathLike = ""  # where `load_model` found it
    parts: Sequence[LanguageModel] = ()  # the models that it combines

    @property
    @abstractmethod
    def words(self) -> Sequence[str]:
        """The words that it knows, without the sentence markers and the unknown token."""

    @abstractmethod
    def __contains__(self, word: str) -> bool: ...

    @abstractmethod
    def scorer(self, words: Sequence[str]) -> Scorer:
        """A scorer for these words. Those that the model lacks stand for its unknown word."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts)) or repr(str(self.path))})"

    def search_scorer(self, words: Sequence[str]) -> Scorer:
        """For a pruned search, whose scores are approximate anyway, so that it may round for speed."""
        return self.scorer(words)

    def sampler(self, words: Sequence[str]) -> Sampler | None:
        """For words that include all of its own, if it can draw one faster than by scoring them."""
        return None

    def summing_scorer(self, words: Sequence[str]) -> SummingScorer | None:
        """For these words, if it can sum over many of them faster than by scoring each."""
        return None

    def adapting(self, rate: float) -> LanguageModel:
        """The model under dynamic evaluation, or itself if it cannot learn."""
        return self

    def knows(self, word: str) -> bool:
        """Whether the word has a probability of its own, which the unknown token has not."""
        return word != self.unknown and word in self

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        """The natural log probability of each token: an index into `words`, or END after every sentence.

        Without `bos` a sentence starts with no context, in a model that has such a state.
        """
        return score_by_steps(self.scorer(words), tokens)

    def word_scores(self, sentences: Iterable[Sentence], bos: bool = True) -> list[Floats]:
        """For each sentence, the log10 probabilities of its words and of </s>. Faster than one at a time."""
        words, tokens = number_words(sentences)
        scores = self.score_text(words, tokens, bos) / np.float32(LN_10)
        return np.split(scores, sentence_starts(tokens))[1:]

    def score(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence, as `kenlm.Model.score` gives it."""
        return sum(self._log_probs(words_of(sentence), bos, eos)) / LN_10

    def full_scores(
        self, sentence: Sentence, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each word and </s>: its log10 probability, the n-gram's length, and whether it is unknown."""
        words = words_of(sentence)
        scores = [score / LN_10 for score in self._log_probs(words, bos, eos)]
        unknown = [*(not self.knows(word) for word in words), False]
        return zip(scores, self.ngram_lengths(words, bos), unknown, strict=False)

    def perplexity(self, sentence: Sentence) -> float:
        """The perplexity of one sentence, counting </s>."""
        scores = self._log_probs(words_of(sentence), True, True)
        return math.exp(-sum(scores) / len(scores))

    def ngram_lengths(self, words: Sequence[str], bos: bool) -> Sequence[int]:
        """How many tokens the probability of each word, and of </s>, depends on: by default all so far."""
        return range(1 + bos, 2 + bos + len(words))

    def _log_probs(self, words: Sequence[str], bos: bool, eos: bool) -> list[float]:
        tokens = np.arange(len(words) + 1, dtype=np.int32)
        tokens[-1] = END
        scores: list[float] = self.score_text(words, tokens, bos).tolist()
        return scores if eos else scores[:-1]


def score_by_steps(scorer: Scorer, tokens: Ints) -> Floats:
    """Scores many sentences side by side, a word at a time. Those that start alike share the work."""
    scores = np.empty(len(tokens), np.float32)
    starts = sentence_starts(tokens)
    for first in range(0, len(starts), SENTENCES_AT_ONCE):
        places = starts[first : first + SENTENCES_AT_ONCE]
        states = np.full(len(places), scorer.start(), np.int32)
        while len(places):
            keys = states.astype(np.int64) << 32 | tokens[places] - END
            pairs, pair_of = np.unique(keys, return_inverse=True)
            states, words = (pairs >> 32).astype(np.int32), pairs.astype(np.int32) + END
            scores[places] = scorer.score(states, words)[pair_of]
            goes_on = words != END
            if goes_on.any():
                states[goes_on] = scorer.advance(states[goes_on], words[goes_on])
            places, states = places[goes_on[pair_of]] + 1, states[pair_of[goes_on[pair_of]]]
        scorer.clear()
    return scores


def words_of(sentence: Sentence) -> list[str]:
    """The words of a sentence, without the markers at its ends."""
    words = split(sentence) if isinstance(sentence, str) else list(sentence)
    while words and words[-1] in (BEGIN_WORD, END_WORD):
        del words[-1]
    while words and words[0] in (BEGIN_WORD, END_WORD):
        del words[0]
    if BEGIN_WORD in words or END_WORD in words:
        raise LoglinError(f"{BEGIN_WORD} or {END_WORD} stands between words; give one sentence at a time")
    return words


def number_words(sentences: Iterable[Sentence]) -> tuple[list[str], Ints]:
    """Sentences as the arguments of `score_text`."""
    ids: dict[str, int] = {}
    tokens: list[int] = []
    for sentence in sentences:
        tokens += [ids.setdefault(word, len(ids)) for word in words_of(sentence)]
        tokens.append(END)
    return list(ids), np.array(tokens, np.int32)


def sentence_starts(tokens: Ints) -> Ints:
    """Where each sentence starts, in a text that has END after every one."""
    if len(tokens) and tokens[-1] != END:
        raise ValueError("the last token must be END")
    return np.r_[0, np.flatnonzero(tokens == END) + 1][:-1].astype(np.int32)


def checked(indices: Ints, size: int, lowest: int = 0) -> Ints:
    """Handles or word indices in the form that kernels take, after a check of their range."""
    indices = np.ascontiguousarray(indices, np.int32)
    if len(indices) and not (indices.min() >= lowest and indices.max() < size):
        raise IndexError(f"a state or a word is not in the range from {lowest} to {size - 1}")
    return indices


def checked_pairs(states: Ints, words: Ints, state_count: int, word_count: int) -> tuple[Ints, Ints]:
    """The arguments of `Scorer.score` and `Scorer.advance`, likewise."""
    if len(states) != len(words):
        raise ValueError(f"{len(states)} states were given for {len(words)} words")
    return checked(states, state_count), checked(words, word_count, END)
