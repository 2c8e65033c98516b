"""Speaker-adaptive training: the states' Gaussians and the speakers' transforms, each from the other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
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
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints, Longs
from loglin.runtime.parallel import READ_AHEAD, ordered_map, single_threaded_blas

ROUNDS = 6
FEW_FRAMES, FEW_ROUNDS = 1000, 2  # the transforms of speakers with so little stay near the prior
EARLY_FRAMES = 8192  # of each speaker, evenly spaced, in all rounds but the last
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
        self._rounds = ROUNDS if utterances.lengths.sum() > FEW_FRAMES * len(self.speakers) else FEW_ROUNDS
        here = np.flatnonzero(utterances.firsts >= 0)
        self._lengths = utterances.lengths[here]
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self._speakers: dict[str, list[int]] = {}  # the utterances of each
        for number, index in enumerate(here):
            self._speakers.setdefault(utterances.speakers[index], []).append(number)

    def _blocks(self, speaker: str, limit: int | None = None) -> Iterator[Batch]:
        """The speaker's frames, or at most `limit` evenly spaced ones. A block may be empty."""
        own = self._speakers[speaker]
        ends = np.cumsum(self._lengths[own])
        offsets, total = self._firsts[own] + self._lengths[own] - ends, int(ends[-1])
        step = -(-total // limit) if limit and total else 1
        for at in range(0, max(total, 1), BLOCK * step):
            places = np.arange(at, min(at + BLOCK * step, total), step)
            yield Batch(places + offsets[np.searchsorted(ends, places, "right")], 0)

    def _statistics(self, gaussians: StateGaussians, blocks: Iterable[Batch]) -> Statistics:
        return reduce(add, (gaussians.statistics(*self._frames.take(block)) for block in blocks))

    def transforms(self, adapter: SpeakerAdapter) -> Transforms:
        """Of the speakers of all ranks, from their alignments."""
        fitted = self._fitted(adapter.gaussians, adapter.prior, {})
        return {speaker: adapter.for_classifier(each) for speaker, each in fitted.items()}

    def _fitted(
        self, gaussians: StateGaussians, prior: SpeakerPrior, starts: Transforms, limit: int | None = None
    ) -> Transforms:
        def estimate(speaker: str) -> Floats:
            statistics = self._statistics(gaussians, self._blocks(speaker, limit))
            return prior.refined(statistics, starts.get(speaker))

        own = dict(zip(self._speakers, ordered_map(estimate, self._speakers, self._threads), strict=True))
        return {speaker: each for theirs in self._ranks.gather(own) for speaker, each in theirs.items()}

    def _gaussians(
        self, transforms: Mapping[str, Floats], speech: Bools, limit: int | None
    ) -> StateGaussians:
        """Of the transformed frames; without transforms, of the frames as they are."""
        counts, totals = np.zeros(len(speech)), np.zeros((2, len(speech), self.dim))

        def sums(job: tuple[str, Batch]) -> tuple[Ints, Longs, Doubles]:
            speaker, (frames, labels) = job[0], self._frames.take(job[1])
            order = np.argsort(labels.astype(np.min_scalar_type(len(speech))), kind="stable")
            states, firsts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
            rows = transform(frames[order], transforms[speaker]) if transforms else frames[order]
            powers = np.stack([rows, rows * rows])
            return states, sizes, np.add.reduceat(powers, firsts, axis=1, dtype=np.float64)

        jobs = ((speaker, block) for speaker in self._speakers for block in self._blocks(speaker, limit))
        for states, sizes, part in ordered_map(sums, jobs, self._threads):
            counts[states] += sizes
            totals[:, states] += part
        self._ranks.sum(counts)
        self._ranks.sum(totals)
        return StateGaussians.estimate(counts, totals[0], totals[1], speech)

    def _pooled(self, gaussians: StateGaussians) -> Statistics:
        pieces = np.array_split(self._frames.evenly_spaced(AVERAGE_FRAMES).indices, AVERAGE_FRAMES // BLOCK)
        own = self._statistics(gaussians, (Batch(piece, 0) for piece in pieces))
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
            for block in self._blocks(speaker):
                _, labels = self._frames.take(block)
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
        moments: Doubles = sample.T @ sample / len(sample)
        return moments

    def adapter(
        self, transitions: TransitionModel, given: Transforms | None = None
    ) -> tuple[SpeakerAdapter, Transforms]:
        """The adapter and the transforms that fit it. `given` transforms stay as they are."""
        speech, bigram, transforms = self._speech(transitions), self._bigram(), given or {}
        start = np.array(given[min(given)] if given else np.eye(self.dim, self.dim + 1), np.float64)
        with single_threaded_blas():
            for limit in [*[EARLY_FRAMES] * (0 if given else self._rounds - 1), None]:
                gaussians = self._gaussians(transforms, speech, limit)
                pooled = self._pooled(gaussians)
                prior = SpeakerPrior.estimate(pooled, start)
                start, transforms = prior.transform, self._fitted(gaussians, prior, transforms, limit)
            names, output = sorted(transforms), np.eye(self.dim, self.dim + 1)
            prior = SpeakerPrior.estimate(pooled, start, [transforms[name] for name in names])
            if given:  # they were fitted to other Gaussians, so all of ours differ from them in one way
                output = np.mean([given[n] @ np.linalg.inv(as_square(transforms[n])) for n in names], axis=0)
        return self._ranks.broadcast(SpeakerAdapter(gaussians, prior, bigram, output)), given or transforms
