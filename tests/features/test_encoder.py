"""Small networks with random weights, which need the extra; and LOGLIN_TEST_ENCODER, which is downloaded."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.features import encoder as encoders
from loglin.features.audio import read_audio
from loglin.features.encoder import OVERLAP, WINDOW, Encoder, windows
from loglin.features.encoder_int8 import BLOCK, Int8Linear
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import compress_matrix, read_matrices, read_matrix
from loglin.kaldi.record import read_record
from loglin.kernels.simd import quantised

SIZES = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}
SIZES |= {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}


def save(folder, family, seed=0, **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(seed)
    model_class = getattr(transformers, encoders.MODEL_CLASSES[family])
    if family == "whisper":
        parts = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
        sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in parts.items()}
        tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
        settings = {"d_model": 128, "vocab_size": 8, "init_std": 0.1, **sizes, **tokens}
        transformers.WhisperFeatureExtractor().save_pretrained(folder)
    else:
        settings = SIZES | settings
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    model = model_class(model_class.config_class(**settings)).eval()
    model.save_pretrained(folder)
    return model


def normalised(states):
    states = states[0].detach().numpy()
    return (states - states.mean(axis=1, keepdims=True)) / states.std(axis=1, keepdims=True)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    save(folder, "whisper")
    return folder


@pytest.fixture(scope="module")
def speech(demo):
    return read_audio(demo / "samples/test00-00.flac").channel(0)


@pytest.fixture(scope="module")
def egs(demo, loglin, tmp_path_factory):
    """The demo corpus, in which the two recordings have alignments and a system of their own."""
    with contextlib.chdir(shutil.copytree(demo, tmp_path_factory.mktemp("encoder") / "egs")):
        loglin("am", "train", "data/train", "exp/tri2b_ali", "exp/mfcc", "--sweeps", 0.2, "--threads", 1)
        loglin("features", "data/samples", "data/mfcc")
        loglin("am", "align", "exp/mfcc", "data/lang", "data/mfcc", "exp/two_ali")
        shutil.copytree("exp/tri2b/graph", "exp/two/graph")
        return Path.cwd()


@pytest.mark.parametrize("frames", [1, WINDOW, WINDOW + 1, 2 * WINDOW, 12345])
def test_windows_cover_the_frames_and_only_neighbours_overlap(frames):
    found = np.array(windows(frames))
    assert (found[0, 0], found[-1, 1]) == (0, frames) and np.ptp(found, axis=1).max() <= WINDOW
    assert (found[:-1, 1] - found[1:, 0] == OVERLAP).all() and (found[2:, 0] >= found[:-2, 1]).all()


@pytest.mark.parametrize("shape", [(1, 3), (5, 4), (300, 40)])
def test_a_compressed_matrix_is_within_half_a_level(shape, tmp_path, kaldi):
    random = np.random.default_rng(0)
    matrix = (random.normal(size=shape) * random.uniform(0, 9, shape[1]) + 3).astype(np.float32)
    matrix[:, 1] = -2
    (tmp_path / "matrix").write_bytes(compress_matrix(matrix))
    bound = np.ptp(matrix, axis=0) / 510 + 2 * np.ptp(matrix) / 65535
    assert (np.abs(read_matrix(tmp_path / "matrix") - matrix) <= bound).all()
    kaldi("copy-matrix matrix copy", cwd=tmp_path)
    assert (np.abs(read_matrix(tmp_path / "copy") - matrix) <= bound).all()


def test_whispers_parts_give_what_its_own_forward_does(tmp_path, monkeypatch):
    model, transformers = save(tmp_path, "whisper"), sys.modules["transformers"]
    monkeypatch.setattr(encoders, "WINDOW", 1500)
    samples = np.random.default_rng(0).normal(size=480_080).astype(np.float32) / 10
    samples *= 1 + np.sin(np.arange(len(samples)) / 500, dtype=np.float32)
    inputs = transformers.WhisperFeatureExtractor()(samples[200:], sampling_rate=16000, return_tensors="pt")
    states = model.encoder(inputs.input_features, output_hidden_states=True).hidden_states
    found = Encoder(str(tmp_path), [2, 1], int8=False)(samples * 32768)
    assert error(found, np.hstack([normalised(states[1]), normalised(states[2])])) < 1e-3


@pytest.mark.parametrize("family", ["wav2vec2", "hubert", "wavlm"])
@pytest.mark.parametrize("stable", [False, True])  # XLS-R is wav2vec2 with that
def test_the_wav2vec_family_gives_its_hidden_states(family, stable, tmp_path, speech):
    model = save(tmp_path, family, do_stable_layer_norm=stable, initializer_range=0.2)
    inputs = sys.modules["torch"].from_numpy((speech - speech.mean()) / speech.std())[None]
    expected = [normalised(each) for each in model(inputs, output_hidden_states=True).hidden_states]
    found = Encoder(str(tmp_path), int8=False)(speech)
    assert error(found, expected[3]) < 0.01 and error(found, expected[2]) > 0.2
    assert error(Encoder(str(tmp_path))(speech), found) < 0.2


@pytest.mark.parametrize("frames", [1, BLOCK + 1])
def test_huge_constant_inputs_cost_the_8_bit_products_little(frames):
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    weights, typical, inputs = (random.normal(size=(rows, 70)).astype(np.float32) for rows in (9, 99, frames))
    typical[:, 3] += 500
    inputs[:, 3] += 500
    found = Int8Linear(weights, 2.0, typical)(torch.from_numpy(inputs[None]))[0].numpy()
    assert np.abs(found - (inputs.astype(float) @ weights.T + 2)).max() < 0.1 * 70**0.5


@pytest.mark.skipif(not quantised.FAST, reason="this CPU has no fast 8-bit products")
def test_8_bit_products_are_kept_only_if_accurate(whisper, speech, monkeypatch):
    exact = Encoder(str(whisper), int8=False)(speech)
    assert 0 < error(Encoder(str(whisper))(speech), exact) < 0.1
    monkeypatch.setattr("loglin.features.encoder_int8.MAX_ERROR", 1e-4)
    np.testing.assert_array_equal(Encoder(str(whisper))(speech), exact)


@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (399, 0), (400, 1), (719, 1), (720, 2), (16000, 49)])
def test_there_is_a_frame_for_every_two_of_kaldis(whisper, speech, samples, frames):
    assert Encoder(str(whisper))(speech[:samples]).shape == (frames, 128)


def test_windows_are_joined_without_a_seam(whisper, monkeypatch):
    """Each window gives the place of each frame in the audio, plus an offset of its own."""
    encoder, offsets = Encoder(str(whisper)), iter(range(100))
    monkeypatch.setattr(
        encoder, "_encode", lambda samples: np.tile(samples[::320, None] + next(offsets), 128)
    )
    found = encoder(np.arange(3000 * 320 + 80, dtype=np.float32) / 320)[:, 0] - np.arange(3000)
    assert (found[0], found[-1]) == (0, 3) and np.abs(np.diff(found)).max() < 1.2 / OVERLAP


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "can hold code"),
        (lambda folder: os.truncate(folder / "model.safetensors", 5000), "cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be loaded"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "bert"}'), "type bert"),
        (lambda folder: configure(folder, encoder_layers=3), "lacks weights"),
        (lambda folder: configure(folder, quantization_config={}), "quantised"),
        (lambda folder: index_a_pickle(folder), "can hold code"),
        (shutil.rmtree, "neither a folder nor"),
    ],
)
def test_a_bad_encoder_is_refused(whisper, tmp_path, damage, message):
    damage(shutil.copytree(whisper, tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        Encoder(str(tmp_path / "copy"))


def index_a_pickle(folder):
    (folder / "model.safetensors").rename(folder / "model-00001-of-00001.safetensors")
    (folder / "pytorch_model.bin").touch()
    (folder / encoders.INDEX).write_text(
        json.dumps({"weight_map": {"encoder.conv1.bias": "pytorch_model.bin"}})
    )


def test_shards_are_read(whisper, tmp_path, speech):
    save(tmp_path, "whisper").save_pretrained(tmp_path, max_shard_size="500KB")
    (tmp_path / "model.safetensors").unlink(missing_ok=True)
    np.testing.assert_array_equal(Encoder(str(tmp_path))(speech), Encoder(str(whisper))(speech))


def test_other_settings_make_another_encoder(whisper, tmp_path):
    folder, original = shutil.copytree(whisper, tmp_path / "copy"), Encoder(str(whisper)).description
    configure(folder)
    assert not Encoder(str(folder)).description.differences(original)
    configure(folder, encoder_attention_heads=4)
    assert Encoder(str(folder)).description.differences(original)


def configure(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_code_beside_the_weights_is_not_run(whisper, tmp_path):
    folder = shutil.copytree(whisper, tmp_path / "copy")
    (folder / "own.py").write_text("raise SystemExit('it ran')")
    configure(folder, auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    assert Encoder(str(folder)).description.dim == 128


def test_a_name_that_the_user_did_not_give_is_not_downloaded(whisper, monkeypatch):
    def hub(*_, local_files_only=False, **__):
        assert local_files_only
        raise FileNotFoundError

    monkeypatch.setattr("huggingface_hub.snapshot_download", hub)
    with pytest.raises(InputError, match="is not on this machine"):
        Encoder("some/encoder@0123", download=False)


def test_the_command_writes_a_data_directory(loglin, whisper, speech, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)
    output, features = tmp_path / "out", ["features", "data/samples", tmp_path / "out"]
    loglin(*features, "--encoder", whisper, "--layer", 2, "--layer", 1)
    stored, exact = dict(DataDir(output).features()), Encoder(str(whisper), [1, 2])(speech)
    assert error(stored["test00-00"], exact) < 0.01
    assert (output / "feats.ark").stat().st_size < 1.1 * sum(each.size for each in stored.values())
    record = read_record(output)
    checksum = hashlib.sha256((whisper / "model.safetensors").read_bytes()).hexdigest()
    assert (record.front_end["checksum"], record.front_end["layers"]) == (checksum, [1, 2])
    assert record.frame_shift == DataDir(output).frame_shift() == 0.02

    assert "layers 1 to 2" in loglin(*features, "--encoder", whisper, "--layer", 3, fails=True)
    assert "needs an --encoder" in loglin(*features, "--layer", 1, fails=True)
    assert "MFCCs" in loglin(*features, "--encoder", whisper, "--voicedness", fails=True)


def test_the_libraries_print_nothing(whisper, demo, tmp_path):
    command = [sys.executable, "-m", "loglin", "-q", "features", "data/samples", tmp_path / "out"]
    done = subprocess.run([*command, "--encoder", whisper], cwd=demo, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_stopped_run_goes_on_to_the_same_result(loglin, whisper, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)
    options, calls, encode = ["--encoder", whisper, "--threads", 1], [], Encoder.__call__
    loglin("features", "data/samples", tmp_path / "whole", *options, "--threads", 2)

    def counted(self, samples):
        calls.append(len(samples))
        if len(calls) == 2:  # what a kill would leave
            shutil.copytree(tmp_path / "first/.encoding", tmp_path / "killed/.encoding")
        return encode(self, samples)

    monkeypatch.setattr(Encoder, "__call__", counted)
    monkeypatch.setattr("loglin.features.encoder_resume.MINUTES", 0)
    loglin("features", "data/samples", tmp_path / "first", *options)
    shutil.copytree(tmp_path / "killed", tmp_path / "other")
    loglin("features", "data/samples", tmp_path / "killed", *options)
    assert calls[2:] == [calls[1]] and not (tmp_path / "killed/.encoding").exists()
    assert (tmp_path / "killed/feats.ark").read_bytes() == (tmp_path / "whole/feats.ark").read_bytes()
    loglin("features", "data/samples", tmp_path / "other", *options, "--layer", 1)
    assert calls[3:] == calls[:2]


def test_jobs_give_what_one_command_does(loglin, kaldi_scripts, whisper, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "egs"))
    Path("utils").symlink_to(kaldi_scripts / "utils")
    Path("path.sh").write_text(f"export PATH=$PWD/utils:{Path(sys.executable).parent}:$PATH LC_ALL=C\n")
    loglin("features", "data/samples", "data/samples", "--encoder", whisper)
    loglin("features", "data/samples", "whole", "--encoder", whisper, "--layer", 1)
    script = [demo.parent / "recipes/steps/features.sh", "--nj", "2", "--encoder", whisper, "--layer", "1"]
    subprocess.run([*script, "data/samples", "parts"], check=True)
    assert read_record("parts").front_end == read_record("whole").front_end
    assert set(os.listdir("parts")) == {*os.listdir("whole"), "log"}
    for name in os.listdir("whole"):
        if name in ("feats.scp", "cmvn.scp"):
            np.testing.assert_equal(*(dict(read_matrices(Path(each, name))) for each in ("parts", "whole")))
        elif name != "loglin.json":
            assert Path("parts", name).read_bytes() == Path("whole", name).read_bytes()


@pytest.mark.parametrize("pretrained", [False, True])
def test_from_audio_to_words(loglin, egs, whisper, tmp_path, monkeypatch, pretrained):
    """The model learns the two recordings by heart, which it can only if every frame is in its place."""
    if not (name := os.environ.get("LOGLIN_TEST_ENCODER") if pretrained else whisper):
        pytest.skip("LOGLIN_TEST_ENCODER is not set")
    monkeypatch.chdir(egs)
    sets = ["--system", "two", "--train", "samples", "--dev", "samples", "--test", "", "--stop-stage", 2]
    training = ["--am-options", "--no-early-stopping --sweeps 20", "--threads", 1]
    loglin("recipe", "--egs", ".", "--work", tmp_path, "--encoder", name, *sets, *training)
    model, graph = tmp_path / "am", "exp/tri2b/graph"
    loglin("score", "data/samples", graph, lattices := tmp_path / "decode/loglin_first_samples")
    assert (lattices / "scoring_kaldi/best_wer").read_text().startswith("%WER 0.00")

    audio = ["samples/test00-00.flac", "samples/test01-00.flac"]
    heard = loglin("transcribe", model, graph, *audio).split()
    assert SequenceMatcher(None, heard, Path("data/samples/text").read_text().split()).ratio() > 0.7
    ours, mfcc = (
        json.loads(loglin("transcribe", each, graph, audio[0], "--json"))["words"][-1]["end"]
        for each in (model, "exp/mfcc")
    )
    assert ours == pytest.approx(mfcc, abs=0.15)  # a wrong frame shift would halve or double it

    save(other := tmp_path / "other", "whisper", seed=1)
    assert "was trained on layer" in loglin(
        "transcribe", model, graph, *audio, "--encoder", other, fails=True
    )
    loglin("features", "data/samples", tmp_path / "wrong", "--encoder", other)
    for data, cause in (tmp_path / "wrong", "they are from layer 2"), ("data/mfcc", "they are MFCCs"):
        assert cause in loglin("decode", model, graph, data, tmp_path / "no", fails=True)
    assert "not MFCCs" in loglin("decode", "exp/mfcc", graph, tmp_path / "wrong", tmp_path / "no", fails=True)
