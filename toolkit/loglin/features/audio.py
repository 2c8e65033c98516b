"""Reading and resampling audio."""

import io
import logging
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loglin.errors import InputError, LoglinError
from loglin.features.containers import extent, pcm16_layout, wave_samples
from loglin.features.mfcc_options import HIGHEST_RATE, LOWEST_RATE
from loglin.io.files import PathLike, open_binary
from loglin.kaldi.source import Source
from loglin.kaldi.stream import open_input, open_seekable, split_offset
from loglin.runtime.arrays import Floats
from loglin.runtime.extras import extra

FULL_SCALE = 32768  # Kaldi's features are defined on the scale of 16-bit samples
MAX_CHANNELS = 64
BLOCK_SAMPLES = 1 << 16
NO_LENGTH = 2**63 - 1  # libsndfile's count for a FLAC file that gives none
ESTIMATE_SECONDS = 0.5  # by which a header in a pipe may overstate the length without remark
WAVE_HEADER = 4096  # bytes within which the samples must begin, if they are to be read as they arrive
SAMPLE_BYTES = {
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
_FLAC_PIPE = re.compile(r"flac(?: -[cds]+)+ ('?)([\w./+-]+\.flac)\1 *\|")
log = logging.getLogger(__name__)


class Audio(NamedTuple):
    """`samples[time, channel]`, on the scale of 16-bit integers."""

    samples: Floats
    rate: int

    @classmethod
    def from_array(cls, samples: ArrayLike, rate: int) -> Audio:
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
        return b"".join(_rest(source))


def _rest(source: Source) -> Iterator[bytes]:
    while block := bytes(source.window(BLOCK_SAMPLES)):
        yield block
        source.skip(len(block))


def _open(name: PathLike, opened: int | io.BytesIO, **raw: Any) -> Any:
    with extra("audio"):
        import soundfile
    file = soundfile.SoundFile(opened, closefd=False, **raw)
    if not LOWEST_RATE <= file.samplerate <= HIGHEST_RATE:
        raise InputError(name, f"its sample rate is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    # Or soundfile seeks after each read, which fails in FLAC with no length and upsets MP3.
    file.seekable = lambda: False
    return file


def _read_block(file: Any) -> Audio:
    if file.subtype == "PCM_16":
        return Audio(file.read(BLOCK_SAMPLES, "int16", always_2d=True).astype(np.float32), file.samplerate)
    return Audio(file.read(BLOCK_SAMPLES, "float32", always_2d=True) * FULL_SCALE, file.samplerate)


@contextmanager
def _decoding(name: PathLike) -> Iterator[None]:
    with extra("audio"):
        import soundfile
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(name, f"is damaged, or not audio: {error.error_string}") from error


@contextmanager
def _temporary(pieces: Iterable[bytes]) -> Iterator[int]:
    """The descriptor of a file that holds them."""
    with tempfile.TemporaryFile() as file:
        file.writelines(pieces)
        file.flush()
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        yield file.fileno()


def _blocks(name: PathLike, contents: int | bytes, is_piped: bool) -> Iterator[Audio]:
    """Of a file's descriptor or its bytes. Given a name, soundfile would guess the format by its suffix."""
    with ExitStack() as stack:
        whole = contents if isinstance(contents, bytes) else mmap(contents, 0, access=ACCESS_READ)
        if isinstance(whole, mmap):
            stack.enter_context(whole)
        if (said := extent(whole)).fault:
            raise InputError(name, said.fault)
        if said.missing and not is_piped:
            raise InputError(name, f"is cut short: {said.missing:.2%} of its samples are missing")
        if said.mended and isinstance(whole, mmap):
            contents = stack.enter_context(_temporary(said.mended.pieces(whole)))
        elif said.mended:
            contents = b"".join(said.mended.pieces(whole))
        stack.enter_context(_decoding(name))
        file = stack.enter_context(
            _open(name, contents if isinstance(contents, int) else io.BytesIO(contents))
        )
        length = 0
        while length % BLOCK_SAMPLES == 0:  # to a short block, since the length in the header may be false
            yield (block := _read_block(file))
            length += len(block.samples)
            if not len(block.samples):
                break
        promised = file.frames if said.exact and file.frames < NO_LENGTH else said.samples
    if length < promised:
        raise InputError(name, f"is cut short or damaged: it gives {length} of its {promised} samples")
    _remark_on_estimate(name, length / block.rate, said.missing)


def _remark_on_estimate(name: PathLike, seconds: float, missing: float) -> None:
    """In a pipe the header may hold an estimate, as sox makes of MP3, and the exit status tells of faults."""
    if missing * seconds > (1 - missing) * ESTIMATE_SECONDS:
        log.warning("%s: gave %.0f %% less audio than its header promised", name, 100 * missing)


def _is_stored(name: PathLike) -> bool:
    return os.path.isfile(name) and os.path.getsize(name) > 0


def _usual_wave(file: io.BufferedReader) -> Audio | None:
    """On a short file, soundfile takes as long to open and read it as its MFCCs take. Others give None."""
    if not (layout := pcm16_layout(os.pread(file.fileno(), WAVE_HEADER, 0), os.fstat(file.fileno()).st_size)):
        return None
    start, frames, channels, rate = layout
    if channels > MAX_CHANNELS or not LOWEST_RATE <= rate <= HIGHEST_RATE:
        return None
    file.seek(start)
    samples = np.frombuffer(file.read(2 * channels * frames), "<i2")
    return Audio(samples.reshape(-1, channels).astype(np.float32), rate)


def read_audio(name: PathLike) -> Audio:
    """WAV, FLAC or any format of libsndfile. A `str` may be a pipe, as in wav.scp; a `Path` is a file."""
    # The commonest pipe in a wav.scp costs more to start than its file costs to decode.
    if isinstance(name, str) and (flac := _FLAC_PIPE.fullmatch(name)):
        name = Path(flac[2])
    if _is_stored(name):
        with open_seekable(os.fspath(name)) as file:
            if audio := _usual_wave(file):
                return audio
            blocks = list(_blocks(name, file.fileno(), is_piped=False))
    else:
        blocks = list(_blocks(name, _contents(name), is_piped=not split_offset(name)))
    return Audio(np.concatenate([block.samples for block in blocks]), blocks[0].rate)


def audio_blocks(path: Path) -> Iterator[Audio]:
    """A recording of any length, piece by piece; there is at least one piece, which may be empty.

    Uncompressed WAV in a pipe is passed on as it arrives. Anything else there is copied to a temporary file.
    """
    stored = _is_stored(path)
    with open_seekable(os.fspath(path)) if stored else open_binary(path) as file:
        source = Source(path, file)
        wave = _plain_wave(path, source)
        if wave and stored and os.path.getsize(path) > 2**32:  # the size in its header has wrapped round
            wave = wave._replace(size=None)
        if wave and (wave.size is None or not stored):
            yield from _wave_blocks(path, source, wave)
        elif stored:
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            yield from _blocks(path, file.fileno(), is_piped=False)
        else:
            with _temporary(_rest(source)) as copy:
                yield from _blocks(path, copy if os.fstat(copy).st_size else b"", is_piped=True)


class _Wave(NamedTuple):
    start: int
    size: int | None  # of the samples, in bytes, if the header knows it
    layout: dict[str, Any]  # for soundfile


def _plain_wave(path: Path, source: Source) -> _Wave | None:
    """Consumes nothing. None unless the stream is a WAV file whose samples each stand alone."""
    head = source.peek(WAVE_HEADER)
    if not head.startswith(b"RIFF") or (place := wave_samples(head)) is None:
        return None
    if mended := extent(head).mended:
        head = b"".join(mended.pieces(head))
    with _decoding(path), _open(path, io.BytesIO(head)) as file:
        layout = {"samplerate": file.samplerate, "channels": file.channels, "subtype": file.subtype}
    return _Wave(*place, layout) if layout["subtype"] in SAMPLE_BYTES else None


def _wave_blocks(path: Path, source: Source, wave: _Wave) -> Iterator[Audio]:
    source.skip(wave.start)
    rate, channels, subtype = wave.layout.values()
    width, size = channels * SAMPLE_BYTES[subtype], 0
    yield Audio(np.zeros((0, channels), np.float32), rate)
    wanted = wave.size or sys.maxsize
    while count := min(len(source.window(width)), wanted - size, BLOCK_SAMPLES) // width * width:
        with _open(
            path, io.BytesIO(source.take(count)), format="RAW", endian="LITTLE", **wave.layout
        ) as file:
            yield _read_block(file)
        size += count
    if wave.size:
        _remark_on_estimate(path, size / width / rate, 1 - size / wave.size)


def resample(samples: Floats, rate: int, new_rate: int) -> Floats:
    """With Kaldi's filter: a sinc cut off just under the lower Nyquist frequency, six zeros either side."""
    from scipy.signal import resample_poly

    common_rate, cutoff, zeros = math.lcm(rate, new_rate), 0.99 * min(rate, new_rate) / 2, 6
    reach = int(zeros / (2 * cutoff) * common_rate)
    phase = np.arange(-reach, reach + 1) * (2 * cutoff / common_rate)
    taps = 2 * cutoff / common_rate * np.sinc(phase) * (1 + np.cos(np.pi * phase / zeros)) / 2
    resampled = resample_poly(samples, common_rate // rate, common_rate // new_rate, window=taps.astype("f4"))
    return np.asarray(resampled, np.float32)
