"""Wide features and other frame rates, made from the demo's MFCCs as another tool might make them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from loglin.acoustic import memory_plan
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.wide import frame_ratio
from loglin.decode.corpus import DecodeOptions
from loglin.features.discriminant import discriminant_projection
from loglin.features.pipeline import FeaturePipeline
from loglin.features.transforms import resample_frames
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.kaldi.record import read_record
from loglin.optim.methods import OPTIMIZERS

DIM = 128


def write_data(directory, source, matrices):
    directory.mkdir(parents=True)
    for name in ("utt2spk", "text"):
        if (source / name).exists():
            shutil.copy(source / name, directory)
    with matrix_writer(f"ark,scp:{directory}/other.ark,{directory}/feats.scp") as write:
        for key, matrix in matrices:
            write(key, matrix)
    return directory


def widened(features, dim=DIM):
    """A random network of one layer."""
    weights = np.random.default_rng(0).normal(size=(features.shape[1], dim)) / features.shape[1] ** 0.5
    return np.tanh(features @ weights / 2).astype(np.float32)


def cross_entropy(loglin, model, data, ali):
    return json.loads(loglin("am", "evaluate", model, data, ali, "--json"))["cross_entropy"]


@pytest.fixture
def wide(system):
    """The tiny system's features, wide and at half their rate."""
    matrices = ((key, widened(matrix[::2])) for key, matrix in system.features.items())
    return write_data(system.root / "data/wide", system.data, matrices)


@pytest.mark.parametrize("ratio", [1, 2, 3, 4, 8, 1 / 2, 4 / 3, 5 / 2, 8 / 5])
def test_the_lengths_show_the_frame_rate(ratio):
    aligned = np.random.default_rng(0).integers(150, 1500, 16)
    for rounded in (np.floor, np.ceil):
        assert frame_ratio(rounded(aligned / ratio), aligned) == pytest.approx(ratio)
    assert frame_ratio(aligned[::-1], aligned) == 1


@pytest.mark.parametrize("ratio", [2, 0.5, 4 / 3])
def test_frames_are_interpolated_linearly(ratio):
    features = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
    places = np.arange(round(12 * ratio)) / ratio
    expected = np.column_stack([np.interp(places, np.arange(12), column) for column in features.T])
    np.testing.assert_allclose(resample_frames(features, ratio), expected, atol=1e-6)


def test_the_projection_is_lda_with_each_direction_at_its_share_of_variance():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=4000)
    frames = (random.normal(size=(5, 8))[labels] + random.normal(size=(4000, 8)) + 100).astype(np.float32)
    blocks = zip(np.split(frames, 8), np.split(labels, 8), strict=True)
    matrix = discriminant_projection(blocks, 6, 4)
    projected = frames @ matrix[:, :-1].T + matrix[:, -1]
    theirs = LinearDiscriminantAnalysis().fit_transform(frames, labels)
    np.testing.assert_allclose(np.abs(np.corrcoef(projected.T, theirs.T)[:4, 4:]), np.eye(4), atol=0.01)
    np.testing.assert_allclose(projected.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(projected.var(axis=0), 1 - 1 / theirs.var(axis=0), rtol=0.02)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimiser_learns(loglin, system, wide, optimizer):
    loglin("am", "train", wide, system.ali, system.model, "--optimizer", optimizer, "--threads", 1)
    model = AcousticModel.load(system.model)
    assert (model.pipeline.frame_ratio, model.classifier.feature_map.header()) == (2, ["linear"])
    assert cross_entropy(loglin, system.model, wide, system.ali) < 0.6 * np.log(8)


def test_interpolated_frames_are_left_out_of_plentiful_data(loglin, system, wide, monkeypatch):
    def frames(name):
        loglin("am", "train", wide, system.ali, system.root / name, "--no-early-stopping", "--threads", 1)
        assert cross_entropy(loglin, system.root / name, wide, system.ali) < 0.6 * np.log(8)
        return AcousticModel.load(system.root / name).training["frames"]

    scarce = frames("scarce")
    monkeypatch.setattr("loglin.features.pipeline.SCARCE_FRAMES", scarce - 1)
    assert frames("plentiful") == pytest.approx(scarce / 2, rel=0.03)


def test_a_cache_on_disk_and_ranks_train_as_well(loglin, system, wide, mpiexec, monkeypatch, caplog):
    def trained(name):
        return json.loads(loglin("am", "evaluate", system.root / name, wide, system.ali, "--json"))[
            "frame_error"
        ]

    train = ["am", "train", wide, system.ali]
    loglin(*train, system.root / "plain")
    done = mpiexec("-m", "loglin", *train, system.root / "ranks", "--threads", 1)
    assert done.returncode == 0, done.stderr
    cached = []
    monkeypatch.setattr(memory_plan.MemoryPlan, "_reserve", lambda *_: cached.append(True) or (0, 0))
    loglin(*train, system.root / "cached")
    assert cached
    assert [trained("ranks"), trained("cached")] == pytest.approx([trained("plain")] * 2, abs=0.03)


def test_narrow_features_at_another_rate_keep_the_second_order(loglin, system):
    system.features = {key: matrix[::2] for key, matrix in system.features.items()}
    loglin("am", "train", system.write().data, system.ali, system.model, "--threads", 1)
    model = AcousticModel.load(system.model)
    assert (model.pipeline.frame_ratio, model.classifier.feature_map.header()[-1]) == (2, "quadratic")
    assert cross_entropy(loglin, system.model, system.data, system.ali) < 0.6 * np.log(8)


def test_many_lda_dimensions_do_not_make_mfccs_wide(loglin, system):
    dim = next(iter(system.features.values())).shape[1]
    options = ["--lda-dim", 101, "--lda-context", 60 // dim + 1, "--sweeps", 0, "--threads", 1]
    loglin("am", "train", system.data, system.ali, system.model, *options)
    model = AcousticModel.load(system.model)
    assert not model.pipeline.is_wide and model.classifier.feature_map.header()[-1] == "quadratic"


def test_data_at_another_frame_shift_than_the_models_is_refused(loglin, system, wide):
    (wide / "frame_shift").write_text("0.02\n")
    loglin("am", "train", wide, system.ali, system.model, "--threads", 1)
    assert read_record(system.model).frame_shift == 0.01
    (wide / "frame_shift").write_text("0.01\n")
    assert "takes them 0.02 s apart" in loglin(
        "am", "forward", system.model, wide, "ark:/dev/null", fails=True
    )


@pytest.mark.parametrize("stated", [False, True])
def test_mfccs_at_half_the_rate_are_not_those_of_the_egs_directory(
    loglin, demo, tmp_path, monkeypatch, stated
):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "egs"))
    halved = ((key, each[::2]) for key, each in DataDir("data/dev").features())
    data = write_data(Path("data/half_mfcc"), Path("data/dev"), halved)
    shutil.copy("data/dev/cmvn.scp", data)
    if stated:
        (data / "frame_shift").write_text("0.02\n")
    shutil.copy("exp/tri2b_ali/final.mdl", "exp/tri2b_ali_dev")
    loglin("am", "train", data, "exp/tri2b_ali_dev", "exp/half", "--sweeps", 0, "--threads", 1)
    assert AcousticModel.load("exp/half").pipeline.front_end is None
    assert read_record("exp/half").frame_shift == (0.01 if stated else None)


def test_what_cannot_be_done_is_refused(loglin, system, wide):
    train = ["am", "train", wide, system.ali, system.model]
    assert "at most the 384 dimensions" in loglin(*train, "--lda-dim", 385, fails=True)
    cut = write_data(system.root / "cut", system.data, ((key, np.ones((3, DIM))) for key in system.features))
    assert "lengths" in loglin("am", "train", cut, system.ali, system.model, fails=True)
    assert not system.model.exists()


def test_kaldis_own_graph_decodes_and_aligns_at_its_own_rate(loglin, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)
    pipeline = FeaturePipeline.from_directory("exp/tri2b_ali")
    for name in ("train", "dev"):
        features = pipeline.read(DataDir(f"data/{name}"))
        write_data(
            tmp_path / name, demo / "data" / name, ((key, widened(each[::2])) for key, each in features)
        )
    (tmp_path / "dev/frame_shift").write_text("0.02\n")
    model, dev, lattices = tmp_path / "model", tmp_path / "dev", tmp_path / "decode"
    loglin("am", "train", tmp_path / "train", "exp/tri2b_ali", model, "--threads", 1)
    assert not (model / "gmm.mdl").exists()

    loglin("decode", model, "exp/tri2b/graph", dev, lattices, "--beam", 10, "--lattice-beam", 4)
    assert (read_record(lattices).frame_shift, read_record(lattices).acoustic_scale) == (0.01, 0.14)
    loglin("score", "data/dev", "exp/tri2b/graph", lattices)
    assert float((lattices / "scoring_kaldi/best_wer").read_text().split()[1]) < 35

    loglin("am", "align", model, "data/lang", dev, tmp_path / "ali")
    loglin("am", "train", "data/dev", tmp_path / "ali", tmp_path / "mfcc", "--sweeps", 0, "--threads", 1)
    loglin("am", "forward", model, dev, f"ark:{tmp_path}/scores")
    pdfs, scores = AcousticModel.load(model).transitions.pdf, dict(read_matrices(tmp_path / "scores"))
    ours, theirs = (
        dict(read_alignments(each / "ali.1.gz")) for each in (tmp_path / "ali", demo / "exp/tri2b_ali_dev")
    )
    assert all(
        len(scores[key]) == len(ids) and len(ids) - len(theirs[key]) in (0, 1) for key, ids in ours.items()
    )
    same = np.concatenate([pdfs[ours[key][: len(ids)]] == pdfs[ids] for key, ids in theirs.items()])
    assert same.mean() > 0.7

    before = cross_entropy(loglin, model, dev, tmp_path / "ali")
    loglin("am", "train", dev, tmp_path / "ali", tmp_path / "more", "--initial", model, "--no-early-stopping")
    assert cross_entropy(loglin, tmp_path / "more", dev, tmp_path / "ali") < before


def test_the_search_suits_the_model_unless_it_is_given():
    given = DecodeOptions(beam=15, lattice_beam=0).resolved(wide=True)
    assert (given.beam, given.lattice_beam, given.max_active, given.acoustic_scale) == (15, 0, 3000, 0.14)
    usual = DecodeOptions().resolved()
    assert (usual.beam, usual.lattice_beam, usual.max_active, usual.acoustic_scale) == (15, 8, 6000, 0.1)
