"""More speakers, simulated: on mean-normalised MFCCs, a warp of the frequency axis is nearly linear."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from loglin.features.mfcc_options import MfccOptions
from loglin.runtime.arrays import Doubles, Floats

SPEAKERS = 256
MAX_WARP = 0.13  # in the log of the frequency
MAX_BEND = 0.03  # of that, from one part of the spectrum to another
MIXING = 0.2  # of each cepstrum's deviation
# Options of compute-mfcc-feats that `Mfcc` lacks, and that a warp does not depend on.
IRRELEVANT_OPTIONS = ("debug_mel", "max_feature_vectors", "min_duration", "subtract_mean")


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def frequency_warp(config: MfccOptions, factors: float | Doubles) -> Doubles:
    """The matrix that gives the MFCCs of a spectrum whose frequencies are multiplied by `factors`.

    The cepstra are a cosine series of the log spectrum over the mel bins, which can be read at any place.
    There may be a factor for each bin.
    """
    bins, orders = np.arange(config.num_mel_bins), np.arange(config.num_ceps)
    low = _mel(config.low_freq)
    spacing = (_mel(config.hertz(config.high_freq)) - low) / (len(bins) + 1)
    centres = 700 * np.expm1((low + (bins + 1) * spacing) / 1127)
    sources = np.clip((_mel(centres / factors) - low) / spacing - 1, 0, len(bins) - 1)

    def cosines(places: Any) -> Any:
        return np.cos(np.pi / len(bins) * np.outer(places + 0.5, orders)) * np.sqrt(
            (1 + (orders > 0)) / len(bins)
        )

    lifter = config.lifter()
    warp: Doubles = lifter[:, None] * (cosines(bins).T @ cosines(sources)) / lifter
    if config.use_energy:
        warp[0] = orders == 0
    elif config.htk_compat:
        warp[0, 1:] *= np.sqrt(2)
    return np.roll(warp, -1, axis=(0, 1)) if config.htk_compat else warp


def simulated_speakers(config: MfccOptions, deviations: Doubles, frames: int, seed: int) -> Iterator[Doubles]:
    """Random linear maps of a window of frames: a warp, and a little mixing of the cepstra.

    `deviations` are those of the stored columns. Columns after the cepstra are left alone.
    """
    random, cepstra = np.random.default_rng(seed), config.num_ceps
    sizes = np.maximum(deviations[:cepstra], 1e-3 * deviations.max() + 1e-20)
    bends = np.cos(np.outer([1, 2], np.linspace(0, np.pi, config.num_mel_bins)))
    for log_factor in random.permutation(np.linspace(-MAX_WARP, MAX_WARP, SPEAKERS)):
        factors = np.exp(log_factor + random.uniform(-MAX_BEND, MAX_BEND, len(bends)) @ bends)
        mixing = random.normal(0, MIXING / np.sqrt(cepstra), (cepstra, cepstra)) * sizes[:, None] / sizes
        speaker = np.eye(len(deviations))
        speaker[:cepstra, :cepstra] = frequency_warp(config, factors) + mixing
        yield np.kron(np.eye(frames), speaker).astype(np.float64)


def changes_after(
    projection: Floats | Doubles, moments: Doubles, maps: Iterable[Doubles]
) -> Iterator[Doubles]:
    """What each map of a window adds to the projected frame, as a linear function of that frame.

    The projection loses part of the window, which is guessed by least squares from the window's `moments`.
    """
    back = moments @ projection.T @ np.linalg.pinv(projection @ moments @ projection.T, rcond=1e-10)
    return (projection @ (each - np.eye(len(each))) @ back for each in maps)
