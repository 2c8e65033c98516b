"""fMLLR: the affine transform under which a speaker's frames best fit one Gaussian for each HMM state.

A transform is [A b], laid out as Kaldi's. With x' = [x 1], it is chosen to maximise

    frames * log det A + sum over its rows w_i of (w_i . k_i - w_i' G_i w_i / 2)
    k_i = sum of x' * mean_i / variance_i        G_i = sum of x' x'^T / variance_i

where each frame takes the mean and the variance of its own state (Gales, 1998).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from loglin.features.warps import SPEAKERS
from loglin.kernels.simd import fmllr, moments
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints

MAX_DIM = 128  # the statistics grow as the cube of the dimension
PASSES = 20
STATES_AT_ONCE = 128
PRIOR_FRAMES = 500.0  # that the prior counts for in a speaker's statistics
DIRECTIONS = 64  # at most
DIRECTION_WEIGHT = 10.0  # of their prior; above 1, since neighbouring frames are not independent
NEWTON_STEPS = 3
CLEARLY_NEARER = 0.9
POOLED_FRAMES = 10.0  # that the pooled variance counts for in each state's
RIDGE = 1e-3  # keeps constant or repeated features from making a variance zero, or G_i singular
SAMPLE_FRAMES = 60_000  # of a new speaker's speech; more would not change the transform
PIECE_FRAMES = 1000
SIMULATED_SHARE = 0.4, 0.6  # of the difference between two real speakers


@dataclass(frozen=True)
class Statistics:
    """The sums that a transform is estimated from."""

    frames: float
    products: Doubles  # k_i as [dim, dim + 1]
    squares: Doubles  # G_i as [dim, dim + 1, dim + 1]

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.frames + other.frames, self.products + other.products, self.squares + other.squares
        )

    @classmethod
    def favouring(cls, transform: Doubles, squares: Doubles, frames: float) -> Self:
        """Of so many frames, each with these squares, for which `transform` is the best: a prior."""
        lacking = -cls(1, np.zeros_like(transform), squares).gradient(transform)
        return cls(frames, frames * lacking, frames * squares)

    def gradient(self, transform: Doubles) -> Doubles:
        gradient: Doubles = self.products - np.einsum("ijk,ik->ij", self.squares, transform)
        gradient[:, :-1] += self.frames * np.linalg.inv(transform[:, :-1]).T
        return gradient

    def best_transform(self, start: Doubles | Floats, passes: int = PASSES) -> Doubles:
        transform = np.array(start, np.float64)
        inverse = np.ascontiguousarray(np.linalg.inv(transform[:, :-1]).T)
        inverse_squares = np.asarray(np.linalg.inv(self.squares), np.float64)
        fmllr.update_rows(inverse_squares, self.products, self.frames, transform, inverse, passes)
        return transform


@dataclass(frozen=True)
class StateGaussians:
    """What transforms aim at: a diagonal Gaussian for each state. Only frames of `speech` states count."""

    means: Doubles
    variances: Doubles
    speech: Bools

    @classmethod
    def estimate(cls, counts: Doubles, sums: Doubles, squares: Doubles, speech: Bools) -> Self:
        """From each state's number of frames, their sum and the sum of their squares."""
        means = sums / np.maximum(counts, 1)[:, None]
        scatters = np.maximum(squares - sums * means, 0)
        pooled = scatters.sum(axis=0) / counts.sum() + RIDGE**2
        variances = (scatters + POOLED_FRAMES * pooled) / (counts[:, None] + POOLED_FRAMES)
        return cls(means, np.maximum(variances, RIDGE * pooled), speech & (counts > 0))

    def explain(self, frames: Floats, states: Ints) -> bool:
        """Whether the frames of speech lie clearly nearer to their own states than to each other's.

        They do not if the labels are wrong, or if the sound is steady noise.
        """
        frames, states = frames[self.speech[states]], states[self.speech[states]]
        means, variances = self.means[states], self.variances[states]
        own, others = (
            np.sum((each - means) ** 2 / variances) for each in (frames, np.roll(frames, len(frames) // 2, 0))
        )
        return bool(own < CLEARLY_NEARER * others)

    def statistics(self, frames: Floats, states: Ints) -> Statistics:
        """Sums the outer products of each state's frames first, so that a frame costs dim^2, not dim^3."""
        dim, kept = self.means.shape[1], np.flatnonzero(self.speech[states])
        # NumPy sorts 16-bit keys by radix, several times faster.
        order = kept[np.argsort(states[kept].astype(np.min_scalar_type(len(self.means))), kind="stable")]
        present, firsts = np.unique(states[order], return_index=True)
        bounds = np.r_[firsts, len(order)]
        extended = np.ones((len(states), dim + 1), np.float32)
        extended[:, :dim] = frames
        products, upper = np.zeros((dim, dim + 1)), np.zeros((dim, dim + 1, dim + 1))
        for at in range(0, len(present), STATES_AT_ONCE):
            some = present[at : at + STATES_AT_ONCE]
            sums, squares = np.zeros((len(some), dim + 1)), np.zeros((len(some), dim + 1, dim + 1))
            moments.add(extended, order, bounds[at:], sums, squares, 0, 1)
            precisions = 1 / self.variances[some]
            products += (precisions * self.means[some]).T @ sums
            upper += np.tensordot(precisions.T, squares, 1)
        return Statistics(len(order), products, upper + np.triu(upper, 1).swapaxes(1, 2))


@dataclass(frozen=True)
class SpeakerPrior:
    """What the training speakers tell of a new one, and so what its transform shrinks towards."""

    transform: Doubles  # the best for all speakers at once; near the identity on features after MLLT
    squares: Doubles  # G_i for one frame
    directions: Doubles  # in which speakers' transforms differ, each one deviation long

    @classmethod
    def estimate(
        cls, pooled: Statistics, start: Doubles, transforms: Sequence[Floats | Doubles] = ()
    ) -> Self:
        """From the statistics of all speakers together, and their own transforms if those are known."""
        squares = pooled.squares / max(pooled.frames, 1)
        diagonals = np.einsum("ijj->ij", squares)  # a view
        diagonals += RIDGE * (diagonals + RIDGE)
        average = (pooled + Statistics.favouring(start, squares, PRIOR_FRAMES)).best_transform(start)
        some = np.array(transforms[:: len(transforms) // (4 * DIRECTIONS) + 1] or [average], np.float64)
        deviations = (some - some.mean(axis=0)) / np.sqrt(len(some))
        principal = np.linalg.eigh(_inner_products(deviations, squares)).eigenvectors[:, -DIRECTIONS:]
        # Rounding decides an eigenvector's sign.
        principal *= np.sign(np.take_along_axis(principal, np.abs(principal).argmax(axis=0)[None], 0))
        return cls(average, squares, np.tensordot(principal.T, deviations, 1))

    def adapted(self, speaker: Statistics) -> Floats:
        """A few seconds place a speaker along the directions. The full transform shrinks towards there."""
        centre = self._along_directions(speaker)
        prior = Statistics.favouring(centre, self.squares, PRIOR_FRAMES)
        return (speaker + prior).best_transform(centre).astype(np.float32)

    def refined(self, speaker: Statistics, start: Floats | None) -> Floats:
        """For a training speaker, whose labels are right and who must not be drawn towards the others."""
        prior = Statistics.favouring(self.transform, self.squares, PRIOR_FRAMES)
        return (speaker + prior).best_transform(self.transform if start is None else start).astype(np.float32)

    def _along_directions(self, speaker: Statistics) -> Doubles:
        """Newton's method on the distance along each direction, which has a Gaussian prior."""
        directions, count, found = self.directions, len(self.directions), self.transform
        curvature = _inner_products(directions, speaker.squares) + DIRECTION_WEIGHT * np.eye(count)
        distances = np.zeros(count)
        for _ in range(NEWTON_STEPS):
            gradient = np.tensordot(directions, speaker.gradient(found)) - DIRECTION_WEIGHT * distances
            # The curvature of log det A is tr(M N). That is indefinite, so its bound tr(M N') stands for it.
            changes = (np.linalg.inv(found[:, :-1]) @ directions[:, :, :-1]).reshape(count, -1)
            distances += np.linalg.solve(curvature + speaker.frames * changes @ changes.T, gradient)
            found = self.transform + np.tensordot(distances, directions, 1)
        return found


def as_square(transform: Floats | Doubles) -> Doubles:
    """[A b] with a last row that lets it be inverted and multiplied."""
    return np.vstack([transform, np.eye(len(transform) + 1)[-1]])


def _inner_products(transforms: Doubles, squares: Doubles) -> Doubles:
    """The sum over rows of v_i' G_i w_i, for each two transforms."""
    return np.tensordot(transforms, transforms.swapaxes(0, 1) @ squares, ([1, 2], [0, 2]))


def speaker_differences(transforms: Sequence[Floats], seed: int) -> Iterator[Floats]:
    """Random affine maps [A b] of adapted frames, each a part of the way from one real speaker to another.

    For transforms S and T, as square matrices, it is I + share * (S T^-1 - T S^-1) / 2. Taking both
    directions cancels what would only shrink or swell the features.
    """
    random, identity = np.random.default_rng(seed), np.eye(len(transforms[0]) + 1)
    for _ in range(SPEAKERS):
        pair = random.choice(len(transforms), 2, replace=len(transforms) < 2)
        one, other = (as_square(transforms[speaker]) for speaker in pair.tolist())
        ratio = one @ np.linalg.pinv(other)
        difference = (ratio - np.linalg.pinv(ratio)) / 2
        yield (identity + random.uniform(*SIMULATED_SHARE) * difference)[:-1].astype(np.float32)


def speech_sample(utterances: Iterable[Floats], limit: int = SAMPLE_FRAMES) -> list[Floats]:
    """Every first, second, fourth ... piece of a stream: the most of these that is within `limit` frames."""
    pieces = (each[at : at + PIECE_FRAMES] for each in utterances for at in range(0, len(each), PIECE_FRAMES))
    kept: list[Floats] = []
    stride, frames = 1, 0
    for number, piece in enumerate(pieces):
        if number % stride == 0:
            kept.append(piece.copy())  # a view would keep its whole utterance
            frames += len(piece)
        while frames > limit:
            kept, stride = kept[::2], 2 * stride
            frames = sum(map(len, kept))
    return kept
