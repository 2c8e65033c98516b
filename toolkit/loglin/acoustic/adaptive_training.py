"""Speaker-adaptive training: the states' Gaussians and the speakers' transforms, each from the other."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import add

import numpy as np

from loglin.acoustic.adaptation import SpeakerAdapter
from loglin.acoustic.utterances import AlignedUtterances
from loglin.features.fmllr import STATES_AT_ONCE, SpeakerPrior, StateGaussians, Statistics, as_square
from loglin.features.pipeline import Transforms
from loglin.features.transforms import transform
from loglin.kaldi.transitions import TransitionModel
from loglin.linear.frames import Projections
from loglin.optim.objective import Batch
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints, Longs, ranges
from loglin.runtime.parallel import READ_AHEAD, ordered_map, single_threaded_blas

ROUNDS = 6
BLOCK = 16384  # frames taken at once
AVERAGE_FRAMES = 8 * BLOCK  # evenly spaced, that stand for the average speaker


def adaptation_bytes(dim: int, classes: int, threads: int) -> int:
    """The peak of estimating transforms, beside the frames and the transforms themselves."""
    statistics = 8 * (dim + 1) ** 2 * (8 * dim + 2 * STATES_AT_ONCE)
    return threads * (statistics + 24 * BLOCK * dim + 16 * (READ_AHEAD + 2) * classes * dim)


def transform_bytes(dim: int, speakers: int) -> int:
    """Those of two rounds, and a copy on its way between ranks."""
    return 3 * 4 * dim * (dim + 1) * speakers


class SpeakerFrames:
    """Aligned frames before fMLLR, by speaker. Each rank must hold whole speakers."""

    def __init__(self, utterances: AlignedUtterances, threads: int) -> None:
        self._frames, self._ranks, self._threads = utterances.frames, utterances.ranks, threads
        self.dim, self.speakers = self._frames.dim, set(utterances.speakers)
        here = np.flatnonzero(utterances.firsts >= 0)
        self._lengths = utterances.lengths[here]
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self._speakers: dict[str, list[int]] = {}  # the utterances of each
        for number, index in enumerate(here):
            self._speakers.setdefault(utterances.speakers[index], []).append(number)

    def _blocks(self, indices: Longs) -> Iterator[tuple[Floats, Ints]]:
        """At least one, which may be empty."""
        for at in range(0, max(len(indices), 1), BLOCK):
            yield self._frames.take(Batch(indices[at : at + BLOCK], 0))

    def _indices(self, speaker: str) -> Longs:
        own = self._speakers[speaker]
        return ranges(self._firsts[own], self._lengths[own])

    def _statistics(self, gaussians: StateGaussians, indices: Longs) -> Statistics:
        return reduce(add, (gaussians.statistics(*block) for block in self._blocks(indices)))

    def transforms(self, adapter: SpeakerAdapter) -> Transforms:
        """Of the speakers of all ranks, from their alignments."""
        fitted = self._fitted(adapter.gaussians, adapter.prior, {})
        return {speaker: adapter.for_classifier(each) for speaker, each in fitted.items()}

    def _fitted(self, gaussians: StateGaussians, prior: SpeakerPrior, starts: Transforms) -> Transforms:
        def estimate(speaker: str) -> Floats:
            statistics = self._statistics(gaussians, self._indices(speaker))
            return prior.refined(statistics, starts.get(speaker))

        own = dict(zip(self._speakers, ordered_map(estimate, self._speakers, self._threads), strict=True))
        return {speaker: each for theirs in self._ranks.gather(own) for speaker, each in theirs.items()}

    def _gaussians(self, transforms: Mapping[str, Floats], speech: Bools) -> StateGaussians:
        """Of the transformed frames; without transforms, of the frames as they are."""
        totals = np.zeros((2, self._frames.classes, self._frames.dim))

        def sums(speaker: str) -> list[tuple[Ints, Doubles]]:
            found = []
            for frames, labels in self._blocks(self._indices(speaker)):
                order = np.argsort(labels.astype(np.min_scalar_type(len(speech))), kind="stable")
                states, firsts = np.unique(labels[order], return_index=True)
                rows = transform(frames[order], transforms[speaker]) if transforms else frames[order]
                powers = np.stack([rows, rows * rows])
                found.append((states, np.add.reduceat(powers, firsts, axis=1, dtype=np.float64)))
            return found

        for parts in ordered_map(sums, self._speakers, self._threads):
            for states, part in parts:
                totals[:, states] += part
        self._ranks.sum(totals)
        return StateGaussians.estimate(self._frames.counts.astype(np.float64), totals[0], totals[1], speech)

    def _pooled(self, gaussians: StateGaussians) -> Statistics:
        own = self._statistics(gaussians, self._frames.evenly_spaced(AVERAGE_FRAMES).indices)
        self._ranks.sum(own.products)
        self._ranks.sum(own.squares)
        return Statistics(sum(self._ranks.gather(own.frames)), own.products, own.squares)

    def _speech(self, transitions: TransitionModel) -> Bools:
        """All pdfs but those of silence, which is the phone of the commonest pdf: no tree splits silence."""
        counts = self._frames.counts
        pdfs, phones = transitions.pdf[1:], transitions.phone[1:]
        silence = pdfs[np.isin(phones, phones[pdfs == counts.argmax()])]
        return ~np.isin(range(len(counts)), silence)

    def _bigram(self) -> Longs:
        """Every pdf may follow itself, so that no path ends."""
        classes, pairs = self._frames.classes, Counter[int]()
        for speaker in self._speakers:
            for _, labels in self._blocks(self._indices(speaker)):
                codes, counts = np.unique(labels[:-1] * np.int64(classes) + labels[1:], return_counts=True)
                pairs.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        loops = Counter((np.flatnonzero(self._frames.counts) * (classes + 1)).tolist())
        codes, counts = np.array(sorted(sum(self._ranks.gather(pairs), loops).items())).T
        return np.column_stack([*np.divmod(codes, classes), counts])

    def window_moments(self) -> Doubles:
        """The mean outer product of the spliced frames, before they are projected."""
        assert self._frames.projections
        window = self._frames.projections.matrices.shape[1] - 1
        spliced = self._frames.with_projections(
            Projections.affine([np.eye(window, window + 1, dtype=np.float32)])
        )
        sample = spliced.sample(BLOCK).astype(np.float64)
        return sample.T @ sample / len(sample)

    def adapter(
        self, transitions: TransitionModel, given: Transforms | None = None
    ) -> tuple[SpeakerAdapter, Transforms]:
        """The adapter and the transforms that fit it. `given` transforms stay as they are."""
        speech, bigram, transforms = self._speech(transitions), self._bigram(), given or {}
        start = np.array(given[min(given)] if given else np.eye(self.dim, self.dim + 1), np.float64)
        with single_threaded_blas():
            for _ in range(1 if given else ROUNDS):
                gaussians = self._gaussians(transforms, speech)
                pooled = self._pooled(gaussians)
                prior = SpeakerPrior.estimate(pooled, start)
                start, transforms = prior.transform, self._fitted(gaussians, prior, transforms)
            names, output = sorted(transforms), np.eye(self.dim, self.dim + 1)
            prior = SpeakerPrior.estimate(pooled, start, [transforms[name] for name in names])
            if given:  # they were fitted to other Gaussians, so all of ours differ from them in one way
                output = np.mean([given[n] @ np.linalg.inv(as_square(transforms[n])) for n in names], axis=0)
        return self._ranks.broadcast(SpeakerAdapter(gaussians, prior, bigram, output)), given or transforms
