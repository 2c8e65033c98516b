"""What the acoustic model's commands may replace, what they record, and what they check of their inputs."""

import shutil

import numpy as np
import pytest

from loglin.acoustic.model import AcousticModel
from loglin.decode.align import Aligner, AlignOptions
from loglin.decode.corpus import decode_directory
from loglin.decode.graph import Graph
from loglin.errors import InputError
from loglin.features.pipeline import FeaturePipeline
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir
from loglin.kaldi.lang import read_words
from loglin.kaldi.matrix import read_matrices
from loglin.kaldi.record import RECORD_FILE, read_record
from loglin.kaldi.transitions import read_transition_model
from tests.decode.helpers import subset

GRAPH, ALI = "exp/tri2b/graph", "exp/tri2b_ali"
pytestmark = pytest.mark.usefixtures("in_corpus")


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def jobs(work):
    """Each command that writes a directory, less that last argument."""
    return {
        "train": ["am", "train", "--sweeps", 0, "--order", 1, work / "dev", work / "ali"],
        "align": ["am", "align", work / "am", "data/lang", work / "dev"],
        "decode": ["decode", "--beam", 8, work / "am", GRAPH, work / "dev"],
        "compare": ["am", "compare", work / "dev", work / "ali"],
    }


@pytest.fixture(autouse=True)
def ours(in_corpus, loglin, work, jobs):
    """An output of each kind."""
    outputs = {"align": work / "ali", "decode": work / "decode", "train": work / "small"}
    for job, output in outputs.items():
        if not output.exists():
            loglin(*jobs[job], output)
    return outputs


@pytest.mark.parametrize("job", ["train", "align", "decode", "compare"])
def test_no_directory_of_kaldis_or_of_another_kind_is_written_to(loglin, demo, jobs, ours, tmp_path, job):
    kaldis = ["data/dev", "data/lang", GRAPH, ALI, "exp/tri2b_ali_dev", "exp/tri2b/decode_dev", "exp/tri2b"]
    sources = [demo / name for name in kaldis] + [ours[other] for other in ours if other != job]
    for number, source in enumerate(sources):
        target = tmp_path / str(number)
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("graph", "decode_*"))
        before = contents(target)
        assert "--overwrite" in loglin(*jobs[job], target, fails=True)
        assert contents(target) == before


@pytest.mark.parametrize("job", ["train", "align", "decode"])
def test_an_earlier_output_is_replaced_and_overwrite_replaces_kaldis(loglin, demo, jobs, ours, tmp_path, job):
    loglin(*jobs[job], shutil.copytree(ours[job], tmp_path / "earlier"))
    kaldis = shutil.copytree(demo / ALI, tmp_path / "kaldis")
    loglin(*jobs[job], kaldis, "--overwrite")
    assert read_record(kaldis).kind == read_record(ours[job]).kind != ""


def test_records_say_what_a_directory_holds(ours):
    tree = read_transition_model(f"{ALI}/final.mdl").fingerprint
    for record in map(read_record, ours.values()):
        assert (record.tree, record.frame_shift) == (tree, 0.01)
        assert record.front_end["mfcc"]["use_energy"] is False
    record, words = read_record(ours["decode"]), read_words(GRAPH)
    assert record.acoustic_scale == 0.1 and record.words and record.fits_words(words)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("config", "difference"),
    [
        ("", "--use-energy is true, not false"),
        ("--use-energy=false\n--sample-frequency=8000", "is 8000, not 16000"),
    ],
)
def test_features_of_another_front_end_are_refused(
    loglin, demo, work, tmp_path, recorded, config, difference
):
    model, data = (
        shutil.copytree(work / "am", tmp_path / "am"),
        subset(demo / "data/dev", tmp_path / "dev", 6),
    )
    if not recorded:
        (model / RECORD_FILE).unlink()
    (data / "conf").mkdir()
    (data / "conf/mfcc.conf").write_text(config + "\n")
    out = tmp_path / "out"
    for job in (
        ["decode", model, GRAPH, data, out],
        ["am", "align", model, "data/lang", data, out],
        ["am", "forward", model, data, f"ark:{out}"],
        ["am", "evaluate", model, data, work / "ali"],
        ["am", "train", data, work / "ali", out, "--initial", model],
        ["am", "train", work / "dev", work / "ali", out, "--dev-data", data, "--dev-ali", work / "ali"],
    ):
        assert difference in loglin(*job, fails=True)
        assert not out.exists()
    with pytest.raises(InputError, match=difference):
        next(AcousticModel.load(model).pipeline.read(DataDir(data)))
    (model / "mfcc.conf").write_text(config + "\n--dither=0\n")  # as if training had been misinformed
    loglin("am", "forward", model, data, f"ark:{out}")


def test_the_refusal_of_a_split_names_the_whole_directory(loglin, demo, work, tmp_path):
    data = subset(demo / "data/dev", tmp_path / "dev", 2)
    shutil.copytree(subset(demo / "data/dev", tmp_path / "part", 1), part := data / "split2/1")
    (data / "conf").mkdir()
    (data / "conf/mfcc.conf").write_text("--use-energy=true\n")
    message = loglin("decode", work / "am", GRAPH, part, tmp_path / "out", fails=True)
    assert f"configuration in {data}/conf/mfcc.conf" in message and "split2" not in message


def test_features_of_unknown_origin_give_the_lattices_their_frame_shift(loglin, demo, work, tmp_path):
    model = shutil.copytree(work / "am", tmp_path / "am", ignore=shutil.ignore_patterns("mfcc.conf"))
    data = subset(demo / "data/dev", tmp_path / "dev", 1)
    (data / "frame_shift").write_text("0.02\n")
    loglin("decode", model, GRAPH, data, tmp_path / "decode")
    assert read_record(tmp_path / "decode").frame_shift == 0.02


def test_a_graph_that_was_read_for_another_model_is_refused(work, chain, tmp_path):
    graph = Graph.read(chain / "graph/HCLG.fst.gz", chain / "final.mdl")
    with pytest.raises(InputError, match="another tree"):
        decode_directory(AcousticModel.load(work / "am"), graph, DataDir(work / "dev"), tmp_path)


def test_alignments_without_a_model_still_name_their_tree(loglin, work, tmp_path):
    ali = shutil.copytree(work / "ali", tmp_path / "ali")
    (ali / "final.mdl").unlink()
    (ali / RECORD_FILE).write_text((ali / RECORD_FILE).read_text().replace(read_record(ali).tree, "another"))
    assert "another tree" in loglin("am", "evaluate", work / "am", work / "dev", ali, fails=True)


def test_splice_opts_without_a_matrix_is_refused_unless_the_lda_is_new(loglin, work, tmp_path):
    ali = shutil.copytree(work / "ali", tmp_path / "ali")
    (ali / "final.mat").unlink()
    train = ["am", "train", work / "dev", ali, tmp_path / "am", "--sweeps", 0]
    assert "splice_opts but no final.mat" in loglin(*train, fails=True)
    loglin(*train, "--lda-dim", 5)


def test_the_gmm_is_not_the_models_but_comes_with_its_alignments(demo, work, ours):
    assert b"<DIMENSION>" not in (work / "am/final.mdl").read_bytes()
    assert (ours["align"] / "final.mdl").read_bytes() == (demo / ALI / "final.mdl").read_bytes()


def test_kaldi_reads_the_transitions_and_cannot_decode_with_the_gmm(kaldi, work):
    assert "pdfs 424" in kaldi(f"am-info {work}/am/final.mdl")
    assert "UseLoglinDecode" in kaldi(f"gmm-info {work}/am/final.mdl 2>&1 || true")


@pytest.mark.parametrize("released", [False, True])
def test_no_gmm_lies_beside_a_matrix_of_ours(loglin, demo, work, tmp_path, released):
    first, second, ali = (tmp_path / name for name in ("first", "second", "ali"))
    train = ["am", "train", work / "dev", work / "ali", "--sweeps", 0]
    loglin(*train, first, "--lda-dim", 30)
    assert not any(b"<DIMENSION>" in file for file in contents(first).values())
    if released:
        (first / RECORD_FILE).unlink()
        shutil.copyfile(demo / ALI / "final.mdl", first / "final.mdl")
    loglin(*train, second, "--initial", first)
    for model in (first, second):
        loglin("am", "align", model, "data/lang", work / "dev", ali)
        assert not any(b"<DIMENSION>" in file for file in contents(ali).values())
        np.testing.assert_array_equal(*(FeaturePipeline.from_directory(each).matrix for each in (ali, first)))


def test_transcripts_in_another_case_are_refused(loglin, demo, work, tmp_path):
    data = subset(demo / "data/dev", tmp_path / "dev", 6)
    lines = (line.partition(" ") for line in (data / "text").read_text().splitlines())
    (data / "text").write_text("".join(f"{key} {words.swapcase()}\n" for key, _, words in lines))
    align = ["am", "align", work / "am", "data/lang", data, tmp_path / "ali"]
    assert "case" in loglin(*align, fails=True) and not (tmp_path / "ali").exists()
    loglin(*align, "--no-check-vocabulary", "--retry-beam", 1e6)  # the model has never seen the unknown word


@pytest.mark.parametrize("listed", [True, False])
def test_boosting_silence_is_kaldis(loglin, kaldi, demo, work, tmp_path, listed):
    lang = shutil.copytree(demo / "data/lang", tmp_path / "lang")
    if listed:
        (lang / "phones/optional_silence.csl").write_text("1\n")
    align = ["am", "align", work / "am", lang, work / "dev", tmp_path / "ali", "--no-quick", "--beam", 200]
    loglin(*align, "--boost-silence", 50)
    ours = dict(read_alignments(tmp_path / "ali/ali.1.gz"))
    assert any((ours[key] != ids).any() for key, ids in read_alignments(work / "ali/ali.1.gz"))

    def scores(model):
        frame = "echo u [ " + "0 " * 30 + "]"
        return np.array(kaldi(f"gmm-compute-likes '{model}' 'ark:{frame} |' ark,t:-").split()[2:-1], float)

    boosts = scores(f"gmm-boost-silence --boost=50 1 {ALI}/final.mdl - |") - scores(f"{ALI}/final.mdl")
    plain = Aligner(AcousticModel.load(work / "am").transitions, f"{ALI}/tree", lang, AlignOptions(beam=200))
    for key, likelihoods in read_matrices(work / "scores.ark"):
        words = DataDir(work / "dev").transcripts()[key]
        np.testing.assert_array_equal(ours[key], plain.align(words, likelihoods + boosts).alignment)


def test_export_replaces_no_model_of_kaldis(loglin, demo, work, chain, tmp_path):
    network = (chain / "final.mdl").read_bytes() + b"<Nnet3> \ninput-node name=input dim=13\n"
    for model in ((demo / ALI / "final.mdl").read_bytes(), network):
        (tmp_path / "best.mdl").write_bytes(model)
        assert "--overwrite" in loglin(
            "am", "export", work / "am", "--output", tmp_path / "best.mdl", fails=True
        )
        assert (tmp_path / "best.mdl").read_bytes() == model
    loglin("am", "export", work / "am", "--output", tmp_path / "best.mdl", "--overwrite")


def test_forward_and_generate_replace_no_other_table(loglin, demo, work, tmp_path):
    features, scores = (shutil.copy(each, tmp_path) for each in (demo / "mfcc/test.ark", work / "scores.ark"))
    before = contents(tmp_path)
    assert "--overwrite" in loglin("am", "forward", work / "am", work / "dev", f"ark:{features}", fails=True)
    generate = [
        "lattice",
        "generate",
        work / "am/final.mdl",
        f"{GRAPH}/HCLG.fst.gz",
        f"ark:{work}/scores.ark",
    ]
    assert "--overwrite" in loglin(*generate, f"ark:{scores}", fails=True)
    assert contents(tmp_path) == before


def test_the_record_leads_the_lattice_tools_to_the_model_and_the_graph(loglin, demo, work, chain, tmp_path):
    model, graph = shutil.copytree(work / "am", tmp_path / "am"), shutil.copytree(GRAPH, tmp_path / "hclg")
    loglin("decode", "--beam", 8, model, graph, work / "dev", decoded := tmp_path / "exp/decode")
    words, ctm = ("--words", f"{GRAPH}/words.txt"), ("lattice", "ctm", decoded)
    for tool, *more in ["mbr"], ["draw"], ["oracle", work / "dev/text"]:
        assert loglin("lattice", tool, decoded, *more) == loglin("lattice", tool, decoded, *more, *words)
    expected = loglin(*ctm, *words, "--model", model / "final.mdl")
    assert loglin(*ctm) == expected != ""
    assert loglin(*ctm, "--words", shutil.copy(graph / "words.txt", tmp_path)) == expected
    rescored = tmp_path / "elsewhere/rescored"
    old = demo / "data/lang_test/G.fst"
    loglin("lattice", "rescore", decoded, rescored, *words, "--old-lm", old, "--lm", old)
    assert loglin("lattice", "ctm", rescored)

    # What has replaced them is not taken, and their copies in Kaldi's places are.
    shutil.move(model / "final.mdl", tmp_path / "moved.mdl")
    shutil.copy(chain / "final.mdl", model)
    assert "give --model" in loglin(*ctm, fails=True)
    shutil.move(tmp_path / "moved.mdl", tmp_path / "exp/final.mdl")
    (graph / "words.txt").unlink()
    (graph / "words.txt").write_text("<eps> 0\nOTHER 1\n")
    assert "needs --words" in loglin(*ctm, fails=True)
    shutil.copytree(GRAPH, tmp_path / "exp/graph_moved")
    assert loglin(*ctm) == expected
