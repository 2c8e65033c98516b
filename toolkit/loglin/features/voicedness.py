"""How periodic each frame is (the autocorrelation measure of Zolnay, Schlüter and Ney, 2003)."""

import numpy as np

from loglin.features.mfcc import FLOOR, Mfcc
from loglin.features.spectrum import Analyser
from loglin.runtime.arrays import Floats

WINDOW_MS = 40
SHORTEST_PERIOD_MS, LONGEST_PERIOD_MS = 2.5, 12.5  # pitch from 80 to 400 Hz


class Voicedness:
    """The largest R(lag) / R(0) over pitch periods, R being the unbiased autocorrelation.

    It is near 1 in vowels and near 0 in noise. Its frames have the same centres as the MFCCs'.
    """

    def __init__(self, mfcc: Mfcc) -> None:
        self._mfcc, samples = mfcc, mfcc.options.samples
        length = samples(WINDOW_MS)
        lags = np.r_[0, samples(SHORTEST_PERIOD_MS) : samples(LONGEST_PERIOD_MS) + 1][:, None]
        size = 1 << int(length + lags.max()).bit_length()  # long enough for no lag to wrap round
        self._analyser = Analyser(np.ones(length, np.float32), mfcc.analyser.shift, size, mfcc.options.dither)
        # The autocorrelation is the inverse transform of the power, whose inner bins count twice.
        cosines = np.cos(2 * np.pi / size * lags * np.arange(size // 2 + 1)) / (size * (length - lags))
        cosines[:, 1:-1] *= 2
        self._cosines = cosines.astype(np.float32)

    def __call__(self, samples: Floats) -> Floats:
        first, frames = self._mfcc.frames(len(samples))
        first += (len(self._mfcc.analyser.window) - len(self._analyser.window)) // 2
        values = [np.zeros(0, np.float32)]
        for power, _ in self._analyser.blocks(samples, first, frames):
            correlation = self._cosines @ power
            values.append(correlation[1:].max(axis=0) / np.maximum(correlation[0], FLOOR))
        return np.concatenate(values)
