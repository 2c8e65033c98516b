"""Kaldi's MFCCs, with the options of its mfcc.conf."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from loglin.errors import LoglinError
from loglin.features.audio import resample
from loglin.features.mfcc_options import LOUDEST, MfccOptions
from loglin.features.spectrum import Analyser
from loglin.kernels.simd import spectrum
from loglin.runtime.arrays import Floats
from loglin.runtime.extras import extra

FLOOR = float(np.finfo(np.float32).eps)


def _cepstral_matrix(options: MfccOptions) -> Floats:
    """The DCT with the lifter folded in."""
    order, bins = np.arange(options.num_ceps)[:, None], options.num_mel_bins
    matrix = np.sqrt(2 / bins) * np.cos(np.pi / bins * (np.arange(bins) + 0.5) * order)
    if not options.htk_compat:
        matrix[0] /= np.sqrt(2)
    return np.asarray(matrix * options.lifter()[:, None], np.float32)


class Mfcc:
    """Computes MFCCs from samples on the scale of 16-bit integers. Threads may share one."""

    def __init__(self, options: MfccOptions) -> None:
        self.options = options
        with extra("audio"):
            import kaldi_native_fbank
        self._library = kaldi_native_fbank
        self._framing: Any = self._library.FrameExtractionOptions()
        self._framing.samp_freq = options.sample_frequency
        self._framing.frame_length_ms = options.frame_length
        self._framing.window_type = options.window_type
        self._framing.blackman_coeff = options.blackman_coeff
        self._framing.round_to_power_of_two = options.round_to_power_of_two
        window = np.array(self._library.FeatureWindowFunction(self._framing).window, np.float32)
        self.analyser = Analyser(
            window,
            options.samples(options.frame_shift),
            1 << (len(window) - 1).bit_length() if options.round_to_power_of_two else len(window),
            options.dither,
            options.remove_dc_offset,
            options.preemphasis_coefficient,
        )
        self._cepstral = _cepstral_matrix(options)
        self._filters: dict[float, Floats] = {}
        self.filters(options.vtln_warp)

    @property
    def frame_shift(self) -> float:
        """In seconds."""
        return self.analyser.shift / self.options.sample_frequency

    def filters(self, warp: float) -> Floats:
        """The mel filters[filter, bin] for a warp of the frequency axis."""
        if warp not in self._filters:
            self._filters[warp] = self._make_filters(warp)
        return self._filters[warp]

    def _make_filters(self, warp: float) -> Floats:
        options, mel = self.options, self._library.MelBanksOptions()
        mel.num_bins, mel.low_freq, mel.high_freq = options.num_mel_bins, options.low_freq, options.high_freq
        mel.vtln_low, mel.vtln_high = low, high = options.vtln_low, options.hertz(options.vtln_high)
        inside = options.low_freq < low and high < options.hertz(options.high_freq)
        if warp != 1 and not (inside and low * max(1, warp) < high * min(1, warp)):
            raise LoglinError("--vtln-low and --vtln-high must lie inside --low-freq to --high-freq")
        with suppress(ValueError):  # which only newer versions raise for an empty filter
            filters = np.array(self._library.MelBanks(mel, self._framing, warp).get_matrix(), np.float32)
            if filters.any(axis=1).all():
                return filters
        raise LoglinError("--num-mel-bins is too large: a filter would hold no frequency")

    def at_own_rate(self, samples: Floats, rate: int, downsample: bool = False) -> Floats:
        """The samples, checked, and resampled if they need it and the options or `downsample` allow it."""
        self.check_samples(samples, rate, downsample)
        wanted = round(self.options.sample_frequency)
        return samples if rate == wanted or not len(samples) else resample(samples, rate, wanted)

    def check_samples(self, samples: Floats, rate: int, downsample: bool = False) -> None:
        wanted = round(self.options.sample_frequency)
        if not -LOUDEST < samples.min(initial=0) <= samples.max(initial=0) < LOUDEST:
            raise LoglinError("the audio holds NaN, infinity or samples far past full scale")
        downsample = downsample or self.options.allow_downsample
        if (
            rate != wanted
            and len(samples)
            and not (downsample if rate > wanted else self.options.allow_upsample)
        ):
            remedy = f"--allow-{'down' if rate > wanted else 'up'}sample=true in the MFCC configuration"
            cause = f"the audio is at {rate} Hz, not the features' {wanted} Hz"
            raise LoglinError(f"{cause}; {remedy} resamples it")

    def frames(self, num_samples: int) -> tuple[int, int]:
        """The first sample of the first frame, and the number of frames."""
        length, shift = len(self.analyser.window), self.analyser.shift
        if self.options.snip_edges:
            return 0, max(0, 1 + (num_samples - length) // shift)
        return shift // 2 - length // 2, (num_samples + shift // 2) // shift

    def at_warps(self, samples: Floats, warps: Sequence[float]) -> Floats:
        """Features[warp, frame, coefficient], from one analysis of the signal."""
        options, (first, frames) = self.options, self.frames(len(samples))
        filters = np.concatenate([self.filters(warp) for warp in warps])
        features = np.empty((len(warps), frames, options.num_ceps), np.float32)
        done = 0
        for power, energy in self.analyser.blocks(samples, first, frames):
            block = features[:, done : done + power.shape[1]]
            mel = np.empty((len(filters), power.shape[1]), np.float32)
            spectrum.apply_filters(filters, power, FLOOR, mel)
            log_mel = np.log(mel, out=mel).reshape(len(warps), options.num_mel_bins, -1)
            np.matmul(log_mel.mT, self._cepstral.T, out=block)
            if options.use_energy:
                chosen = energy[0 if options.raw_energy else 1]
                block[..., 0] = np.log(np.maximum(chosen, max(FLOOR, options.energy_floor)))
            done += power.shape[1]
        return np.roll(features, -1, axis=2) if options.htk_compat else features

    def __call__(self, samples: Floats, warp: float | None = None) -> Floats:
        """Features[frame, coefficient] of samples at the options' rate."""
        features: Floats = self.at_warps(samples, [warp or self.options.vtln_warp])[0]
        return features
