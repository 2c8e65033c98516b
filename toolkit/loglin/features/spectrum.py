"""Short-time power spectra, a block of frames at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loglin.kernels.simd import spectrum
from loglin.runtime.arrays import Floats

BLOCK_FRAMES = 240  # a block's spectra stay in the cache


@dataclass(frozen=True, eq=False)
class Analyser:
    """Frames of `len(window)` samples, `shift` apart, padded with zeros to an even `fft_size`."""

    window: Floats
    shift: int
    fft_size: int
    dither: float = 0.0
    remove_mean: bool = True
    preemphasis: float = 0.0

    def __post_init__(self) -> None:
        if self.shift < 1 or self.fft_size % 2 or not 0 < len(self.window) <= self.fft_size:
            raise ValueError("expected a positive shift and an even FFT size that holds the window")

    @cached_property
    def _roots(self) -> Floats:
        roots = np.exp(-2j * np.pi * np.arange(self.fft_size) / self.fft_size)
        return np.asarray(roots, np.complex64).view(np.float32)

    def blocks(self, samples: Floats, first: int, frames: int) -> Iterator[tuple[Floats, Floats]]:
        """Yields power[bin, frame], and the energy[frame] before and after windowing, as two rows.

        Frame 0 starts at sample `first`. The signal is mirrored at its ends. The dither is the same
        in every run.
        """
        if not frames:
            return
        stop = first + (frames - 1) * self.shift + len(self.window)
        before, after = max(0, -first), max(0, stop - len(samples))
        if before or after:
            samples = np.pad(samples, (before, after), "symmetric")
        samples = np.ascontiguousarray(samples[first + before :], np.float32)
        seeds = np.ones(frames, np.uint32)
        if self.dither:
            seeds = np.random.default_rng(len(samples)).integers(1, 2**32, frames, np.uint32)
        for start in range(0, frames, BLOCK_FRAMES):
            count = min(BLOCK_FRAMES, frames - start)
            power, energy = np.empty((self.fft_size // 2 + 1, count), "f4"), np.empty((2, count), "f4")
            spectrum.power_spectra(
                samples[start * self.shift :],
                self.shift,
                self.window,
                self._roots,
                seeds[start:],
                self.dither,
                self.remove_mean,
                self.preemphasis,
                power,
                energy,
            )
            yield power, energy
