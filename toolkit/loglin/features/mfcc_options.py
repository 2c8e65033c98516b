"""The options of Kaldi's mfcc.conf."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.kaldi.config import read_config
from loglin.runtime.arrays import Doubles
from loglin.runtime.options import Options, flag, option, with_flags

WINDOWS = ("povey", "hamming", "hanning", "rectangular", "sine", "blackman")
LOWEST_RATE, HIGHEST_RATE = 1000, 384_000
LEAST_WARP, MOST_WARP = 0.5, 2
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
    vtln_warp: float = option(
        1.0, "The warp of speakers who are given none.", minimum=LEAST_WARP, maximum=MOST_WARP
    )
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
    def read(cls, path: PathLike, ignored: Collection[str] = ()) -> Self:
        """`ignored` names options whose values the caller has no use for, ours or only Kaldi's."""
        values = read_config(path, asdict(cls()) | dict.fromkeys(ignored, ""))
        try:
            return cls(**{name: value for name, value in values.items() if name not in ignored})
        except LoglinError as error:
            raise InputError(path, with_flags(str(error))) from error

    def config(self) -> str:
        """The options that differ from the defaults, as the text of an mfcc.conf."""
        defaults = asdict(MfccOptions())
        changed = {name: value for name, value in asdict(self).items() if value != defaults[name]}
        return "".join(f"{flag(name)}={str(value).lower()}\n" for name, value in changed.items())

    def hertz(self, frequency: float) -> float:
        return frequency if frequency > 0 else self.sample_frequency / 2 + frequency

    def samples(self, milliseconds: float) -> int:
        return int(self.sample_frequency * 0.001 * float(np.float32(milliseconds)))

    def lifter(self) -> Doubles:
        """The factor of each coefficient."""
        orders, length = np.arange(self.num_ceps), self.cepstral_lifter
        return 1 + length / 2 * np.sin(np.pi * orders / length) if length else np.ones(self.num_ceps)
