import itertools
import json
import shutil

import numpy as np
import pytest

from loglin.acoustic.model import AcousticModel
from loglin.decode.align import Aligner, AlignOptions
from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.decode.protocol import StoredLikelihoods
from loglin.errors import InputError
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir, maybe_gzipped
from loglin.kaldi.matrix import matrix_writer, read_matrices
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path, nbest
from tests.decode.helpers import fst_of, subset, write_fst

GRAPH = "exp/tri2b/graph"


pytestmark = pytest.mark.usefixtures("in_corpus")


def generate(loglin, work, scores, output, *options, hclg=None, **how):
    hclg = hclg or maybe_gzipped(f"{GRAPH}/HCLG.fst")
    return loglin(
        "lattice", "generate", work / "am/final.mdl", hclg, f"ark:{scores}", f"ark:{output}", *options, **how
    )


def best_paths(archive):
    return {key: best_path(lattice, 0.1) for key, lattice in read_lattices(archive)}


def test_decode_is_forward_then_generate_on_any_number_of_threads(loglin, work, tmp_path):
    options = ["--beam", 12, "--lattice-beam", 5, "--max-active", 3000]
    loglin("decode", work / "am", GRAPH, work / "dev", tmp_path, "--beam", 5)
    (tmp_path / "wer_10_0.0").write_text("of that run")
    output = loglin(
        "decode", work / "am", GRAPH, work / "dev", tmp_path, *options, "--no-quick", "--threads", 3, "--json"
    )
    assert json.loads(output)["utterances"] == 6
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lat.1.gz", "loglin.json", "num_jobs"]
    generate(loglin, work, work / "scores.ark", tmp_path / "generated", *options, "--threads", 1)
    decoded, generated = best_paths(tmp_path / "lat.1.gz"), best_paths(tmp_path / "generated")
    assert list(decoded) == list(generated)
    for key, path in decoded.items():
        np.testing.assert_array_equal(path.transition_ids, generated[key].transition_ids)
        assert path.acoustic == pytest.approx(generated[key].acoustic, abs=0.05)


def test_kaldi_reads_our_lattices_and_finds_the_same_best_paths(loglin, kaldi, work, tmp_path):
    generate(loglin, work, work / "scores.ark", tmp_path / "ours", "--beam", 12, "--lattice-beam", 2)
    kaldi(
        f"latgen-faster-mapped --beam=12 --lattice-beam=2 {work}/am/final.mdl "
        f"'gunzip -cf {maybe_gzipped(f'{GRAPH}/HCLG.fst')} |' ark:{work}/scores.ark ark:{tmp_path}/theirs"
    )
    line = "lattice-best-path --acoustic-scale=0.1 ark:{} ark:/dev/null ark,t:-"
    assert kaldi(line.format(tmp_path / "ours")) == kaldi(line.format(tmp_path / "theirs"))
    kaldi(f"lattice-align-phones {work}/am/final.mdl ark:{tmp_path}/ours ark:/dev/null")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores: scores[:, 1:], "columns"),
        (lambda scores: scores * np.nan, "frame 0 has a log-likelihood"),
    ],
)
def test_bad_likelihoods_leave_no_output(loglin, work, tmp_path, spoil, message):
    (_, first), (_, second), *_ = read_matrices(work / "scores.ark")
    with matrix_writer(tmp_path / "scores") as write:
        write("good", first)
        write("bad", spoil(second))
    error = generate(loglin, work, tmp_path / "scores", tmp_path / "lat", fails=True)
    assert "key bad" in error and message in error and not (tmp_path / "lat").exists()


def test_partial_and_skipped_utterances_are_named(loglin, work, tmp_path, caplog):
    hclg = write_fst(fst_of([(0, 1, 1, 0, 1), (1, 1, 0, 0, 2)], {2: 0}), tmp_path / "HCLG.fst")
    width = read_transition_model(work / "am/final.mdl").num_pdfs
    with matrix_writer(tmp_path / "scores") as write:
        for key, frames in {"empty": 0, "short": 1, "long": 3, "right": 2}.items():
            write(key, np.zeros((frames, width), np.float32))
    generate(loglin, work, tmp_path / "scores", tmp_path / "lat", "--threads", 1, hclg=hclg)
    assert list(best_paths(tmp_path / "lat")) == ["short", "right"]
    assert [message[:15] for message in caplog.messages] == [
        "empty: skipped:",
        "short: no final",
        "long: skipped: ",
    ]


def test_a_graph_of_another_tree_is_refused(loglin, work, tmp_path):
    model = read_transition_model(work / "am/final.mdl")
    first, other = np.flatnonzero(~model.is_final & ~model.is_self_loop)[[1, -1]].tolist()
    for label, message in [(model.num_ids + 1, "but the model has only"), (other, "do not form")]:
        write_fst(fst_of([(0, first, 0, 0, 1), (1, label, 0, 0, 2)], {2: 0}), tmp_path / "HCLG.fst")
        error = loglin("decode", work / "am", tmp_path, work / "dev", tmp_path / "out", fails=True)
        assert "another tree" in error and message in error
    (tmp_path / "num_pdfs").write_text("7\n")
    assert "it has 7 pdfs" in loglin(
        "decode", work / "am", tmp_path, work / "dev", tmp_path / "out", fails=True
    )
    assert not (tmp_path / "out").exists()


def test_real_graphs_fit_only_their_own_models(shared):
    systems = [shared / "corpora/an4/exp" / name for name in ("tri1", "tri2b", "tri3b")]
    for graph in systems:
        for model in [*systems, shared / "corpora/libri/exp/tri2b"]:
            if graph == model:
                Graph.read(graph / "graph/HCLG.fst", model / "final.mdl")
                continue
            with pytest.raises(InputError, match="another tree"):
                Graph.read(graph / "graph/HCLG.fst", model / "final.mdl")


def test_lattices_are_those_that_kaldi_stored(shared):
    folder = shared / "fixtures/kaldi"
    graph = Graph.read(folder / "models/HCLG.fst", folder / "models/final.mdl")
    decoder, stored = (
        Decoder(graph, SearchOptions(lattice_beam=6)),
        dict(read_lattices(folder / "lattices/compact.ark")),
    )
    for key, scores in read_matrices(folder / "lattices/loglikes.ark"):
        result = decoder.decode(scores)
        ours = {tuple(path.words): path for path in nbest(result.lattice, 1000, 0.1)}
        theirs = nbest(stored[key], 100, 0.1)
        assert result.best.cost == pytest.approx(theirs[0].graph + 0.1 * theirs[0].acoustic, abs=0.01)
        for path in theirs:
            if path.graph + 0.1 * path.acoustic < result.best.cost + 5.9:
                found = ours[tuple(path.words)]
                assert (found.graph, found.acoustic) == pytest.approx((path.graph, path.acoustic), abs=0.02)
                np.testing.assert_array_equal(found.transition_ids, path.transition_ids)


def test_align_writes_a_directory_to_train_from(loglin, demo, work, tmp_path, caplog):
    data, out = subset(demo / "data/train", tmp_path / "train", 30), tmp_path / "ali"
    first, *rest = (data / "text").read_text().splitlines(keepends=True)
    (data / "text").write_text("".join(rest))
    out.mkdir()
    for stale in ("ali.2.gz", "trans.1", "trans.2"):
        (out / stale).write_text("of another system")
    totals = json.loads(loglin("am", "align", work / "am", "data/lang", data, out, "--json", "--overwrite"))
    assert (totals["utterances"], totals["skipped"]) == (29, 1)
    assert f"{first.split()[0]}: skipped: it has no transcript" in caplog.text
    assert not [*out.glob("trans.*"), *out.glob("ali.2.gz")] and (out / "tree").exists()

    phones, gmm = (
        read_transition_model(out / "final.mdl").phone,
        dict(read_alignments(demo / "exp/tri2b_ali/ali.1.gz")),
    )
    agree = np.concatenate(
        [phones[ids] == phones[gmm[key]] for key, ids in read_alignments(out / "ali.1.gz")]
    )
    assert agree.mean() > 0.85
    assert json.loads(loglin("am", "evaluate", work / "am", data, out, "--json"))["frames"] == len(agree)


def test_scoring_only_the_transcripts_states_keeps_the_alignment(work):
    model, data = AcousticModel.load(work / "am"), DataDir(work / "dev")
    aligner = Aligner(model.transitions, work / "am/tree", "data/lang", AlignOptions(quick=False))
    for key, features in itertools.islice(model.pipeline.read(data), 3):
        words = data.transcripts()[key]
        expected = aligner.align(words, model.log_likelihoods(features)).alignment
        np.testing.assert_array_equal(
            aligner.align_features(words, features, model.scorer()).alignment, expected
        )


def test_stored_likelihoods_are_a_scorer_too(work):
    transitions, transcripts = (
        read_transition_model(work / "am/final.mdl"),
        DataDir(work / "dev").transcripts(),
    )
    aligner = Aligner(transitions, work / "am/tree", "data/lang", AlignOptions(boost_silence=2))
    key, scores = next(read_matrices(work / "scores.ark"))
    whole = aligner.align(transcripts[key], scores)
    narrowed = aligner.align_features(transcripts[key], scores, StoredLikelihoods())
    np.testing.assert_array_equal(narrowed.alignment, whole.alignment)
    assert narrowed.cost == pytest.approx(whole.cost)


def test_the_decoders_best_path_is_its_lattices(work):
    _, scores = next(read_matrices(work / "scores.ark"))
    result = Decoder(Graph.read(f"{GRAPH}/HCLG.fst.gz", work / "am/final.mdl")).decode(scores)
    ours, found = result.best, best_path(result.lattice, 0.1)
    assert type(ours) is type(found) and repr(ours).startswith(f"BestPath({len(found.words)} words")
    np.testing.assert_equal((ours.words, ours.alignment), (found.words, found.alignment))
    for name in "cost", "graph", "acoustic":
        assert getattr(ours, name) == pytest.approx(getattr(found, name), abs=0.05)


def test_align_refuses_another_phone_set_and_mostly_failed_runs(loglin, demo, work, tmp_path):
    lang = shutil.copytree(demo / "data/lang", tmp_path / "lang")
    (lang / "phones.txt").write_text("<eps> 0\nQ 1\n")
    assert "phones.txt: does not give" in loglin(
        "am", "align", work / "am", lang, work / "dev", tmp_path / "ali", fails=True
    )
    data = subset(demo / "data/dev", tmp_path / "dev", 2)
    (data / "text").write_text("someone ELSE\n")
    assert "2 of its 2" in loglin("am", "align", work / "am", "data/lang", data, tmp_path / "ali", fails=True)
    assert not (tmp_path / "ali").exists()


def test_generate_does_not_overwrite_its_input(loglin, work, tmp_path):
    scores = shutil.copy(work / "scores.ark", tmp_path)
    assert "scores.ark" in generate(loglin, work, scores, scores, fails=True)
    assert len(list(read_matrices(f"ark:{scores}"))) == 6


def test_a_directory_of_transforms_is_not_written_to(loglin, work, tmp_path):
    (tmp_path / "trans.1").write_text("the GMM's")
    assert "trans.1: would be replaced" in loglin(
        "decode", work / "am", GRAPH, work / "dev", tmp_path, fails=True
    )
    align = ["am", "align", work / "am", "data/lang", work / "dev", tmp_path, "--transform-dir", tmp_path]
    assert "is an input too" in loglin(*align, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["trans.1"]


def test_align_keeps_the_transforms_of_its_own_speakers(loglin, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "corpora/an4")
    data, system = subset(shared / "corpora/an4/data/train", tmp_path / "data", 1), "exp/tri3b_ali"
    (data / "utt2spk").write_text(line := (data / "utt2spk").read_text().splitlines()[0])
    loglin("am", "train", "data/train", system, tmp_path / "am", "--sweeps", 0.05, "--threads", 1)
    loglin("am", "align", tmp_path / "am", "data/lang", data, tmp_path / "ali", "--transform-dir", system)
    assert [key for key, _ in read_matrices(tmp_path / "ali/trans.1")] == [line.split()[1]]


def test_another_systems_model_and_lattices_are_kept(loglin, demo, work, tmp_path):
    gmm = shutil.copytree(demo / "exp/tri2b", tmp_path / "gmm")
    (gmm / "final.mdl").write_text("another model")
    before = {path: path.read_bytes() for path in gmm.rglob("*.*")}
    assert "Kaldi decode directory" in loglin(
        "decode", work / "am", GRAPH, work / "dev", gmm / "decode_dev", fails=True
    )
    align = ["am", "align", work / "am", "data/lang", work / "dev"]
    assert "Kaldi model directory" in loglin(*align, gmm, fails=True)
    assert "Kaldi decode directory" in loglin(*align, gmm / "decode_dev", fails=True)
    assert before == {path: path.read_bytes() for path in gmm.rglob("*.*")}
