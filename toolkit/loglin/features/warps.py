"""More speakers, simulated: on mean-normalised MFCCs, a warp of the frequency axis is nearly linear."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from loglin.arrays import Doubles
from loglin.errors import InputError
from loglin.kaldi.config import read_config

SPEAKERS = 256
MAX_WARP = 0.13  # in the log of the frequency
MAX_BEND = 0.03  # of that, from one part of the spectrum to another
MIXING = 0.2  # of each cepstrum's deviation
IRRELEVANT_OPTIONS = """
    allow_downsample allow_upsample blackman_coeff channel debug_mel dither energy_floor frame_length
    frame_shift max_feature_vectors min_duration preemphasis_coefficient raw_energy remove_dc_offset
    round_to_power_of_two snip_edges subtract_mean vtln_high vtln_low vtln_warp window_type
"""


@dataclass(frozen=True)
class MfccConfig:
    """The options of Kaldi's compute-mfcc-feats that a warp depends on, with Kaldi's defaults."""

    sample_frequency: float = 16000.0
    low_freq: float = 20.0
    high_freq: float = 0.0
    num_mel_bins: int = 23
    num_ceps: int = 13
    cepstral_lifter: float = 22.0
    use_energy: bool = True
    htk_compat: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        defaults = asdict(cls())
        values = read_config(path, defaults | dict.fromkeys(IRRELEVANT_OPTIONS.split(), ""))
        config = cls(**{name: values[name] for name in defaults})
        if not (
            0 <= config.low_freq < config.top_freq and 1 < config.num_ceps <= config.num_mel_bins <= 1024
        ):
            raise InputError(path, "the frequencies or the numbers of bins and cepstra contradict each other")
        return config

    @property
    def top_freq(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def frequency_warp(config: MfccConfig, factors: float | Doubles) -> Doubles:
    """The matrix that gives the MFCCs of a spectrum whose frequencies are multiplied by `factors`.

    The cepstra are a cosine series of the log spectrum over the mel bins, which can be read at any place.
    There may be a factor for each bin.
    """
    bins, orders = np.arange(config.num_mel_bins), np.arange(config.num_ceps)
    low = _mel(config.low_freq)
    spacing = (_mel(config.top_freq) - low) / (len(bins) + 1)
    centres = 700 * np.expm1((low + (bins + 1) * spacing) / 1127)
    sources = np.clip((_mel(centres / factors) - low) / spacing - 1, 0, len(bins) - 1)

    def cosines(places: Any) -> Any:
        return np.cos(np.pi / len(bins) * np.outer(places + 0.5, orders)) * np.sqrt(
            (1 + (orders > 0)) / len(bins)
        )

    lifter = np.ones(len(orders))
    if config.cepstral_lifter:
        lifter += config.cepstral_lifter / 2 * np.sin(np.pi * orders / config.cepstral_lifter)
    warp: Doubles = lifter[:, None] * (cosines(bins).T @ cosines(sources)) / lifter
    if config.use_energy:
        warp[0] = orders == 0
    elif config.htk_compat:
        warp[0, 1:] *= np.sqrt(2)
    return np.roll(warp, -1, axis=(0, 1)) if config.htk_compat else warp


def simulated_speakers(config: MfccConfig, deviations: Doubles, frames: int, seed: int) -> Iterator[Doubles]:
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
