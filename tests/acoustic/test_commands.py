import json
import logging
import shutil

import numpy as np
import pytest

from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training_data import Sources, TrainingData
from loglin.acoustic.utterances import AlignedUtterances
from loglin.features.pipeline import FeaturePipeline, write_fmllr
from loglin.kaldi.alignment import alignment_writer
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer, read_matrices, read_matrix
from loglin.kaldi.transitions import read_transition_model
from loglin.optim.methods import OPTIMIZERS


@pytest.fixture
def evaluate(system, loglin):
    return lambda: json.loads(loglin("am", "evaluate", system.model, system.data, system.ali, "--json"))


def forward(system, loglin, *options):
    loglin("am", "forward", system.model, system.data, f"ark:{system.root}/out.ark", *options)
    return np.concatenate([scores for _, scores in read_matrices(system.root / "out.ark")])


def history(system):
    return [json.loads(line) for line in (system.model / "history.jsonl").read_text().splitlines()]


def test_forward_gives_the_evaluated_posteriors_over_the_priors(system, train, evaluate, loglin):
    train("--no-early-stopping")
    labels = (np.concatenate(list(system.alignments.values())) - 1) // 2
    likelihoods = forward(system, loglin)
    posteriors = likelihoods + np.log(np.bincount(labels) / len(labels))
    np.testing.assert_allclose(np.exp(posteriors).sum(axis=1), 1, atol=1e-4)
    expected = {
        "cross_entropy": -posteriors[np.arange(len(labels)), labels].mean(),
        "frame_error": np.mean(posteriors.argmax(axis=1) != labels),
        "frames": len(labels),
    }
    assert evaluate() == pytest.approx(expected, abs=1e-4)
    assert expected["frame_error"] < 0.2
    assert np.abs(forward(system, loglin, "--quick") - likelihoods).mean() < 0.1
    assert (system.model / "tree").read_text() == "a tree\n"


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimiser_learns_under_the_papers_preset(system, train, optimizer):
    train("--preset", "paper", "--optimizer", optimizer, "--sweeps", 4, "--order", 1)
    records = history(system)
    assert records[0]["objective"] == pytest.approx(np.log(8))
    assert records[-1]["sweep"] == 4
    assert records[-1]["objective"] < 0.8 * np.log(8)


def test_a_seed_decides_the_model(system, train):
    def parameters(*options):
        train(*options)
        return AcousticModel.load(system.model).classifier.parameters

    first = parameters()
    np.testing.assert_array_equal(parameters("--threads", 3), first)
    assert not np.array_equal(parameters("--seed", 1), first)


def test_held_out_frames_are_whole_speakers(system):
    transitions = read_transition_model(system.ali / "final.mdl")
    utterances = AlignedUtterances.read(system.data, system.ali, FeaturePipeline(), transitions)
    speakers = np.repeat(utterances.speakers, utterances.lengths)
    kept, held = (
        set(speakers[np.isin(utterances.frames.starts, part.starts)]) for part in utterances.hold_out(0)
    )
    assert held
    assert not held & kept
    assert len(held | kept) == 20


def test_training_sees_the_features_that_decoding_sees(system):
    affine = np.random.default_rng(0).normal(size=(5, 13 * 4 + 1)).astype(np.float32)
    transitions = read_transition_model(system.ali / "final.mdl")
    for pipeline in (
        FeaturePipeline(norm_vars=True),
        FeaturePipeline(left_context=1, right_context=2, matrix=affine),
    ):
        frames = AlignedUtterances.read(system.data, system.ali, pipeline, transitions).frames
        utterances = [features for _, features in pipeline.read(DataDir(system.data))]
        expected = np.concatenate([utterances[index] for index in np.random.default_rng(0).permutation(40)])
        np.testing.assert_allclose(frames.sample(len(frames)), expected, atol=1e-4)


def test_fmllr_transforms_are_used_and_then_estimated(system, train, evaluate, loglin):
    with matrix_writer(system.ali / "trans.1") as write:
        for speaker in range(20):
            write(f"s{speaker:02}", -np.eye(39, 40, dtype=np.float32))
    train()
    assert evaluate()["frame_error"] < 0.2
    given = forward(system, loglin, "--transform-dir", system.ali)
    assert np.mean(forward(system, loglin).argmax(axis=1) == given.argmax(axis=1)) > 0.8


def test_an_estimated_lda_goes_into_the_model_directory(system, train, evaluate):
    train("--lda-dim", 7, "--lda-context", 1)
    pipeline = FeaturePipeline.from_directory(system.model)
    assert (pipeline.matrix.shape, pipeline.context) == ((7, 39), (1, 1))
    assert evaluate()["frame_error"] < 0.25
    train()
    assert FeaturePipeline.from_directory(system.model).matrix is None


def test_continuing_starts_where_the_model_ended(system, train, evaluate):
    train("--start", "zero", "--sweeps", 0.2, "--no-early-stopping")
    before = evaluate()["cross_entropy"]
    train("--initial", system.model, "--sweeps", 0, "--no-early-stopping")
    assert evaluate()["cross_entropy"] == pytest.approx(before, abs=1e-3)
    train("--initial", system.model, "--no-early-stopping")
    assert evaluate()["cross_entropy"] < before - 0.05


def test_an_unseen_state_keeps_its_column_and_never_wins(system, train, loglin, caplog):
    system.set_tree(system.ali, [0, 1, 2, 3, 4, 5, 6, 9])
    train()
    assert "2 of 10 states have no training frames" in caplog.text
    scores = forward(system, loglin)
    assert np.isfinite(scores).all()
    assert scores[:, 7:9].max() <= -100


def test_utterances_that_do_not_join_are_named(system, train, evaluate, caplog):
    total = sum(map(len, system.features.values()))
    lost = len(system.alignments.pop("s00-0")) + len(system.alignments["s00-1"]) + 2
    system.features["s00-1"] = system.features["s00-1"][:20]
    system.features["s01-2"] = system.features["s01-2"][:-2]
    system.write()
    train()
    assert "skipped s00-0" in caplog.text
    assert f"s00-1: 20 frames of features, but {len(system.alignments['s00-1'])}" in caplog.text
    assert evaluate()["frames"] == total - lost


def cut_short(system):
    system.features = {key: features[:-20] for key, features in system.features.items()}


def unaligned(system):
    system.alignments = {f"other-{key}": ids for key, ids in system.alignments.items()}


def with_nan(system):
    system.features["s02-4"][3, 1] = np.nan


def with_large_id(system):
    system.alignments["s02-4"][3] = 17


def with_foreign_ids(system):
    system.alignments = {key: (ids + 1) % 16 + 1 for key, ids in system.alignments.items()}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "40 of the 40 utterances"),
        (unaligned, "have no alignment, such as s00-0"),
        (with_nan, "frame 3 holds NaN"),
        (with_large_id, "key s02-4: has transition-ids outside 1 to 16"),
        (with_foreign_ids, "from another tree"),
    ],
)
def test_bad_data_gets_one_error_and_leaves_nothing(system, train, damage, message):
    damage(system)
    system.write()
    assert message in train(fails=True)
    assert not system.model.exists()


def test_a_chain_models_alignments_are_named(chain, demo, loglin, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)
    ali = tmp_path / "ali"
    with alignment_writer(ali / "ali.1.gz") as write:
        for key, features in DataDir("data/dev").features():
            write(key, np.full(len(features) // 3, 2, np.int32))
    shutil.copy(chain / "final.mdl", ali)
    assert "reduced frame rate" in loglin("am", "train", "data/dev", ali, tmp_path / "am", fails=True)


def test_another_tree_is_refused(system, train, loglin):
    train()
    for directory in (system.ali, system.model):
        system.set_tree(directory, reversed(range(8)))
        error = loglin("am", "evaluate", system.model, system.data, system.ali, fails=True)
        assert f"{directory}/final.mdl: is from another tree" in error


def test_alignments_without_a_model_are_read_with_the_models_own(system, train, evaluate):
    train()
    expected = evaluate()
    (system.ali / "final.mdl").unlink()
    assert evaluate() == expected


def test_a_kaldi_model_is_not_overwritten(system, train):
    shutil.copytree(system.ali, system.model)
    assert "is a Kaldi alignment directory" in train(fails=True)


@pytest.mark.parametrize(
    ("archive", "config", "cmvn", "message"),
    [
        ("raw_mfcc_train.1.ark", "--dither=0 # as usual\r\n", "", "warping the MFCCs"),
        ("raw_plp_train.1.ark", "", "", "not known to hold MFCCs"),
        ("raw_mfcc_train.1.ark", "--num-ceps=20", "", "not known to hold MFCCs"),
        ("raw_mfcc_train.1.ark", "", "--norm-vars=true", "normalises only the means"),
    ],
)
def test_warps_are_never_applied_blindly(system, caplog, archive, config, cmvn, message):
    system.write(archive)
    (system.root / "conf").mkdir()
    (system.root / "conf/mfcc.conf").write_text(config)
    (system.ali / "cmvn_opts").write_text(cmvn)
    with caplog.at_level(logging.INFO, "loglin"):
        data = TrainingData.read(Sources(system.data, system.ali), TrainOptions())
        warped = data.warped(TrainOptions())
    assert message in caplog.text
    assert (len(warped.projections.matrices) > 1) == message.startswith("warping")
    assert len(data.held_out.projections.matrices) == 1


def test_the_model_keeps_the_configuration_of_its_front_end(system, train):
    (system.root / "named.conf").write_text("--dither=0\n")
    train("--no-warps", "--mfcc-config", system.root / "named.conf")
    assert (system.model / "mfcc.conf").read_text() == "--dither=0\n"


def test_a_named_configuration_must_fit(system, train):
    (system.root / "mfcc.conf").write_text("--num-ceps=20\n")
    assert "gives 20 cepstra" in train("--mfcc-config", system.root / "mfcc.conf", fails=True)


@pytest.mark.parametrize(("order", "binary"), [(2, True), (1, False)])
def test_nnet3_computes_the_same_likelihoods(system, train, loglin, kaldi, order, binary):
    kaldi(f"copy-transition-model --binary={str(binary).lower()} final.mdl final.mdl", cwd=system.ali)
    train("--order", order)
    loglin("am", "export", system.model, "--output", system.root / "nnet3.mdl")
    kaldi(
        "apply-cmvn --utt2spk=ark:data/train/utt2spk scp:data/train/cmvn.scp scp:data/train/feats.scp ark:- |"
        "add-deltas ark:- ark:- | nnet3-compute --use-gpu=no --use-priors=true nnet3.mdl ark:- ark:kaldi.ark",
        cwd=system.root,
    )
    theirs = np.concatenate([scores for _, scores in read_matrices(system.root / "kaldi.ark")])
    np.testing.assert_allclose(theirs, forward(system, loglin), atol=1e-3)


def test_export_refuses_clusters_by_name(system, train, loglin):
    train("--clusters", 4)
    assert "'clusters' cannot be exported" in loglin(
        "am", "export", system.model, "--output", system.root / "x", fails=True
    )


@pytest.mark.parametrize("name", ["final.mdl", "final.loglin", "tree"])
def test_export_spares_the_model(system, train, loglin, name):
    train()
    before = (system.model / name).read_bytes()
    assert "is an input too" in loglin(
        "am", "export", system.model, "--output", system.model / name, fails=True
    )
    assert (system.model / name).read_bytes() == before


@pytest.mark.parametrize(
    ("prefix", "name"),
    [
        ("ark:", "raw_mfcc_train.1.ark"),
        ("ark,t:", "cmvn.ark"),
        ("ark:", "model/final.loglin"),
        ("ark,scp:out.ark,", "data/train/feats.scp"),
    ],
)
def test_forward_spares_its_inputs(system, train, loglin, monkeypatch, prefix, name):
    train()
    monkeypatch.chdir(system.root)
    before = (system.root / name).read_bytes()
    assert "is an input too" in loglin("am", "forward", system.model, system.data, prefix + name, fails=True)
    assert (system.root / name).read_bytes() == before


def test_alignments_without_a_model_keep_their_tree(system, train):
    system.model.mkdir()
    (system.model / "tree").write_text("another tree")
    assert "is a Kaldi model directory" in train(fails=True)
    assert (system.model / "tree").read_text() == "another tree"


def test_continuing_keeps_the_features_and_says_so(system, train):
    train("--order", 1)
    assert "--clusters 4 cannot change" in train("--initial", system.model, "--clusters", 4, fails=True)
    assert "--no-normalise cannot change" in train("--initial", system.model, "--no-normalise", fails=True)
    train("--initial", system.model)
    assert AcousticModel.load(system.model).training["order"] == 1


def test_a_missing_configuration_is_an_error_without_warps_too(system, train):
    assert "absent: No such file" in train("--no-warps", "--mfcc-config", system.root / "absent", fails=True)


def test_compare_writes_its_table_and_plot(system, loglin):
    options = (
        "--optimizers",
        "slm,rprop-float32",
        "--sweeps",
        2,
        "--iterations",
        4,
        "--frames",
        500,
        "--lda-dim",
        3,
    )
    table = loglin("am", "compare", system.data, system.ali, system.model, *options)
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert [row[:2] for row in rows] == [
        ["slm", "1"],
        ["slm", "2"],
        ["rprop-float32", "2"],
        ["rprop-float32", "4"],
    ]
    assert float(rows[3][3]) < float(rows[2][3]) < np.log(8)
    assert "CPU seconds" in (system.model / "objective.svg").read_text()


def test_compare_asks_for_the_dev_transforms_before_it_trains(demo, loglin, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)
    ali = shutil.copytree("exp/tri2b_ali", tmp_path / "ali")
    identity = np.eye(dim := len(read_matrix(ali / "final.mat")), dim + 1, dtype=np.float32)
    write_fmllr(ali, dict.fromkeys(DataDir("data/train").speakers.values(), identity))
    (ali / "trans.2").touch()
    decoding = "--dev-data", "data/dev", "--graph-dir", "exp/tri2b/graph"
    message = loglin("am", "compare", "data/train", ali, tmp_path / "out", *decoding, fails=True)
    assert "--dev-data needs its --transform-dir" in message


def test_compare_decodes_for_its_wer_columns(demo, loglin, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)
    subset = "--optimizers", "sgd", "--sweeps", 2, "--frames", 20000, "--lda-dim", 20, "--batch-size", 200
    decoding = "--dev-data", "data/dev", "--graph-dir", "exp/tri2b/graph", "--utterances", 2
    loglin("am", "compare", "data/train", "exp/tri2b_ali", tmp_path, *subset, *decoding, "--threads", 1)
    points = [json.loads(line) for line in (tmp_path / "points.jsonl").read_text().splitlines()]
    rates = [point["wer"] for point in points if point["in_table"]]
    assert len(rates) == 4
    assert min(rates) < min(max(rates), 20)


def test_the_default_model_beats_the_gmm_on_the_demo(demo, loglin, tmp_path, monkeypatch):
    def word_error_rate(lattices):
        return float(loglin("score", "data/dev", "exp/tri2b/graph", lattices, "--threads", 1).split()[1])

    monkeypatch.chdir(demo)
    model, ours = tmp_path / "model", tmp_path / "decode"
    loglin("am", "train", "data/train", "exp/tri2b_ali", model, "--threads", 1)
    loglin("decode", model, "exp/tri2b/graph", "data/dev", ours, "--threads", 1)
    gmm = shutil.copytree("exp/tri2b", tmp_path / "tri2b") / "decode_dev"
    assert word_error_rate(ours) < word_error_rate(gmm) - 1
