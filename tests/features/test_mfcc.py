import numpy as np
import pytest

from loglin import kernels
from loglin.errors import LoglinError
from loglin.features import spectrum
from loglin.features.front_end import FrontEnd
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.features.spectrum import Analyser
from loglin.kaldi.matrix import read_matrices

soundfile = pytest.importorskip("soundfile")
library = pytest.importorskip("kaldi_native_fbank")


@pytest.fixture
def speech(demo):
    return soundfile.read(demo / "samples/test00-00.flac", dtype="int16")[0].astype(np.float32)


@pytest.fixture
def each_variant(variant, monkeypatch):
    monkeypatch.setattr(spectrum, "spectrum", kernels.load("spectrum", variant))


@pytest.mark.parametrize(("length", "size"), [(400, 512), (200, 256), (400, 400), (42, 42), (1, 2)])
def test_spectra_against_numpy(each_variant, length, size):
    random = np.random.default_rng(size)
    samples, window = random.normal(5, 1, 3000).astype("f4"), random.random(length, "f4")
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), length)[::7]
    centred = frames - frames.mean(axis=1, keepdims=True)
    windowed = (centred - 0.9 * np.c_[centred[:, 0], centred[:, :-1]]) * window
    blocks = Analyser(window, 7, size, preemphasis=0.9).blocks(samples, 0, len(frames))
    power, energy = map(np.hstack, zip(*blocks, strict=True))
    np.testing.assert_allclose(power.T, abs(np.fft.rfft(windowed, size)) ** 2, rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(energy, [(centred**2).sum(axis=1), (windowed**2).sum(axis=1)], 1e-4, 1e-4)


@pytest.mark.parametrize("frames", [1, 16, 37])
def test_filters_against_numpy(variant, frames):
    random = np.random.default_rng(frames)
    filters = np.triu(np.tril(random.random((12, 9), "f4"), 2), -2)  # the last is empty
    power, out = random.random((9, frames), "f4"), np.empty((12, frames), "f4")
    kernels.load("spectrum", variant).apply_filters(filters, power, 0.1, out)
    np.testing.assert_allclose(out, np.maximum(filters.astype(float) @ power, 0.1), rtol=1e-6)


def test_dither_is_white_noise_of_the_stated_size(each_variant):
    analyser = Analyser(np.ones(256, "f4"), 100, 256, dither=3, remove_mean=False)
    first, second = (np.hstack([p for p, _ in analyser.blocks(np.zeros(1, "f4"), 0, 4000)]) for _ in "12")
    np.testing.assert_allclose(first.mean(axis=1) / 256, 9, rtol=0.08)
    np.testing.assert_array_equal(first, second)


def test_against_the_librarys_own_mfccs(speech):
    options = library.MfccOptions()
    options.frame_opts.dither = 0
    online = library.OnlineMfcc(options)
    online.accept_waveform(16000, speech)
    expected = [online.get_frame(frame) for frame in range(online.num_frames_ready)]
    np.testing.assert_allclose(Mfcc(MfccOptions(dither=0))(speech), expected, atol=2e-3)


@pytest.mark.parametrize(
    "config",
    [
        "--use-energy=false",
        "--vtln-warp=0.9 --raw-energy=false --energy-floor=1e6 --window-type=hamming",
        "--vtln-warp=1.1 --htk-compat=true --use-energy=false --cepstral-lifter=0",
        "--num-mel-bins=40 --num-ceps=40 --low-freq=40 --high-freq=-200 --window-type=sine",
        "--snip-edges=false --frame-length=20 --frame-shift=12.5 --htk-compat=true",
        "--round-to-power-of-two=false --remove-dc-offset=false --preemphasis-coefficient=0",
        "--sample-frequency=8000 --allow-downsample=true --window-type=blackman --blackman-coeff=0.4",
        "--sample-frequency=22050 --allow-upsample=true --high-freq=7000",
    ],
)
def test_against_kaldi(kaldi, speech, tmp_path, config):
    soundfile.write(tmp_path / "u.wav", speech.astype(np.int16), 16000)
    (tmp_path / "conf").write_text("\n".join(["--dither=0  # none", *config.split()]))
    kaldi("compute-mfcc-feats --config=conf 'scp:echo u u.wav|' ark:feats", tmp_path)
    [(_, expected)] = read_matrices(tmp_path / "feats")
    mfcc = Mfcc(MfccOptions.read(tmp_path / "conf"))
    np.testing.assert_allclose(mfcc(mfcc.at_own_rate(speech, 16000)), expected, atol=0.01)
    (tmp_path / "conf").write_text(mfcc.options.config())
    assert MfccOptions.read(tmp_path / "conf") == mfcc.options


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("--num-ceps=30", "at most --num-mel-bins"),
        ("--high-freq=9000", "--high-freq must lie"),
        ("--num-mel-bins=500", "--num-mel-bins"),
        ("--vtln-warp=0.9 --vtln-low=10", "--vtln-low"),
        ("--window-type=round", "one of povey"),
        ("--subtract-mean=true", "not supported"),
        ("--dither=nan", "--dither"),
    ],
)
def test_bad_options(tmp_path, config, message):
    (tmp_path / "conf").write_text(config)
    with pytest.raises(LoglinError, match=message):
        Mfcc(MfccOptions.read(tmp_path / "conf"))


@pytest.mark.parametrize("snip_edges", [True, False])
@pytest.mark.parametrize("length", [0, 1, 80, 399, 400, 561])
def test_the_shortest_signals(length, snip_edges):
    features = FrontEnd(MfccOptions(snip_edges=snip_edges, dither=0), voicedness=True)(np.zeros(length, "f4"))
    frames = {400: 1, 561: 2}.get(length, 0) if snip_edges else (length + 80) // 160
    assert features.shape == (frames, 14) and np.isfinite(features).all()


def test_voicedness(speech):
    front_end = FrontEnd(MfccOptions(dither=0), voicedness=True)
    found = front_end(speech)[:, -1]
    for frame in 20, 60, 100:
        window = speech[160 * frame - 120 :][:640].astype(float)
        window -= window.mean()
        correlation = np.correlate(window, window, "full")[639:] / np.arange(640, 0, -1)
        assert found[frame] == pytest.approx(correlation[40:201].max() / correlation[0], abs=1e-4)
    buzz, hiss = np.arange(4000) % 100 * 50, np.random.default_rng(0).normal(0, 500, 4000)
    assert (
        front_end(buzz.astype("f4"))[2:-2, -1].min()
        > 0.95
        > 0.25
        > front_end(hiss.astype("f4"))[2:-2, -1].max()
    )
