"""Silence, which mean normalisation would turn into something like average speech."""

import numpy as np

from loglin.arrays import Floats

BLOCK_SECONDS = 0.05
LEAST_SWING = 5.0  # from the quiet blocks' energy to the loudest one's: 7 dB
QUIET = 1.0  # the energy of the last bit of a 16-bit sample


def _blocks(samples: Floats, rate: float) -> Floats:
    size = round(BLOCK_SECONDS * rate)
    return samples[: len(samples) // size * size].reshape(-1, size)


def is_steady(samples: Floats, rate: float) -> bool:
    """Whether the loudness never changes as it does in speech: true of silence, hiss and hum."""
    steps = _blocks(np.diff(samples), rate)  # differences leave out the rumble, whose energy wanders
    if not len(steps):
        return True
    energy = np.sort(np.einsum("ij,ij->i", steps, steps)) / steps.shape[1] + QUIET
    return bool(energy[-1] < LEAST_SWING * energy[len(energy) // 10])


def without_digital_silence(samples: Floats, rate: float) -> Floats:
    """Leaves out stretches of one value, such as an editor's padding, which no microphone records."""
    blocks = _blocks(samples, rate)
    flat = np.ptp(blocks, axis=1) == 0
    return blocks[~flat].reshape(-1) if flat.any() and not flat.all() else samples
