"""Any function that scores whole sentences, such as a Transformer, as a language model."""

import threading
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from loglin.errors import LoglinError
from loglin.lm.protocol import END, LanguageModel, Sampler, Scorer, sentence_starts
from loglin.runtime.arrays import Floats, Ints

SentenceScores = Callable[[list[str]], Iterable[float]]  # from sentences to their natural log probabilities


class SentenceModel(LanguageModel):
    """Words score nothing, and </s> scores the whole sentence. One thread at a time calls the function."""

    unknown, words, scores_words = "", (), False

    def __init__(self, function: SentenceScores) -> None:
        self._function, self._lock = function, threading.Lock()
        self.path = getattr(function, "__name__", type(function).__name__)

    def __contains__(self, word: str) -> bool:
        return True

    def scorer(self, words: Sequence[str]) -> Scorer:
        return _SentenceScorer(self, words)

    def sampler(self, words: Sequence[str]) -> Sampler:
        raise LoglinError(f"{self.path} scores only whole sentences, so words cannot be drawn from it")

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        sentences = np.split(tokens, sentence_starts(tokens))[1:]
        scores = np.zeros(len(tokens), np.float32)
        scores[tokens == END] = self.sentence_scores(
            [" ".join(words[i] for i in each[:-1]) for each in sentences]
        )
        return scores

    def sentence_scores(self, sentences: list[str]) -> Floats:
        if not sentences:
            return np.zeros(0, np.float32)
        with self._lock:
            scores = np.array(list(self._function(sentences)), np.float32)
        if scores.shape != (len(sentences),):
            raise LoglinError(
                f"{self.path} gave scores of shape {scores.shape} for {len(sentences)} sentences"
            )
        if not (is_finite := np.isfinite(scores)).all():
            raise LoglinError(
                f"{self.path} gave {scores[~is_finite][0]} for {sentences[is_finite.argmin()]!r}"
            )
        return scores


class _SentenceScorer:
    """A state is its text."""

    def __init__(self, model: SentenceModel, words: Sequence[str]) -> None:
        self._model, self._words = model, words
        self.clear()

    def clear(self) -> None:
        self._texts = [""]

    def start(self) -> int:
        return 0

    def advance(self, states: Ints, words: Ints) -> Ints:
        first = len(self._texts)
        pairs = zip(states.tolist(), words.tolist(), strict=True)
        self._texts += [f"{self._texts[state]} {self._words[word]}" for state, word in pairs]
        return np.arange(first, len(self._texts), dtype=np.int32)

    def score(self, states: Ints, words: Ints) -> Floats:
        scores, ends = np.zeros(len(words), np.float32), words == END
        scores[ends] = self._model.sentence_scores(
            [self._texts[state][1:] for state in states[ends].tolist()]
        )
        return scores
