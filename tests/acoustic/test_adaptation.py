"""Speaker adaptation, on speakers who distort their features and on the demo corpus."""

import json
import logging
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from loglin.acoustic import adaptive_training, memory_plan
from loglin.acoustic.inference import evaluate
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training import Sources, train
from loglin.acoustic.utterances import AlignedUtterances
from loglin.errors import LoglinError
from loglin.features.pipeline import read_fmllr, write_fmllr
from loglin.features.transforms import transform
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.kaldi.outputs import DECODING, new_directory
from loglin.kaldi.symbols import read_symbols
from loglin.linear.checkpointer import Checkpointer
from loglin.linear.frames import Frames

GRAPH = "exp/tri2b/graph"
SMALL = {"adapt": True, "lda_dim": 6, "lda_context": 0, "sweeps": 1, "threads": 1}


def trained(system, name="model", initial=None, **settings):
    options = TrainOptions(**SMALL | settings)
    return train(Sources(system.data, system.ali), system.root / name, options, initial)[0]


def assert_same_adapters(found, expected, tolerance=1e-4):
    for name, array in expected.adapter.arrays().items():
        np.testing.assert_allclose(found.adapter.arrays()[name], array, atol=tolerance, rtol=0, err_msg=name)


@pytest.fixture
def distorted(system):
    """Four speakers, whose utterances alternate, each with an affine distortion."""
    random = np.random.default_rng(1)
    maps = np.eye(13) + 0.15 * random.normal(size=(4, 13, 13)), 0.8 * random.normal(size=(4, 13))
    names = [(f"s{n % 4:02}-{n}", key) for n, key in enumerate(list(system.features) * 5)]
    system.alignments = {new: system.alignments[key] for new, key in names}
    system.features = {
        new: (system.features[key] @ maps[0][n % 4] + maps[1][n % 4]).astype(np.float32)
        for n, (new, key) in enumerate(names)
    }
    return system.write()


def test_distortions_are_undone_without_labels(distorted):
    models = (trained(distorted, str(adapt), adapt=adapt, lda_dim=13, order=1) for adapt in (False, True))
    plain, adapted = (evaluate(model, distorted.data, distorted.ali).cross_entropy for model in models)
    assert adapted < 0.9 * plain


def test_the_bigram_counts_the_alignments(distorted):
    expected = np.eye(8)
    for ids in distorted.alignments.values():
        np.add.at(expected, ((ids[:-1] - 1) // 2, (ids[1:] - 1) // 2), 1)
    before, after, counts = trained(distorted).adapter.bigram.T
    found = np.zeros((8, 8))
    found[before, after] = counts
    assert (found >= expected).all()
    assert (found - expected).sum() < len(distorted.alignments)  # from one utterance to the next


def test_threads_and_a_cache_on_disk_change_nothing(distorted, monkeypatch, caplog):
    expected = trained(distorted)
    assert_same_adapters(trained(distorted, threads=3), expected, 0)
    monkeypatch.setattr(memory_plan.MemoryPlan, "_reserve", lambda *_: (0, 0))
    with caplog.at_level(logging.INFO, "loglin"):
        assert_same_adapters(trained(distorted), expected)
    assert caplog.text.count("go to a cache") == 2


def test_ranks_estimate_what_one_process_does_even_if_one_has_no_speaker(distorted, mpiexec):
    flags = "--adapt", "--lda-dim", 6, "--lda-context", 0, "--sweeps", 1, "--threads", 1
    for name in ("four speakers", "one"):
        done = mpiexec(
            "-m", "loglin", "am", "train", distorted.data, distorted.ali, distorted.root / name, *flags
        )
        assert done.returncode == 0, done.stderr
        assert_same_adapters(AcousticModel.load(distorted.root / name), trained(distorted))
        (distorted.data / "utt2spk").write_text("".join(f"{key} s00\n" for key in distorted.features))


@pytest.mark.parametrize("configuration_appears", [False, True])
def test_a_stopped_run_resumes_to_the_same_model(distorted, monkeypatch, caplog, configuration_appears):
    expected, save = trained(distorted, "unbroken", sweeps=2), Checkpointer.save_if_due

    def stop(checkpointer, state):
        save(checkpointer, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpointer, "save_if_due", stop)
        trained(distorted, sweeps=2, checkpoint_minutes=0)
    with pytest.raises(LoglinError, match="adapt"):
        trained(distorted, sweeps=2, adapt=None)
    if configuration_appears:
        (distorted.data / "conf").mkdir()
        (distorted.data / "conf/mfcc.conf").write_text("--use-energy=false\n")
    with caplog.at_level(logging.INFO, "loglin"):
        assert trained(distorted, sweeps=2).digest() == expected.digest()
    assert "resuming" in caplog.text


def test_an_initial_model_keeps_its_gaussians_and_dev_data_gets_transforms(distorted):
    first = trained(distorted, "first")
    with matrix_writer(distorted.ali / "trans.1") as write:  # another system's
        for speaker in range(4):
            write(f"s{speaker:02}", -np.eye(6, 7, dtype=np.float32))
    sources = Sources(distorted.data, distorted.ali, distorted.data, distorted.ali)
    second, history = train(sources, distorted.model, TrainOptions(sweeps=1, threads=1), first.system_dir)
    assert_same_adapters(second, first, 0)
    error = evaluate(second, distorted.data, distorted.ali).frame_error
    assert error < 0.35 and history[-1]["held_out_frame_error"] == pytest.approx(error, abs=0.02)


def test_another_systems_transforms_are_refused(distorted):
    model, other = trained(distorted, "own"), trained(distorted, "other", lda_context=1)
    data, directory = DataDir(distorted.data), distorted.root / "transforms"

    def write(maker):
        with new_directory(directory, DECODING, maker.record()) as scratch:
            write_fmllr(scratch, maker.pipeline.transforms(data))
            (scratch / "lat.1.gz").touch()

    read = partial(AcousticModel.load(model.system_dir).pipeline.read_transforms, data, directory)
    write(model)
    assert len(read()) == 4
    write(other)
    with pytest.raises(LoglinError, match="of another system"):
        read()
    (directory / "loglin.json").unlink()  # as Kaldi leaves a decode directory
    with pytest.raises(LoglinError, match="of another system"):
        read()
    (directory / "lat.1.gz").unlink()  # the user's own
    assert len(read()) == 4


def test_an_adapted_model_cannot_go_on_without_transforms(distorted):
    first = trained(distorted, "first").system_dir
    with pytest.raises(LoglinError, match="initial model takes fMLLR features; `adapt`"):
        trained(distorted, initial=first, adapt=False, lda_dim=None)


def test_blocks_are_bounded_and_early_rounds_on_a_sample_end_alike(distorted, monkeypatch):
    monkeypatch.setattr(adaptive_training, "FEW_FRAMES", 0)
    monkeypatch.setattr(adaptive_training, "AVERAGE_FRAMES", 2000)
    monkeypatch.setattr(adaptive_training, "BLOCK", 2000)
    monkeypatch.setattr(
        "loglin.features.fmllr.PRIOR_FRAMES", 40
    )  # as small beside the sample as it really is
    expected, sizes, take = trained(distorted), [], Frames.take
    monkeypatch.setattr(adaptive_training, "BLOCK", 50)
    monkeypatch.setattr(adaptive_training, "EARLY_FRAMES", 700)
    pipeline = replace(expected.pipeline, fmllr=False)
    read = AlignedUtterances.read(
        distorted.data, distorted.ali, pipeline, expected.transitions, by_speaker=True
    )
    monkeypatch.setattr(Frames, "take", lambda frames, batch: sizes.append(len(batch)) or take(frames, batch))
    found, _ = adaptive_training.SpeakerFrames(read, 1).adapter(expected.transitions)
    assert max(sizes) == 50 and len(read.frames) > 4 * 700
    # The space may turn from round to round, so compare how far apart the states lie in it.
    spreads = [
        np.sum(each.gaussians.means.var(axis=0) / each.gaussians.variances)
        for each in (found, expected.adapter)
    ]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.05)


def test_constant_features_and_a_speaker_without_usable_utterances(system, caplog):
    for key, features in system.features.items():
        features[:, 3], features[:, 4] = 0.05, features[:, 5]
        system.features[key] = features[:5] if key.startswith("s03") else features
    system.write()
    model = trained(system, lda_dim=None, order=1)
    assert caplog.text.count("skipped s03-6") == 1
    assert evaluate(model, system.data, system.ali).frame_error < 0.3


def test_too_many_dimensions_are_refused(system):
    (system.ali / "delta_opts").write_text("--delta-order=9")
    with pytest.raises(LoglinError, match="at most 128 dimensions, not 130"):
        trained(system, lda_dim=None, order=1)


@pytest.mark.parametrize("damage", [lambda rows: rows + 8, lambda rows: 0 * rows, lambda rows: -rows])
def test_a_stored_bigram_is_checked(system, damage):
    model = trained(system)
    replace(model, adapter=replace(model.adapter, bigram=damage(model.adapter.bigram))).save(
        system.root / "bad"
    )
    with pytest.raises(LoglinError, match=r"final\.loglin.*impossible values"):
        AcousticModel.load(system.root / "bad")


@pytest.fixture(scope="module")
def models(demo, tmp_path_factory):
    directory = tmp_path_factory.mktemp("adaptation")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(demo)
        for name, adapt in (("plain", False), ("adapted", True)):
            options = TrainOptions(adapt=adapt, sweeps=1, threads=1)
            train(Sources("data/train", "exp/tri2b_ali"), directory / name, options)
    return directory


@pytest.fixture
def wer(loglin, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(demo)

    def measure(model, data="data/dev", *options, output=tmp_path / "decode"):
        loglin(
            "decode", model, GRAPH, data, output, "--beam", 11, "--lattice-beam", 4, "--threads", 1, *options
        )
        return json.loads(loglin("score", data, GRAPH, output, "--json", "--threads", 1))["wer"]

    return measure


def test_decoding_adapts_and_writes_transforms_that_it_takes_again(models, wer, tmp_path):
    adapted = wer(models / "adapted", output=(first := tmp_path / "first"))
    assert adapted < wer(models / "plain")
    assert wer(models / "adapted", "data/dev", "--transform-dir", first) == adapted
    assert list(read_fmllr(first)) == ["dev00", "dev01", "dev02", "dev03"]
    assert wer(models / "adapted", "data/dev", "--transform-dir", tmp_path / "decode") == adapted  # in place
    assert (tmp_path / "decode/trans.1").read_bytes() == (first / "trans.1").read_bytes()


def test_kaldi_reads_the_transforms(models, wer, kaldi, tmp_path):
    wer(model := models / "adapted")
    kaldi(
        "apply-cmvn --utt2spk=ark:data/dev/utt2spk scp:data/dev/cmvn.scp scp:data/dev/feats.scp ark:- | "
        f"splice-feats $(cat {model}/splice_opts) ark:- ark:- | "
        f"transform-feats {model}/final.mat ark:- ark:- | "
        f"transform-feats --utt2spk=ark:data/dev/utt2spk ark,s,cs:{tmp_path}/decode/trans.1 ark:- "
        f"ark:{tmp_path}/k"
    )
    ours = AcousticModel.load(model).pipeline.read(DataDir("data/dev"))
    for (_, found), (_, expected) in zip(ours, read_matrices(tmp_path / "k"), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_speaker_for_each_utterance_is_safe(models, wer, tmp_path):
    data = shutil.copytree("data/dev", tmp_path / "data")
    statistics, speakers = dict(read_matrices(data / "cmvn.scp")), DataDir(data).speakers
    (data / "utt2spk").write_text("".join(f"{key} {key}\n" for key in speakers))
    (data / "cmvn.scp").unlink()
    with matrix_writer(f"ark,scp:{tmp_path}/cmvn.ark,{data}/cmvn.scp") as write:
        for key, speaker in speakers.items():
            write(key, statistics[speaker])
    assert wer(models / "adapted", data) < wer(models / "plain", data) + 2


def test_no_speech_and_steady_noise_leave_a_speaker_unadapted(models):
    model = AcousticModel.load(models / "adapted")
    noise = np.random.default_rng(0).standard_normal((3000, len(model.adapter.unadapted)), np.float32)
    for utterances in ([], [noise[:0]], [noise[:1]], [0 * noise], [0.3 * noise]):
        np.testing.assert_array_equal(model.pipeline.speaker_transform(utterances), model.adapter.unadapted)


def test_silence_does_not_count_and_adapting_to_it_alone_invents_no_speech(models, demo, monkeypatch):
    monkeypatch.chdir(demo)
    model, silence = AcousticModel.load(models / "adapted"), read_symbols("data/lang/phones.txt").ids["SIL"]
    alignments, speech = (
        dict(read_alignments(demo / "exp/tri2b_ali/ali.1.gz")),
        model.adapter.gaussians.speech,
    )
    assert (
        not speech[model.transitions.pdf[model.transitions.phone == silence]].any() and speech.mean() > 0.95
    )
    own = DataDir("data/train", list(alignments)[:30]).features()
    pauses = np.concatenate([each[model.transitions.phone[alignments[key]] == silence] for key, each in own])
    frames = model.pipeline.project(pauses - pauses.mean(axis=0))
    before, after = (
        speech[model.log_likelihoods(transform(frames, matrix)).argmax(axis=1)].mean()
        for matrix in (model.adapter.unadapted, model.pipeline.speaker_transform([frames]))
    )
    assert after < before + 0.05


def test_a_wrong_first_pass_is_not_learnt_from(models, demo, monkeypatch):
    monkeypatch.chdir(demo)
    model = AcousticModel.load(models / "adapted")
    scorer, random = model.scorer(), np.random.default_rng(0)

    def misled(share):
        def score(frames):
            return scorer(random.permutation(frames) if random.random() < share else frames)

        estimator = partial(model.adapter.from_speech, scorer=score)
        return replace(model, adapter=None, pipeline=replace(model.pipeline, estimator=estimator))

    for matrix in misled(1).pipeline.transforms(DataDir("data/dev")).values():
        np.testing.assert_array_equal(matrix, model.adapter.unadapted)
    never, often, always = (
        evaluate(misled(each), "data/dev", "exp/tri2b_ali_dev").frame_error for each in (0, 0.25, 1)
    )
    assert never < always and often < always


def test_align_forward_and_transcribe_adapt_and_so_does_a_model_of_given_transforms(
    models, loglin, wer, tmp_path
):
    model, ali, given = models / "adapted", tmp_path / "ali", tmp_path / "given"
    loglin("am", "align", model, "data/lang", "data/train", ali, "--threads", 1)
    for name, options in (("own", ()), ("stored", ("--transform-dir", ali))):
        data = shutil.copytree("data/train", tmp_path / f"{name}_data")
        (data / "feats.scp").write_text("".join((data / "feats.scp").read_text().splitlines(True)[:30]))
        loglin("am", "forward", model, data, f"ark:{tmp_path / name}", "--threads", 1, *options)
    assert (tmp_path / "own").read_bytes() == (tmp_path / "stored").read_bytes()

    loglin("am", "train", "data/train", ali, given, "--sweeps", 1, "--threads", 1)
    assert wer(given) < wer(models / "plain")
    said = DataDir("data/samples").transcripts()["test00-00"]
    for each in (model, given):
        assert loglin("transcribe", each, GRAPH, "samples/test00-00.flac").split()[1:] == said

    stored = AcousticModel.load(given)
    replace(stored, adapter=None).save(old := tmp_path / "old")  # as the first release stored it
    assert "--initial" in loglin("transcribe", old, GRAPH, "samples/test00-00.flac", fails=True)
    loglin("am", "train", "data/train", ali, tmp_path / "new", "--initial", old, "--sweeps", 0)
    assert_same_adapters(AcousticModel.load(tmp_path / "new"), stored)
