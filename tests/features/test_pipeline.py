import tracemalloc

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.features.pipeline import FeaturePipeline
from loglin.features.transforms import normalise, splice
from loglin.kaldi.data import DataDir, job_files
from loglin.kaldi.matrix import matrix_writer, read_matrices, read_matrix
from loglin.runtime.parallel import ordered_map

FRAMES = np.random.default_rng(0).normal(3, 2, (7, 2)).astype(np.float32)


def write_data(path, frames=FRAMES, speaker="s"):
    statistics = np.array([[*FRAMES.sum(0), 7], [*(FRAMES**2).sum(0), 0]], np.float64)
    for name, key, matrix in [("feats", "u", frames), ("cmvn", "s", statistics)]:
        with matrix_writer(f"ark,scp:{path}/{name}.ark,{path}/{name}.scp") as write:
            write(key, matrix)
    (path / "utt2spk").write_text(f"u {speaker}\n")
    return DataDir(path)


@pytest.mark.parametrize("name", ["cmvn_deltas", "cmvn_splice_lda"])
def test_equals_kaldis_fixtures(shared, name):
    folder = shared / "fixtures/kaldi/matrices"
    pipeline = FeaturePipeline(matrix=read_matrix(folder / "lda.mat") if "lda" in name else None)
    tables = [read_matrices(folder / f"{table}.ark") for table in ("float", "double", name)]
    for (_, features), (_, statistics), (_, expected) in zip(*tables, strict=True):
        np.testing.assert_allclose(pipeline.project(normalise(features, statistics)), expected, atol=1e-4)


def test_fmllr_equals_kaldi(shared, kaldi, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "corpora/an4")
    kaldi(
        "apply-cmvn --utt2spk=ark:data/test/utt2spk scp:data/test/cmvn.scp scp:data/test/feats.scp ark:- | "
        "splice-feats ark:- ark:- | transform-feats exp/tri3b/final.mat ark:- ark:- | transform-feats "
        f"--utt2spk=ark:data/test/utt2spk 'ark:cat exp/tri3b/decode_test/trans.*|' ark:- ark:{tmp_path}/k"
    )
    ours = FeaturePipeline.from_directory("exp/tri3b_ali").read(DataDir("data/test"), "exp/tri3b/decode_test")
    for (_, found), (_, expected) in zip(ours, read_matrices(tmp_path / "k"), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_options_and_fmllr_are_found(tmp_path):
    (tmp_path / "cmvn_opts").write_bytes(b"\xef\xbb\xbf--norm-vars=true # a comment\r\n")
    (tmp_path / "delta_opts").write_text("--delta-order=1 --delta-window=1")
    with matrix_writer(tmp_path / "trans.1") as write:
        write("s", np.column_stack([2 * np.eye(4), np.ones(4)]))
    pipeline, data = FeaturePipeline.from_directory(tmp_path), write_data(tmp_path)
    pipeline = FeaturePipeline.from_stored(pipeline.header(), pipeline.arrays())
    standard = (FRAMES - FRAMES.mean(0)) / FRAMES.std(0)
    padded = np.pad(standard, [(1, 1), (0, 0)], "edge")
    expected = 2 * np.hstack([standard, (padded[2:] - padded[:-2]) / 2]) + 1
    np.testing.assert_allclose(dict(pipeline.read(data, tmp_path))["u"], expected, atol=1e-5)
    with pytest.raises(InputError, match="`transform_dir`"):
        list(pipeline.read(data))


@pytest.mark.parametrize(
    ("pipeline", "data", "message"),
    [
        ({}, {"frames": FRAMES * [1, np.nan]}, "key u: frame 0 holds NaN"),
        ({}, {"frames": FRAMES[:, :1]}, "do not fit features of dimension 1"),
        ({}, {"speaker": "other"}, "cmvn.scp: lacks the speaker other"),
        ({"matrix": np.ones((4, 117), np.float32)}, {}, "feats.scp: key u: .*117 columns"),
    ],
)
def test_mismatches(tmp_path, pipeline, data, message):
    with pytest.raises(InputError, match=message):
        list(FeaturePipeline(**pipeline).read(write_data(tmp_path, **data)))


@pytest.mark.parametrize("text", ["--skip-dims=1", "--norm-vars=maybe", "norm-vars"])
def test_unknown_options_are_refused(tmp_path, text):
    (tmp_path / "cmvn_opts").write_text(text)
    with pytest.raises(InputError, match="cmvn_opts: line 1"):
        FeaturePipeline.from_directory(tmp_path)


def test_job_files_follow_num_jobs(tmp_path):
    for job in (1, 2, 4):
        (tmp_path / f"lat.{job}.gz").touch()
    with pytest.raises(InputError, match=r"lat\.3\.gz: is missing"):
        job_files(tmp_path, "lat", ".gz")
    (tmp_path / "num_jobs").write_text("2\r\n")
    assert [path.name for path in job_files(tmp_path, "lat", ".gz")] == ["lat.1.gz", "lat.2.gz"]


@pytest.mark.parametrize("block", [1, 2, 3, 7])
def test_a_projection_by_blocks_is_that_of_the_whole(block, monkeypatch):
    monkeypatch.setattr("loglin.features.transforms.SPLICED_AT_ONCE", block)
    matrix = np.random.default_rng(0).standard_normal((3, 12), np.float32)
    pipeline = FeaturePipeline(left_context=3, right_context=2, matrix=matrix)
    np.testing.assert_allclose(pipeline.project(FRAMES), splice(FRAMES, 3, 2) @ matrix.T, atol=1e-4)


def test_a_long_utterance_is_never_spliced_whole_and_only_its_stored_frames_are_kept(tmp_path):
    data = write_data(tmp_path, frames := np.ones((1_000_000, 2), np.float32))
    tracemalloc.start()
    shapes = ordered_map(
        lambda each: each[1].shape, FeaturePipeline(matrix=np.ones((2, 18), np.float32)).read(data), 1
    )
    shape, (kept, peak) = next(shapes), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert shape == frames.shape and kept < 1.5 * frames.nbytes and peak < 4 * frames.nbytes
