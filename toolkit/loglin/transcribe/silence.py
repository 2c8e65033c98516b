"""Silence, which mean normalisation would turn into something like average speech."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from loglin.lattice.ctm import TimedWord
from loglin.runtime.arrays import Bools, Doubles, Floats

FLAT_SECONDS = 0.2  # no microphone gives one value for this long; an editor's padding does
STEP_SECONDS, BLOCK_SECONDS = 0.005, 0.05
MARGIN_BLOCKS = 6  # of a pause, on either side of speech, that count towards the statistics
LEAST_SWING = 5.0  # from the background's energy to that of a loud block: 7 dB
QUIET = 1.0  # the energy of the last bit of a 16-bit sample
BAND_STARTS = (250, 1500)  # in Hz: vowels stand out from hiss in the first, and consonants in the second
BLOCKS_AT_ONCE = 1024


def _blocks(samples: Floats, size: int) -> Floats:
    return samples[: len(samples) // size * size].reshape(-1, size)


def _band_energies(blocks: Floats, rate: float) -> Doubles:
    """energy[block, band]. Differences, and the start of the first band, leave out rumble, which wanders."""
    window = np.hanning(blocks.shape[1] - 1).astype(np.float32)
    power = np.abs(np.fft.rfft(np.diff(blocks) * window)) ** 2 / (window @ window)
    starts = [round(start / rate * len(window)) for start in BAND_STARTS if 2 * start < rate]
    energies: Doubles = np.add.reduceat(power, starts, axis=1, dtype=np.float64) / power.shape[1]
    return energies


@dataclass(frozen=True, eq=False)
class Sound:
    """A recording with its digital silence cut out, and where and how much that was, in seconds."""

    samples: Floats
    rate: float
    cuts: Doubles
    removed: Doubles  # before each cut, and in all

    @classmethod
    def of(cls, samples: Floats, rate: float) -> Self:
        size = round(STEP_SECONDS * rate)
        steps = _blocks(samples, size)
        flat = (steps == steps[:, :1]).all(axis=1)
        runs = size * np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] >= FLAT_SECONDS * rate]
        removed = np.r_[0, np.cumsum(runs[:, 1] - runs[:, 0])]
        kept = np.concatenate(np.split(samples, runs.ravel())[::2]) if len(runs) else samples
        return cls(kept, rate, (runs[:, 0] - removed[:-1]) / rate, removed / rate)

    @property
    def _blocks(self) -> Floats:
        return _blocks(self.samples, round(BLOCK_SECONDS * self.rate))

    @cached_property
    def _loud(self) -> Bools:
        """Which blocks stand out from the background, in some band."""
        if not len(blocks := self._blocks):
            return np.zeros(0, bool)
        chunks = np.array_split(blocks, 1 + len(blocks) // BLOCKS_AT_ONCE)
        energy = np.concatenate([_band_energies(chunk, self.rate) for chunk in chunks]) + QUIET
        background = np.sort(energy, axis=0)[len(energy) // 10]
        return np.asarray((energy > LEAST_SWING * background).any(axis=1))

    def is_steady(self) -> bool:
        """Whether the loudness never changes as it does in speech: true of silence, hiss and hum."""
        return not self._loud.any()

    def without_long_pauses(self) -> Floats:
        """The samples to take statistics from: pauses far longer than in training would drag the mean."""
        near = np.convolve(self._loud, np.ones(2 * MARGIN_BLOCKS + 1))[MARGIN_BLOCKS:-MARGIN_BLOCKS] > 0
        return self.samples if near.all() else self._blocks[near].ravel()

    def placed(self, word: TimedWord, offset: float) -> TimedWord:
        """The word at its time in the uncut signal, plus `offset`; it goes to one side of a cut."""
        piece = int(np.searchsorted(self.cuts, (word.start + word.end) / 2))
        start = max(word.start, self.cuts[piece - 1]) if piece else word.start
        end = min(word.end, self.cuts[piece]) if piece < len(self.cuts) else word.end
        offset += self.removed[piece]
        return word._replace(start=float(start + offset), end=float(end + offset))
