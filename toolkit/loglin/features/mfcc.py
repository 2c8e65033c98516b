"""Kaldi's MFCCs, with the options of its mfcc.conf."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from loglin.arrays import Floats
from loglin.errors import InputError, LoglinError
from loglin.extras import extra
from loglin.features.audio import HIGHEST_RATE, LOWEST_RATE, resample
from loglin.features.spectrum import Analyser
from loglin.files import PathLike
from loglin.kaldi.config import read_config
from loglin.options import Options, flag, option

WINDOWS = ("povey", "hamming", "hanning", "rectangular", "sine", "blackman")
FLOOR = np.finfo(np.float32).eps
LOUDEST = 1e12  # squares of larger samples would overflow


@dataclass(frozen=True)
class MfccOptions(Options):
    """The names and defaults of compute-mfcc-feats."""

    sample_frequency: float = option(16000.0, "Hz.", minimum=LOWEST_RATE, maximum=HIGHEST_RATE)
    allow_downsample: bool = option(False, "Resample audio of a higher rate.")
    allow_upsample: bool = option(False, "Resample audio of a lower rate.")
    channel: int = option(-1, "The channel to use, from 0; -1 expects only one.", minimum=-1)
    frame_length: float = option(25.0, "Milliseconds.", minimum=2, maximum=1000)
    frame_shift: float = option(10.0, "Milliseconds.", minimum=1, maximum=1000)
    snip_edges: bool = option(True, "Keep only the frames that lie wholly inside the signal.")
    dither: float = option(1.0, "Standard deviation of added noise.", minimum=0, maximum=32768)
    remove_dc_offset: bool = option(True, "Subtract each frame's mean.")
    preemphasis_coefficient: float = option(0.97, "Of the previous sample.", minimum=0, maximum=1)
    window_type: str = option("povey", "The window.", choices=WINDOWS)
    blackman_coeff: float = option(0.42, "The Blackman window's constant.", minimum=0, maximum=1)
    round_to_power_of_two: bool = option(True, "Pad frames to a power of two.")
    num_mel_bins: int = option(23, "Triangular filters.", minimum=3, maximum=1000)
    low_freq: float = option(20.0, "Of the filters, in Hz.", minimum=0)
    high_freq: float = option(0.0, "Of the filters, in Hz; from 0 down, relative to Nyquist.")
    vtln_low: float = option(100.0, "The warp's lower knee, in Hz.")
    vtln_high: float = option(-500.0, "The warp's upper knee, in Hz; below 0, relative to Nyquist.")
    vtln_warp: float = option(1.0, "The warp of speakers who are given none.", minimum=0.5, maximum=2)
    num_ceps: int = option(13, "Coefficients, C0 included.", minimum=1)
    cepstral_lifter: float = option(22.0, "0 for none.", minimum=0, maximum=1000)
    use_energy: bool = option(True, "Put the log energy in place of C0.")
    raw_energy: bool = option(True, "Take the energy before pre-emphasis and windowing.")
    energy_floor: float = option(0.0, "Floor of the energy.", minimum=0, maximum=LOUDEST)
    htk_compat: bool = option(False, "Put C0 or the energy last, and scale C0 as HTK does.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_ceps > self.num_mel_bins:
            raise LoglinError("--num-ceps must be at most --num-mel-bins")
        if not self.low_freq < self.hertz(self.high_freq) <= self.sample_frequency / 2:
            raise LoglinError("--high-freq must lie between --low-freq and half of --sample-frequency")
        if not self.round_to_power_of_two and self.samples(self.frame_length) % 2:
            raise LoglinError("--round-to-power-of-two=false needs an even number of samples in a frame")

    @classmethod
    def read(cls, path: PathLike) -> Self:
        values = read_config(path, asdict(cls()))
        try:
            return cls(**values)
        except LoglinError as error:
            raise InputError(path, str(error)) from error

    def config(self) -> str:
        """The options that differ from the defaults, as the text of an mfcc.conf."""
        defaults = asdict(MfccOptions())
        changed = {name: value for name, value in asdict(self).items() if value != defaults[name]}
        return "".join(f"{flag(name)}={str(value).lower()}\n" for name, value in changed.items())

    def hertz(self, frequency: float) -> float:
        return frequency if frequency > 0 else self.sample_frequency / 2 + frequency

    def samples(self, milliseconds: float) -> int:
        return int(self.sample_frequency * 0.001 * float(np.float32(milliseconds)))


def _cepstral_matrix(options: MfccOptions) -> Floats:
    """The DCT with the lifter folded in."""
    order, bins = np.arange(options.num_ceps)[:, None], options.num_mel_bins
    matrix = np.sqrt(2 / bins) * np.cos(np.pi / bins * (np.arange(bins) + 0.5) * order)
    if not options.htk_compat:
        matrix[0] /= np.sqrt(2)
    if lifter := options.cepstral_lifter:
        matrix *= 1 + lifter / 2 * np.sin(np.pi * order / lifter)
    return np.asarray(matrix, np.float32)


class Mfcc:
    """Computes MFCCs from samples on the scale of 16-bit integers. Threads may share one."""

    def __init__(self, options: MfccOptions) -> None:
        self.options = options
        with extra("audio"):
            import kaldi_native_fbank
        self._library = kaldi_native_fbank
        self._framing: Any = self._library.FrameExtractionOptions()
        self._framing.samp_freq, self._framing.frame_length_ms = (
            options.sample_frequency,
            options.frame_length,
        )
        self._framing.window_type, self._framing.blackman_coeff = options.window_type, options.blackman_coeff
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
        try:
            return np.array(self._library.MelBanks(mel, self._framing, warp).get_matrix(), np.float32)
        except ValueError as error:
            raise LoglinError("--num-mel-bins is too large: a filter would hold no frequency") from error

    def at_own_rate(self, samples: Floats, rate: int, downsample: bool = False) -> Floats:
        """The samples, checked, and resampled if they need it and the options or `downsample` allow it."""
        wanted = round(self.options.sample_frequency)
        if not -LOUDEST < samples.min(initial=0) <= samples.max(initial=0) < LOUDEST:
            raise LoglinError("the audio holds NaN, infinity or samples far past full scale")
        if rate == wanted or not len(samples):
            return samples
        if not (
            downsample or self.options.allow_downsample if rate > wanted else self.options.allow_upsample
        ):
            remedy = f"--allow-{'down' if rate > wanted else 'up'}sample=true in the MFCC configuration"
            raise LoglinError(
                f"the audio is at {rate} Hz, not the features' {wanted} Hz; {remedy} resamples it"
            )
        return resample(samples, rate, wanted)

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
            log_mel = np.log(np.maximum(filters @ power, FLOOR)).reshape(len(warps), options.num_mel_bins, -1)
            np.matmul(log_mel.mT, self._cepstral.T, out=block)
            if options.use_energy:
                chosen = energy[0 if options.raw_energy else 1]
                block[..., 0] = np.log(np.maximum(chosen, max(float(FLOOR), options.energy_floor)))
            done += power.shape[1]
        return np.roll(features, -1, axis=2) if options.htk_compat else features

    def __call__(self, samples: Floats, warp: float | None = None) -> Floats:
        """Features[frame, coefficient] of samples at the options' rate."""
        features: Floats = self.at_warps(samples, [warp or self.options.vtln_warp])[0]
        return features
