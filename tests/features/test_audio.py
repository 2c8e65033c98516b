import io
import struct
import subprocess

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.features.audio import read_audio

soundfile = pytest.importorskip("soundfile")


@pytest.fixture(scope="module")
def speech(demo):
    return soundfile.read(demo / "samples/test00-00.flac", dtype="int16")[0]


def encoded(samples, form, subtype=None, **settings):
    if form not in soundfile.available_formats():
        pytest.skip(f"this libsndfile lacks {form}")
    soundfile.write(file := io.BytesIO(), samples, 16000, subtype, format=form, **settings)
    return bytearray(file.getvalue())


@pytest.fixture
def read(tmp_path):
    def samples_of(contents, piped=False):
        (path := tmp_path / "audio").write_bytes(contents)
        return read_audio(f"cat {path} |" if piped else path).samples[:, 0]

    return samples_of


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("riff", "data"),
    [(0, 0), (36, 0), (0, 100), (2**32 - 1, 100), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)],
)
def test_a_streamed_wav_is_read_to_its_end(read, speech, riff, data, piped):
    wav = encoded(speech, "WAV")
    wav[4:8], wav[40:44] = struct.pack("<I", riff), struct.pack("<I", data)
    np.testing.assert_array_equal(read(wav, piped), speech)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "ULAW"])  # only the first is read without soundfile
def test_wav_samples_are_libsndfiles(tmp_path, speech, subtype, channels):
    wav = encoded(speech[:3000].reshape(-1, channels), "WAV", subtype)
    (path := tmp_path / "audio").write_bytes(wav + b"LIST\4\0\0\0INFO")
    expected, rate = soundfile.read(io.BytesIO(wav), dtype="int16", always_2d=True)
    np.testing.assert_array_equal(read_audio(path).samples, expected)
    assert read_audio(path).rate == rate


def test_a_streamed_rf64_is_read_to_its_end(read, speech):
    wav = encoded(speech, "RF64")
    wav[20:44] = bytes(24)
    np.testing.assert_array_equal(read(wav), speech)


def test_a_pipe_may_overstate_its_length(read, speech, caplog):
    wav = encoded(speech, "WAV")
    np.testing.assert_array_equal(read(wav[:-2304], piped=True), speech[:-1152])
    assert not caplog.text
    np.testing.assert_array_equal(read(wav[: 44 + 32000], piped=True), speech[:16000])
    assert "75 % less" in caplog.text


def test_common_voices_pipe_against_kaldi(kaldi, speech, tmp_path):
    if " mp3 " not in subprocess.getoutput("sox --help"):
        pytest.skip("needs sox with its MP3 handler")
    (mp3 := tmp_path / "x.mp3").write_bytes(encoded(speech, "MP3"))
    pipe = f"sox -D {mp3} -t wav - |"
    kaldi(f"{pipe} cat > {tmp_path}/sox.wav")
    kaldi(f"wav-copy '{pipe}' {tmp_path}/kaldi.wav")
    np.testing.assert_array_equal(read_audio(pipe).samples, read_audio(tmp_path / "kaldi.wav").samples)


@pytest.mark.parametrize("piped", [False, True])
def test_flac_with_no_length(read, speech, piped):
    flac = encoded(long := np.tile(speech, 3), "FLAC")
    flac[22:42] = bytes(20)  # the length and the checksum
    np.testing.assert_array_equal(read(flac, piped), long)


@pytest.mark.parametrize(
    "form", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC", "MP3", "OGG VORBIS", "OGG OPUS"]
)
def test_a_cut_file_is_an_error(read, speech, form):
    whole = encoded(speech, *form.split())
    assert len(read(whole)) == len(speech)
    for kept in 30, 42, len(whole) // 3, len(whole) * 2 // 3, len(whole) - 20:
        with pytest.raises(InputError, match=r"cut short|damaged"):
            read(whole[:kept])


@pytest.mark.parametrize(("form", "start"), [("OGG", b"OggS"), ("MP3", b"\xff\xf3"), ("FLAC", b"\xff\xf8")])
def test_a_cut_between_frames_is_an_error(read, speech, form, start):
    whole = encoded(speech, form)
    with pytest.raises(InputError, match=r"cut short|damaged"):
        read(whole[: whole.rindex(start, 0, len(whole) // 2)])


def test_mp3_is_read_whole_with_no_count_or_a_low_one(read, speech):
    loud_then_quiet = np.r_[np.random.default_rng(0).integers(-9999, 9999, 8000), np.zeros(48000)].astype(
        "i2"
    )
    mp3 = encoded(loud_then_quiet, "MP3")
    uncounted = mp3[mp3.index(b"\xff\xf3", 4) :]
    assert b"Xing" in mp3 and b"Xing" not in uncounted
    assert 56000 <= len(read(uncounted + b"TAG".ljust(128))) < 58000
    assert 56000 <= len(read(uncounted + bytes(100))) < 58000
    assert 112000 <= len(read(mp3 + mp3)) < 118000


def test_chained_ogg_is_not_read_in_part(read, speech):
    with pytest.raises(InputError, match="several Ogg streams"):
        read(encoded(speech, "OGG") * 2)


@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_a_chunk_of_odd_size(read, speech, padding):
    """The format pads it, and Kaldi expects no padding."""
    wav = encoded(speech, "WAV")
    wav[36:36] = b"note" + struct.pack("<I", 3) + b"abc" + padding
    wav[4:8] = struct.pack("<I", len(wav) - 8)
    np.testing.assert_array_equal(read(wav), speech)
