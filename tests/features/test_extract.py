import shutil
from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.features.audio import resample
from loglin.features.description import describe_features
from loglin.features.extract import ExtractOptions, extract_features
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.io.text import read_keyed
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import read_matrices

soundfile = pytest.importorskip("soundfile")
pytest.importorskip("kaldi_native_fbank")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def speech(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = soundfile.read(demo / "samples/test00-00.flac", dtype="int16")[0]
    soundfile.write("a.wav", samples, 16000)
    soundfile.write("a.flac", samples, 16000)
    write({"conf/mfcc.conf": "--dither=0\n", "data/wav.scp": "u a.wav\n", "data/utt2spk": "u s\n"})
    return samples


def features_of(directory):
    return dict(DataDir(directory).features())


def test_every_way_of_naming_audio_gives_the_same_features(loglin, speech):
    soundfile.write("deep.wav", speech, 16000, "PCM_24")
    soundfile.write("float.wav", speech / 32768, 16000, "FLOAT")
    soundfile.write("stereo.wav", np.c_[speech, speech[::-1]], 16000)
    whole = Path("a.wav").read_bytes()
    Path("all.ark").write_bytes(b"k " + whole + b"k2 " + whole)
    Path("stream.wav").write_bytes(whole[:40] + b"\xff" * 4 + whole[44:])
    places = [
        "a.flac",
        f"cat {' ' * 300}a.wav |",
        "flac -c -d -s a.flac |",
        "deep.wav",
        "float.wav",
        "stereo.wav",
        "all.ark:2",
    ]
    keys = dict(zip("hgfedcba", [*places, "cat stream.wav |"], strict=True))
    write({"data/wav.scp": "".join(f"{key} {place}\r\n" for key, place in keys.items())})
    write({"data/utt2spk": "".join(f"{key} s\n" for key in keys), "data/text": "a b\n"})
    loglin("features", "data", "out", "--threads", 2)
    expected, found = Mfcc(MfccOptions(dither=0))(speech.astype("f4")), features_of("out")
    assert list(found) == sorted(keys)
    np.testing.assert_array_equal(list(found.values()), [expected] * 8)
    assert read_keyed("out/spk2utt") == {"s": sorted(keys)} and read_keyed("out/text") == {"a": ["b"]}
    [(_, statistics)] = read_matrices("scp:out/cmvn.scp")
    exact = expected.astype(float)
    np.testing.assert_allclose(
        statistics / 8, [[*exact.sum(axis=0), len(exact)], [*(exact**2).sum(axis=0), 0]]
    )


def test_segments_and_statistics_against_kaldi(kaldi, loglin, speech):
    soundfile.write("stereo.wav", np.c_[speech, speech[::-1]], 16000)
    end = len(speech) / 16000 + 0.3
    segments = f"a r 0.1234 0.9 0\nb r 1 -1 1\nc r 1.5 {end} 0\n"
    write({"data/wav.scp": "r stereo.wav\n", "data/segments": segments, "data/utt2spk": "a s\nb s\nc t\n"})
    loglin("features", "data", "data")
    kaldi(
        "extract-segments scp:data/wav.scp data/segments ark:- | "
        "compute-mfcc-feats --dither=0 ark:- ark:feats"
    )
    kaldi("compute-cmvn-stats --spk2utt=ark:data/spk2utt scp:data/feats.scp ark:cmvn")
    for name in "feats", "cmvn":
        ours, theirs = dict(read_matrices(f"scp:data/{name}.scp")), dict(read_matrices(f"ark:{name}"))
        assert list(ours) == list(theirs)
        for key in ours:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-6, atol=0.01)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data/wav.scp": "u gone.wav\n"}, "key u: gone.wav: No such file"),
        ({"data/wav.scp": "u data/a.raw\n", "data/a.raw": "no header"}, "not audio"),
        ({"data/wav.scp": "u cat a.wav; false |\n"}, "exit status 1"),
        ({"data/wav.scp": "u head -c 9000 a.flac |\n"}, "damaged|cut short"),
        ({"data/wav.scp": "u a.wav\nv a.wav\n"}, "lacks the utterance v"),
        ({"data/segments": "u u 0 0.005\n"}, "shorter than a frame"),
        ({"data/segments": "u u 0 99\n"}, "past the recording's end"),
        ({"data/segments": "u u 2 1\n"}, "segments: key u"),
        ({"data/segments": "u u 0 1 1\n"}, "no channel 1"),
        ({"data/segments": "u r 0 1\n"}, "lacks its recording"),
        ({"data/spk2warp": "s 90\n"}, "spk2warp: key s: expected one warp"),
        ({"data/spk2warp": "t 0.9\n"}, "no warp for s"),
        ({"conf/mfcc.conf": "--sample-frequency=8000\n"}, "--allow-downsample"),
    ],
)
def test_bad_input_writes_nothing(loglin, speech, files, message):
    write(files)
    error = loglin("features", "data", "out", fails=True)
    assert any(part in error for part in message.split("|"))
    assert sorted(path.name for path in Path().iterdir()) == ["a.flac", "a.wav", "conf", "data"]


def test_short_utterances_can_be_left_out_everywhere(loglin, speech):
    write(
        {"data/segments": "a u 0 0.005\nb u 0 1\n", "data/utt2spk": "a s\nb t\n", "data/text": "a x\nb y\n"}
    )
    assert "key a: is shorter" in loglin("features", "data", "out", "--no-skip-short", fails=True)
    loglin("features", "data", "out", "--skip-short")
    for name in "feats.scp", "text", "segments", "utt2spk", "utt2dur", "utt2num_frames":
        assert list(read_keyed(f"out/{name}")) == ["b"]


def test_vtln_undoes_a_known_scaling_of_frequencies(loglin, speech):
    scales = {"a": 0.88, "b": 0.94, "c": 1.0, "d": 1.06, "e": 1.12}
    for name, scale in scales.items():
        scaled = resample(speech.astype("f4"), round(16000 * scale), 16000)
        soundfile.write(f"{name}.wav", scaled / 32768, 16000)
    write({"data/wav.scp": "".join(f"{name} {name}.wav\n" for name in scales)})
    write({"data/utt2spk": "".join(f"{name} {name}\n" for name in scales)})
    loglin("features", "data", "trained", "--vtln")
    warps = [float(warp) for [warp] in read_keyed("trained/spk2warp").values()]
    np.testing.assert_allclose(warps, [1 / scale for scale in scales.values()], atol=0.035)
    loglin("features", "data", "again", "--vtln-model", "trained/vtln.model")
    np.testing.assert_array_equal(features_of("again")["a"], features_of("trained")["a"])
    assert describe_features("again") == describe_features("trained")
    loglin("features", "again", "again")
    np.testing.assert_array_equal(features_of("again")["a"], features_of("trained")["a"])
    loglin("features", "again", "again", "--vtln")
    assert describe_features("again") == describe_features("trained")
    loglin("features", "data", "again", "--overwrite")
    assert "the VTLN model is none" in describe_features("again").differences(describe_features("trained"))[0]
    assert not Path("again/vtln.model").exists() and not Path("again/spk2warp").exists()
    write({"data/utt2spk": "".join(f"{name} one\n" for name in scales)})
    assert "two or more" in loglin("features", "data", "alone", "--vtln", fails=True)


def test_the_users_configuration_keeps_its_comments(loglin, speech):
    write({"data/conf/mfcc.conf": (text := "--dither=0  # for repeatable runs\n")})
    loglin("features", "data", "data", "--mfcc-config", "data/conf/mfcc.conf")
    assert Path("data/conf/mfcc.conf").read_text() == text


def contents(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_other_data_is_not_replaced(loglin, speech, demo):
    shutil.copytree(demo / "data/train", "train")
    before = contents("train")
    assert "--overwrite" in loglin("features", "data", "train", fails=True)
    with pytest.raises(InputError, match="Kaldi data directory"):
        extract_features("data", "train")
    assert contents("train") == before
    loglin("features", "data", "train", "--overwrite")
    assert list(features_of("train")) == ["u"] and not Path("train/text").exists()


def test_transcripts_added_to_an_output_are_not_lost(loglin, speech):
    loglin("features", "data", "out")
    write({"out/text": "u typed in\n"})
    assert "out/text" in loglin("features", "data", "out", fails=True)


@pytest.mark.parametrize("output", ["data", "out"])
@pytest.mark.parametrize("table", [{"data/spk2warp": "s 0.90\n"}, {"data/utt2warp": "u .9\n"}])
def test_the_directorys_own_warps_and_configuration_are_used(loglin, speech, table, output):
    write(table | {"data/conf/mfcc.conf": "--dither=0 --low-freq=60  # mine\n"})
    before = contents("data")
    for source in "data", output:
        loglin("features", source, output)
        expected = Mfcc(MfccOptions(dither=0, low_freq=60))(speech.astype("f4"), 0.9)
        np.testing.assert_array_equal(features_of(output)["u"], expected)
    assert before.items() <= contents("data").items()


def test_warps_against_kaldi(kaldi, loglin, speech):
    write({"data/spk2warp": "s 1.13\n", "data/utt2warp": "u 0.8\n"})
    loglin("features", "data", "data")
    maps = "--vtln-map=ark:data/spk2warp --utt2spk=ark:data/utt2spk"
    kaldi(f"compute-mfcc-feats --dither=0 {maps} scp:data/wav.scp ark:feats")
    np.testing.assert_allclose(features_of("data")["u"], dict(read_matrices("ark:feats"))["u"], atol=0.01)


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"data/conf/mfcc.conf": "--low-freq=60\n"}, ["--mfcc-config", "conf/mfcc.conf"]),
        ({"data/spk2warp": "s 0.9\n"}, ["--vtln"]),
    ],
)
def test_the_directorys_own_files_are_not_replaced(loglin, speech, files, options):
    write(files)
    before = contents("data")
    assert f"{next(iter(files))}: would be replaced" in loglin(
        "features", "data", "data", *options, fails=True
    )
    assert contents("data") == before


def test_a_configuration_that_it_wrote_is_replaced(loglin, speech):
    write({"wide.conf": "--num-ceps=20\n"})
    for options in [], [], ["--mfcc-config", "wide.conf"]:
        loglin("features", "data", "data", *options)
    assert describe_features("data").dim == MfccOptions.read("data/conf/mfcc.conf").num_ceps == 20


@pytest.mark.parametrize("vtln", [False, True])
def test_bad_recordings_and_segments_are_named_and_skipped(speech, caplog, vtln):
    bad = {"b1": "gone 0 1", "b2": "r 0 99", "b3": "r 1 1", "b4": "unlisted 0 1", "b5": "r 0 0.001"}
    segments = bad | {f"g{number}": "r 0 3" for number in range(6)}
    write({"data/wav.scp": "gone gone.wav\nr a.wav\n"})
    for name, value in ("segments", "{place}"), ("utt2spk", "{key}"), ("text", "a"), ("spk2gender", "f"):
        lines = (f"{key} {value.format(key=key, place=place)}\n" for key, place in segments.items())
        write({f"data/{name}": "".join(lines)})
    before, good = contents("data"), sorted(segments.keys() - bad.keys())
    for output in "out", "data":
        caplog.clear()
        assert extract_features("data", output, ExtractOptions(vtln=vtln)).skipped == 5
        assert list(features_of(output)) == good and all(f"skipped {key}: " in caplog.text for key in bad)
    for name in "segments", "utt2spk", "spk2utt", "text", "spk2gender", "cmvn.scp":
        assert list(read_keyed(f"out/{name}")) == good
    assert list(read_keyed("out/wav.scp")) == ["r"] and before.items() <= contents("data").items()


def test_the_record_follows_the_archive(loglin, speech):
    write({"data/wav.scp": "u a.wav\nv a.wav\n", "data/utt2spk": "u s\nv s\n", "other.conf": "--low-freq=60"})
    loglin("features", "data", "voiced", "--voicedness")
    loglin("features", "data", "other", "--voicedness", "--mfcc-config", "other.conf")
    voiced, other = (Path(name, "feats.scp").read_text().splitlines(True) for name in ("voiced", "other"))
    write(
        {"voiced/feats.scp": voiced[0], "subset/feats.scp": voiced[1], "both/feats.scp": voiced[0] + other[1]}
    )
    Path("voiced/conf/mfcc.conf").unlink()
    for name in "voiced", "subset":
        assert (found := describe_features(name)).voicedness and found.mfcc == MfccOptions(dither=0)
    with pytest.raises(InputError, match=r"mixes the features .* --low-freq is 60, not 20"):
        describe_features("both")
    with pytest.raises(InputError, match=r"other\.conf: did not make .* --low-freq is 60, not 20"):
        describe_features("subset", "other.conf")


def test_the_streamed_wav_report(loglin, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "fixtures/reports/streamed-wav")
    loglin("features", "data", tmp_path / "out", "--mfcc-config", "mfcc.conf")
    assert len(features_of(tmp_path / "out")["u1"]) == 98
