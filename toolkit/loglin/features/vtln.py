"""Vocal tract length normalisation: each speaker's warp by maximum likelihood, with no transcripts.

The model is a Gaussian mixture over the MFCCs of loud frames. Each speaker's features are whitened at each
warp first, so that no warp can win by merely shrinking them; what is left to fit is their shape.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from loglin.errors import LoglinError
from loglin.features.mfcc import Mfcc
from loglin.io import store
from loglin.io.files import PathLike
from loglin.runtime.arrays import Floats

KIND, VERSION = "vtln", 1
WARPS = tuple(round(0.8 + 0.02 * step, 2) for step in range(21))
NEUTRAL = WARPS.index(1.0)
SPEAKER_SECONDS = 40  # of each speaker's audio
LEAST_FRAMES = 50  # a speaker with fewer loud ones is not warped
COMPONENTS, FRAMES_A_COMPONENT = 64, 100
ROUNDS, EM_STEPS = 5, 6
VARIANCE_FLOOR = 0.02


def warped_speech(mfcc: Mfcc, utterances: Iterable[Floats]) -> Floats:
    """One speaker's louder frames as normalised features[warp, frame, coefficient]."""
    parts = [np.zeros((len(WARPS), 0, mfcc.options.num_ceps), "f4")]
    left = mfcc.options.samples(1000 * SPEAKER_SECONDS)
    for samples in utterances:
        parts.append(mfcc.at_warps(samples[:left], WARPS))
        if (left := left - len(samples)) <= 0:
            break
    features = np.concatenate(parts, axis=1)
    loudness = features[NEUTRAL, :, -1 if mfcc.options.htk_compat else 0]
    if len(loudness) < 2 * LEAST_FRAMES:
        return features[:, :0]
    features = features[:, loudness >= np.median(loudness)]
    features -= features.mean(axis=1, keepdims=True)
    features /= features.std(axis=1, keepdims=True) + 1e-3
    return features


def _with_squares(features: Floats) -> Floats:
    return np.concatenate([np.ones_like(features[..., :1]), features, features**2], axis=-1)


def _posteriors(weights: Floats, expanded: Floats) -> tuple[Floats, Floats]:
    """Posteriors[component, frame], and each frame's log-likelihood."""
    scores = weights @ expanded.T
    best = scores.max(axis=0)
    np.exp(np.maximum(scores - best, -60, out=scores), out=scores)  # the floor keeps out slow denormals
    total = scores.sum(axis=0)
    return scores / total, best + np.log(total)


def _log_linear(share: Floats, mean: Floats, variance: Floats) -> Floats:
    constant = np.log(share) - (mean**2 / variance + np.log(variance)).sum(axis=1, keepdims=True) / 2
    return np.hstack([constant, mean / variance, -0.5 / variance])


def _reestimate(weights: Floats, expanded: Floats) -> Floats:
    sums = _posteriors(weights, expanded)[0] @ expanded
    count = sums[:, :1] + 1e-3
    mean, square = np.hsplit(sums[:, 1:] / count, 2)
    return _log_linear(count / count.sum(), mean, np.maximum(square - mean**2, VARIANCE_FLOOR))


@dataclass(frozen=True, eq=False)
class VtlnModel:
    """A diagonal Gaussian mixture, as `weights[component]` over 1, the features and their squares."""

    weights: Floats

    @property
    def fingerprint(self) -> str:
        return f"{store.checksum(self.weights):08x}"

    @classmethod
    def train(cls, speakers: Sequence[Floats]) -> Self:
        """Takes turns at fitting the mixture and choosing the warps. `speakers` come from `warped_speech`."""
        speakers = [speech for speech in speakers if speech.size]
        if len(speakers) < 2:
            raise LoglinError("warps are relative to other speakers: give two or more, or a `vtln_model`")
        frames = np.concatenate([speech[NEUTRAL] for speech in speakers])
        components = min(COMPONENTS, max(2, len(frames) // FRAMES_A_COMPONENT))
        means = frames[np.linspace(0, len(frames) - 1, components, dtype=int)]
        model = cls(_log_linear(np.ones_like(means[:, :1]), means, np.ones_like(means)))
        for turn in range(ROUNDS):
            if turn:
                chosen = np.array([model._best(speech) for speech in speakers])
                chosen -= round(chosen.mean()) - NEUTRAL  # the average speaker stays unwarped
                chosen = chosen.clip(0, len(WARPS) - 1)
                frames = np.concatenate([speech[k] for speech, k in zip(speakers, chosen, strict=True)])
            expanded = _with_squares(frames)
            for _ in range(EM_STEPS):
                model = cls(_reestimate(model.weights, expanded))
        return model

    def _best(self, speech: Floats) -> int:
        fit = [_posteriors(self.weights, expanded)[1].mean() for expanded in _with_squares(speech)]
        covariance = speech.mT @ speech / speech.shape[1] + 1e-4 * np.eye(speech.shape[2])
        return int(np.argmax(fit + np.linalg.slogdet(covariance).logabsdet / 2))

    def warp(self, speech: Floats) -> float:
        """The warp of one speaker, from `warped_speech`."""
        if self.weights.shape[1] != 1 + 2 * speech.shape[2]:
            raise LoglinError("the VTLN model was trained with another number of cepstral coefficients")
        return WARPS[self._best(speech)] if speech.size else 1.0

    def save(self, path: PathLike) -> None:
        store.save(path, KIND, VERSION, {}, {"weights": self.weights})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with store.opened(path, KIND, VERSION) as stored:
            return cls(np.array(store.checked_array(stored.arrays, "weights", np.float32, None, None)))
