"""What an audio file says of its own length. libsndfile silently reads what there is of a cut one."""

import re
import struct
from collections.abc import Iterator
from mmap import MADV_DONTNEED, mmap
from typing import NamedTuple

Contents = bytes | mmap
UNKNOWN_SIZE = 0x7F000000  # a 32-bit size past this was written before the size was known
HELD_BYTES = 1 << 22  # of a mapped file, while it is gone through
_FORMAT = struct.Struct("<IHHIIHH")
SPHERE_HEADER = 1024
_SPHERE_LENGTH = re.compile(rb"\nsample_count -i (\d+)")
SHORTEST_MP3_FRAME = 24  # bytes
_MP3_RATES = (44100, 48000, 32000)
_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)


class Mended(NamedTuple):
    """A header by which libsndfile reads a file to its end, and the part of the file that follows it."""

    head: bytes
    start: int
    stop: int

    def pieces(self, file: Contents) -> Iterator[bytes]:
        yield self.head
        for at in range(self.start, self.stop, HELD_BYTES):
            yield file[at : min(at + HELD_BYTES, self.stop)]
            _passed(file, at, at + HELD_BYTES)


def _passed(file: Contents, before: int, at: int) -> int:
    """Returns `at`. The pages of a mapped file would count as our memory, so they are let go now and then."""
    if isinstance(file, mmap) and before // HELD_BYTES != at // HELD_BYTES:
        file.madvise(MADV_DONTNEED)
    return at


class Extent(NamedTuple):
    """The default says nothing against the file."""

    fault: str | None = None
    missing: float = 0.0  # the share of the bytes of samples that the header promises in vain
    samples: int = 0  # the least that decoding must give
    exact: bool = False  # whether libsndfile's count of the samples is a promise, not an estimate
    mended: Mended | None = None


def _of_sizes(promised: int, present: int) -> Extent:
    return Extent(missing=1 - max(present, 0) / promised) if promised > max(present, 0) else Extent()


def _chunk(file: Contents, name: bytes, at: int, layout: str) -> tuple[int, int]:
    """The start and the size of a chunk's body. Wave64 counts the head in, and aligns to 8."""
    head = struct.Struct(layout)
    counted, alignment = (head.size, 8) if "Q" in layout else (0, 2)
    while True:
        tag, size = head.unpack_from(file, at)
        at, size = at + head.size, max(size - counted, 0)
        if tag == name:
            return at, size
        at += size
        if alignment > 2 or not file[at : at + 1].isalpha():  # some writers leave out the byte of padding
            at += -size % alignment


def _is_streamed(file: Contents, size: int) -> bool:
    """Kaldi too reads these to their end: a program that writes to a pipe cannot go back to the sizes."""
    return size == 0 or size >= UNKNOWN_SIZE or file[4:8] in (bytes(4), b"\xff" * 4)


def wave_samples(head: bytes) -> tuple[int, int | None] | None:
    """Where a RIFF file's samples start, and their size if it is known. None if they start later."""
    try:
        _chunk(head, b"fmt ", 12, "<4sI")
        start, size = _chunk(head, b"data", 12, "<4sI")
    except struct.error:
        return None
    return start, None if _is_streamed(head, size) else size


def pcm16_layout(head: bytes, file_size: int) -> tuple[int, int, int, int] | None:
    """The first byte, the frames, the channels and the rate of a whole WAV file of plain 16-bit samples."""
    is_wave = head.startswith(b"RIFF") and head[8:16] == b"WAVEfmt " and len(head) >= 16 + _FORMAT.size
    if not (is_wave and (place := wave_samples(head))):
        return None
    (start, size), (length, kind, channels, rate, _, width, bits) = place, _FORMAT.unpack_from(head, 16)
    if length >= 16 and (kind, width, bits) == (1, 2 * channels, 16) and channels and size:
        return (start, size // width, channels, rate) if start + size <= file_size else None
    return None


def _wave(file: Contents) -> Extent:
    order = ">" if file[:4] == b"RIFX" else "<"
    start, size = _chunk(file, b"data", 12, f"{order}4sI")
    streamed = _is_streamed(file, size)
    said = Extent() if streamed else _of_sizes(size, len(file) - start)
    if not streamed and start % 2 == 0:  # libsndfile, unlike Kaldi, is lost after a chunk with no padding
        return said

    def head(name: bytes, size: int) -> bytes:
        return struct.pack(f"{order}4sI", name, min(size, 2**32 - 1))

    form, length = _chunk(file, b"fmt ", 12, f"{order}4sI")
    layout, stop = file[form : form + length], len(file) if streamed else min(start + size, len(file))
    heads = b"WAVE" + head(b"fmt ", len(layout)) + layout + head(b"data", stop - start)
    return said._replace(mended=Mended(head(file[:4], len(heads) + stop - start) + heads, start, stop))


def _rf64(file: Contents) -> Extent:
    (sizes, _), (start, _) = (_chunk(file, name, 12, "<4sI") for name in (b"ds64", b"data"))
    if size := struct.unpack_from("<QQ", file, sizes)[1]:
        return _of_sizes(size, len(file) - start)
    head = file[:sizes] + struct.pack("<QQ", len(file) - 8, len(file) - start)
    return Extent(mended=Mended(head, len(head), len(file)))


def _wave64(file: Contents) -> Extent:
    start, size = _chunk(file, b"data", 40, "<4s12xQ")
    return _of_sizes(size, len(file) - start + 7) if size < 2**62 else Extent()  # it may count padding in


def _aiff(file: Contents) -> Extent:
    start, size = _chunk(file, b"SSND", 12, ">4sI")
    return _of_sizes(size, len(file) - start) if size < UNKNOWN_SIZE else Extent()


def _au(file: Contents) -> Extent:
    start, size = struct.unpack_from(">II" if file[:4] == b".snd" else "<II", file, 4)
    return _of_sizes(size, len(file) - start) if size < UNKNOWN_SIZE else Extent()


def _sphere(file: Contents) -> Extent:
    length = _SPHERE_LENGTH.search(file[:SPHERE_HEADER])
    return Extent(samples=int(length[1]) if length else 0)


def _ogg(file: Contents) -> Extent:
    at, ended = 0, False
    while file[at : at + 4] == b"OggS":
        flags, segments = struct.unpack_from("<5xB20xB", file, at)
        if ended and flags & 2:
            return Extent("holds several Ogg streams in a row; join them with ffmpeg or sox")
        at = _passed(file, at, at + 27 + segments + sum(file[at + 27 : at + 27 + segments]))
        ended = bool(flags & 4)
    return Extent(None if ended and at <= len(file) else "is cut short or damaged: its Ogg stream has no end")


def _mp3_frame(head: bytes) -> int:
    """The bytes in a frame of layer III that starts so, or 0 if none does."""
    if len(head) < 4 or head[0] != 0xFF or head[1] & 0xE6 != 0xE2:
        return 0
    version, bitrate, rate, padding = head[1] >> 3 & 3, head[2] >> 4, head[2] >> 2 & 3, head[2] >> 1 & 1
    kilobits = (_MPEG1_KILOBITS if version == 3 else _MPEG2_KILOBITS)[bitrate]
    if version == 1 or rate == 3 or not kilobits:
        return 0
    return (144_000 if version == 3 else 72_000) * kilobits // (
        _MP3_RATES[rate] >> (2, 0, 1, 0)[version]
    ) + padding


def _after_tags(file: Contents, at: int) -> int:
    """Skips ID3 tags, of either version."""
    while (name := file[at : at + 3]) in (b"ID3", b"TAG"):
        size = sum((byte & 127) << 7 * place for place, byte in enumerate(reversed(file[at + 6 : at + 10])))
        at += 128 if name == b"TAG" else 10 + size
    return at


def _mp3(file: Contents, start: int) -> Extent:
    """libsndfile stops at the count in a Xing frame or, with none, at an estimate from the first bit rate."""
    at, end, frames = start, start, 0
    while size := _mp3_frame(file[at : at + 4]):
        end, frames = at + size, frames + 1
        at = _passed(file, at, _after_tags(file, end))
    if end > len(file) or (frames and len(file) - at < 4 and file[at : at + 1] == b"\xff"):
        return Extent("is cut short: its last MP3 frame is not whole")
    if not frames:
        return Extent()
    head = bytes([0xFF, file[start + 1] | 1, file[start + 2] & 0x0C | 0x90, file[start + 3]])
    mpeg1, mono = head[1] & 0x18 == 0x18, head[3] >> 6 == 3
    side = ((17, 9), (32, 17))[mpeg1][mono]  # the bytes between a frame's head and a Xing tag
    tag, flags, count = struct.unpack_from(">4sII", file, start + 4 + side)
    if tag in (b"Xing", b"Info") and flags & 1 and count + 1 >= frames:
        return Extent(exact=True)
    frames += max(len(file) - at, 0) // SHORTEST_MP3_FRAME  # more may follow a damaged one
    xing = (head + bytes(side) + struct.pack(">4sII", b"Xing", 1, frames)).ljust(_mp3_frame(head), b"\0")
    return Extent(mended=Mended(xing, start, len(file)))


_READERS = {
    b"RIFF": _wave,
    b"RIFX": _wave,
    b"RF64": _rf64,
    b"riff": _wave64,
    b"FORM": _aiff,
    b".snd": _au,
    b"dns.": _au,
    b"NIST": _sphere,
    b"OggS": _ogg,
}


def extent(file: Contents) -> Extent:
    start = _after_tags(file, 0)
    if file[start : start + 4] == b"fLaC":
        return Extent(exact=True)
    try:
        return _READERS[file[:4]](file) if file[:4] in _READERS else _mp3(file, start)
    except struct.error, OverflowError:
        return Extent("is cut short or damaged in a header")
