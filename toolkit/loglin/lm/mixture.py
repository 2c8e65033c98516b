"""Linear interpolation of language models, word by word."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from loglin.errors import LoglinError
from loglin.kernels.lm_states import StatePairs
from loglin.lm.protocol import LanguageModel, Sampler, Scorer, checked
from loglin.lm.unknown import UnknownShare
from loglin.runtime.arrays import Doubles, Floats, Ints

WEIGHT_TOLERANCE = 1e-6
MAX_TUNING_STEPS = 1000


class Mixture(LanguageModel):
    """Linear interpolation: P(w | h) is the sum over the models of weight * P_model(w | h).

    Its vocabulary is the union of the models'. A model divides its unknown word's probability equally
    between that word and the others that it lacks, so the mixture still sums to one.

    Parameters
    ----------
    models : list of LanguageModel
        The models. `load_mixture` takes their files, and can tune the weights.
    weights : list of float, optional
        They sum to 1, and are equal by default.

    Examples
    --------
    >>> import loglin
    >>> loglin.Mixture([loglin.load_model("rnnme.lm"), loglin.load_model("4gram.bin")], [0.6, 0.4])
    Mixture(Rnnme('rnnme.lm'), NgramModel('4gram.bin'))
    """

    def __init__(self, models: Sequence[LanguageModel], weights: Sequence[float] | None = None) -> None:
        if not models:
            raise LoglinError("a mixture needs at least one model")
        if len(models) > 1 and not all(model.scores_words for model in models):
            raise LoglinError("a function scores only whole sentences, so it cannot be mixed word by word")
        self.models = self.parts = tuple(models)
        self.weights = checked_weights(weights, len(models))
        self.unknown = models[0].unknown
        self.learns_from_text = any(model.learns_from_text for model in models)
        orders = [model.order or 0 for model in models]
        self.order = max(orders) if all(orders) else None
        self.merge_order = max(model.merge_order for model in models)

    @cached_property
    def words(self) -> list[str]:
        union = dict.fromkeys(chain.from_iterable(model.words for model in self.models))
        return [word for word in union if word not in self._unknown_tokens]

    @cached_property
    def _unknown_tokens(self) -> set[str]:
        return {model.unknown for model in self.models}

    def __contains__(self, word: str) -> bool:
        return any(word in model for model in self.models)

    def knows(self, word: str) -> bool:
        return word not in self._unknown_tokens and word in self

    @cached_property
    def _lacking(self) -> list[int]:
        if len(self.models) == 1:
            return [0]
        return [sum(word not in model for word in self.words) for model in self.models]

    def log_shares(self, words: Sequence[str]) -> Floats:
        """What to add to each model's score of each word, and of END in the last column."""
        shares = map(UnknownShare.among, self._lacking)
        return np.stack([share.of(model, words) for share, model in zip(shares, self.models, strict=True)])

    def score_parts(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        """Like `score_text`, with a row for each model, before weighting."""
        scores = np.stack([model.score_text(words, tokens, bos) for model in self.models])
        return scores + self.log_shares(words)[:, tokens] if any(self._lacking) else scores

    def score_text(self, words: Sequence[str], tokens: Ints, bos: bool = True) -> Floats:
        return mix(self.score_parts(words, tokens, bos), self.weights)

    def ngram_lengths(self, words: Sequence[str], bos: bool) -> list[int]:
        lengths = (model.ngram_lengths(words, bos) for model in self.models)
        return [max(each) for each in zip(*lengths, strict=True)]

    def scorer(self, words: Sequence[str]) -> Scorer:
        scorers = [model.scorer(words) for model in self.models]
        if len(scorers) == 1:
            return scorers[0]
        shares = self.log_shares(words)
        return JointScorer(scorers, lambda scores, indices: mix(scores + shares[:, indices], self.weights))

    def sampler(self, words: Sequence[str]) -> Sampler | None:
        return self.models[0].sampler(words) if len(self.models) == 1 else None


class JointScorer:
    """Several scorers that advance together. Equal tuples of their states share a handle.

    `combine` takes their scores, a row for each, and the words.
    """

    def __init__(self, scorers: Sequence[Scorer], combine: Callable[[Floats, Ints], Floats]) -> None:
        self._scorers, self._combine = scorers, combine
        self._pairs = [StatePairs() for _ in scorers[1:]]

    def start(self) -> int:
        return int(self._join([np.array([scorer.start()], np.int32) for scorer in self._scorers])[0])

    def score(self, states: Ints, words: Ints) -> Floats:
        return self._combine(
            np.stack([scorer.score(own, words) for scorer, own in self._split(states)]), words
        )

    def advance(self, states: Ints, words: Ints) -> Ints:
        return self._join([scorer.advance(own, words) for scorer, own in self._split(states)])

    def clear(self) -> None:
        self._pairs = [StatePairs() for _ in self._pairs]
        for scorer in self._scorers:
            scorer.clear()

    def _split(self, states: Ints) -> Iterator[tuple[Scorer, Ints]]:
        """Each scorer with its own handles."""
        parts = [checked(states, len(self._pairs[-1]))]
        for pairs in reversed(self._pairs):
            parts[:1] = pairs.split(parts[0])
        return zip(self._scorers, parts, strict=True)

    def _join(self, parts: Sequence[Ints]) -> Ints:
        joined = parts[0]
        for pairs, part in zip(self._pairs, parts[1:], strict=True):
            joined = pairs.join(joined, part)
        return joined


def checked_weights(weights: Sequence[float] | None, count: int) -> tuple[float, ...]:
    """Weights that sum to exactly one, from weights that do so as far as they were typed."""
    if not count:
        raise LoglinError("there are no models to mix")
    if weights is None:
        return (1 / count,) * count
    if len(weights) != count:
        raise LoglinError(f"{len(weights)} weights were given for {count} models")
    if not (all(weight >= 0 for weight in weights) and abs(sum(weights) - 1) < 0.011):
        raise LoglinError(
            f"weights must be at least 0 and sum to 1, but they are {','.join(map(str, weights))}"
        )
    return tuple(float(weight / sum(weights)) for weight in weights)


def mix(scores: Floats, weights: Sequence[float]) -> Floats:
    """The log of the weighted sum of the rows' probabilities."""
    used = [(row, weight) for row, weight in zip(scores, weights, strict=True) if weight]
    if len(used) == 1:
        only: Floats = used[0][0]
        return only
    terms = np.stack([row + np.float32(np.log(weight)) for row, weight in used])
    top = terms.max(axis=0)
    mixed: Floats = top + np.log(np.exp(terms - top).sum(axis=0))
    return mixed


def best_weights(scores: Floats) -> tuple[float, ...]:
    """The weights that make the tokens most probable, by expectation maximisation. The problem is convex."""
    probabilities: Doubles = np.exp(scores - scores.max(axis=0), dtype=np.float64)
    weights = np.full(len(scores), 1 / len(scores))
    for _ in range(MAX_TUNING_STEPS):
        before = weights
        weights = before * (probabilities @ (1 / (before @ probabilities))) / scores.shape[1]
        if np.abs(weights - before).max() < WEIGHT_TOLERANCE:
            break
    return tuple(weights.tolist())
