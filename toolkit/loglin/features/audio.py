"""Reading and resampling audio."""

import io
import logging
import math
import os
import re
from contextlib import ExitStack
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loglin.errors import InputError, LoglinError
from loglin.features.containers import extent
from loglin.features.mfcc_options import HIGHEST_RATE, LOWEST_RATE
from loglin.io.files import PathLike
from loglin.kaldi.stream import open_input, open_seekable, split_offset
from loglin.runtime.arrays import Floats
from loglin.runtime.extras import extra

FULL_SCALE = 32768  # Kaldi's features are defined on the scale of 16-bit samples
MAX_CHANNELS = 64
BLOCK_SAMPLES = 1 << 16
NO_LENGTH = 2**63 - 1  # libsndfile's count for a FLAC file that gives none
ESTIMATE_SECONDS = 0.5  # by which a header in a pipe may overstate the length without remark
_FLAC_PIPE = re.compile(r"flac(?: -[cds]+)+ ([\w./+-]+\.flac) *\|")
log = logging.getLogger(__name__)


class Audio(NamedTuple):
    """`samples[time, channel]`, on the scale of 16-bit integers."""

    samples: Floats
    rate: int

    @classmethod
    def from_array(cls, samples: ArrayLike, rate: int) -> "Audio":
        """From [time] or [time, channel]: int16 or int32 over their full range, or floats from -1 to 1."""
        array = np.asarray(samples)
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2 or not 0 < array.shape[1] <= MAX_CHANNELS:
            raise LoglinError(f"samples must be [time] or [time, channel], not of shape {array.shape}")
        if array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32):
            raise LoglinError(f"samples must be int16, int32 or floats, not {array.dtype}")
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise LoglinError(f"the sample rate must be from {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate}")
        full_range = 1 if array.dtype.kind == "f" else -np.iinfo(array.dtype).min
        return cls(np.multiply(array, FULL_SCALE / full_range, dtype=np.float32), int(rate))

    def channel(self, index: int | None) -> Floats:
        """One channel, counted from 0, or with None the mean of all."""
        channels = self.samples.shape[1]
        if index is None and channels > 1:
            return np.asarray(self.samples @ np.full(channels, 1 / channels, "f4"))
        index = index or 0
        if not 0 <= index < channels:
            raise LoglinError(f"there is no channel {index}: the audio has {channels}, counted from 0")
        return self.samples[:, index]


def _contents(name: PathLike) -> bytes:
    with open_input(name) as source:
        if split_offset(name):  # one WAV file inside an archive
            return source.take(8 + int.from_bytes(source.peek(8)[4:], "little"))
        blocks = []
        while block := bytes(source.window(BLOCK_SAMPLES)):
            blocks.append(block)
            source.skip(len(block))
        return b"".join(blocks)


def _decode(name: PathLike, opened: int | io.BytesIO) -> tuple[Audio, int]:
    """Also gives the number of samples that libsndfile expected."""
    with extra("audio"):
        import soundfile
    try:
        with soundfile.SoundFile(opened, closefd=False) as file:
            if not LOWEST_RATE <= file.samplerate <= HIGHEST_RATE:
                raise InputError(name, f"its sample rate is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
            # Or soundfile seeks after each read, which fails in FLAC with no length and upsets MP3.
            file.seekable = lambda: False
            kind = "int16" if file.subtype == "PCM_16" else "float32"
            # Read by blocks, since the length in the header may be false.
            blocks = [file.read(BLOCK_SAMPLES, kind, always_2d=True)]
            while len(blocks[-1]) == BLOCK_SAMPLES:
                blocks.append(file.read(BLOCK_SAMPLES, kind, always_2d=True))
            samples = np.concatenate(blocks, dtype=np.float32)
            if kind == "float32":
                samples *= FULL_SCALE
            return Audio(samples, file.samplerate), file.frames
    except soundfile.LibsndfileError as error:
        raise InputError(name, f"is damaged, or not audio: {error.error_string}") from error


def read_audio(name: PathLike) -> Audio:
    """WAV, FLAC or any format of libsndfile. A `str` may be a pipe, as in wav.scp; a `Path` is a file."""
    # The commonest pipe in a wav.scp costs more to start than its file costs to decode.
    if isinstance(name, str) and (flac := _FLAC_PIPE.fullmatch(name)):
        name = Path(flac[1])
    with ExitStack() as files:
        if stored := os.path.isfile(name) and os.path.getsize(name) > 0:
            # Given a name, soundfile would guess the format by its suffix.
            descriptor = files.enter_context(open_seekable(os.fspath(name))).fileno()
            said = extent(files.enter_context(mmap(descriptor, 0, access=ACCESS_READ)))
        else:
            said = extent(contents := _contents(name))
        if said.fault:
            raise InputError(name, said.fault)
        if said.missing and (stored or split_offset(name)):
            raise InputError(name, f"is cut short: {said.missing:.2%} of its samples are missing")
        audio, expected = _decode(
            name, descriptor if stored and not said.mended else io.BytesIO(said.mended or contents)
        )
    length, promised = len(audio.samples), expected if said.exact and expected < NO_LENGTH else said.samples
    if length < promised:
        raise InputError(name, f"is cut short or damaged: it gives {length} of its {promised} samples")
    # In a pipe the header may hold an estimate, as sox makes of MP3, and the exit status tells of faults.
    if said.missing * length > (1 - said.missing) * ESTIMATE_SECONDS * audio.rate:
        log.warning("%s: gave %.0f %% less audio than its header promised", name, 100 * said.missing)
    return audio


def resample(samples: Floats, rate: int, new_rate: int) -> Floats:
    """With Kaldi's filter: a sinc cut off just under the lower Nyquist frequency, six zeros either side."""
    from scipy.signal import resample_poly

    common_rate, cutoff, zeros = math.lcm(rate, new_rate), 0.99 * min(rate, new_rate) / 2, 6
    reach = int(zeros / (2 * cutoff) * common_rate)
    phase = np.arange(-reach, reach + 1) * (2 * cutoff / common_rate)
    taps = 2 * cutoff / common_rate * np.sinc(phase) * (1 + np.cos(np.pi * phase / zeros)) / 2
    resampled = resample_poly(samples, common_rate // rate, common_rate // new_rate, window=taps.astype("f4"))
    return np.asarray(resampled, np.float32)
