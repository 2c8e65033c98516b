"""Comparisons with what Kaldi, lmplz and rnnlm wrote when `record.sh` ran them."""

from pathlib import Path

import numpy as np
import pytest

from loglin.decode.align import Aligner, AlignOptions
from loglin.features.audio import read_audio
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.features.pipeline import FeaturePipeline
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.fst import read_fst
from loglin.kaldi.matrix import read_matrices
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.transitions import read_transition_model
from loglin.lm.load import load_model
from loglin.lm.rnnme.mikolov import read_rnnlm
from tests.lm.helpers import parse_arpa, sentence_score

FILES = Path(__file__).parent / "files"
MFCC_OPTIONS = dict(
    line.split(" ", 1) for line in (FILES.parent / "mfcc_options.txt").read_text().splitlines()
)


def lines(name):
    return (FILES / name).read_text().splitlines()


def matrices(name):
    return [matrix for _, matrix in read_matrices(FILES / name)]


@pytest.mark.parametrize("name", MFCC_OPTIONS)
def test_mfccs(tmp_path, name):
    pytest.importorskip("soundfile")
    pytest.importorskip("kaldi_native_fbank")
    (tmp_path / "conf").write_text(f"--dither=0 {MFCC_OPTIONS[name]}")
    mfcc, audio = Mfcc(MfccOptions.read(tmp_path / "conf")), read_audio(FILES / "speech.wav")
    found = mfcc(mfcc.at_own_rate(audio.channel(0), audio.rate))
    np.testing.assert_allclose(found, dict(read_matrices(FILES / "mfcc.ark"))[name], atol=0.01)


def test_deltas():
    [plain], [expected] = matrices("plain.ark"), matrices("deltas.ark")
    np.testing.assert_allclose(FeaturePipeline().project(plain), expected, atol=1e-4)


def test_the_three_kinds_of_compression():
    np.testing.assert_allclose(matrices("compressed.ark"), matrices("decompressed.ark"), rtol=0, atol=3e-5)


def test_the_ends_of_a_range_are_inclusive(tmp_path, monkeypatch):
    monkeypatch.chdir(FILES)
    (tmp_path / "ranges.scp").write_text("rows plain.ark:2[3:5]\nboth plain.ark:2[10:14,1:2]\n")
    [plain] = matrices("plain.ark")
    expected = {"rows": plain[3:6], "both": plain[10:, 1:3]}
    np.testing.assert_equal(dict(read_matrices(tmp_path / "ranges.scp")), expected)


@pytest.mark.parametrize("name", ["chain.mdl", "chain.txt"])
def test_a_chain_models_self_loops_have_their_own_pdfs(name):
    [(_, expected)] = read_alignments(FILES / "chain_pdfs.txt")
    np.testing.assert_array_equal(read_transition_model(FILES / name).pdf[1:], expected)


def test_the_cost_of_an_alignment(demo):
    system, options = demo / "exp/tri2b_ali", AlignOptions(transition_scale=0.7, self_loop_scale=0.2)
    model = read_transition_model(system / "final.mdl")
    aligner = Aligner(model, system / "tree", demo / "data/lang", options)
    words = [aligner.words.words[word] for word in (20, 30)]
    best = aligner.align(words, np.zeros((60, model.num_pdfs), np.float32))
    assert -best.cost == pytest.approx(float(lines("alignment_score.txt")[0].split()[1]), abs=0.01)


def test_an_estimated_ngram(loglin, tmp_path):
    loglin("ngram", "train", FILES / "text.txt", "--order", 3, "--prune", "0,1", "--output", tmp_path / "lm")
    ours, theirs = (parse_arpa(path.read_text()) for path in (tmp_path / "lm", FILES / "lm.arpa"))
    assert list(ours) == list(theirs)
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), atol=1e-6)


@pytest.mark.parametrize("name", ["G.aligned.fst", "G.symbols.fst"])
def test_other_forms_of_an_fst(name):
    found, expected = read_fst(FILES / name), read_fst(FILES / "G.fst")
    for part in ("start", "finals", "arc_start", "arcs"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize("name", ["G.carpa", "G.fst"])
def test_kaldis_forms_of_an_ngram_score_as_the_arpa_file_says(name):
    model = load_model(FILES / name, symbols=read_symbols(FILES / "words.txt"), exact_backoff=True)
    sentences = [line.split()[::step] for line in lines("text.txt") for step in (1, -1)]
    reference = parse_arpa((FILES / "lm.arpa").read_text())
    found = [scores.sum() for scores in model.word_scores(sentences)]
    np.testing.assert_allclose(found, [sentence_score(reference, words) for words in sentences], atol=1e-4)


def test_a_model_of_rnnlm():
    scores = np.concatenate(read_rnnlm(FILES / "rnnlm.bin").word_scores(lines("text.txt")[:3]))
    # rnnlm's exponential is only good to a few percent.
    np.testing.assert_allclose(scores, np.log10(np.loadtxt(FILES / "rnnlm_probabilities.txt")), atol=0.05)


def test_ties_between_word_errors(loglin):
    ours = loglin("wer", FILES / "ref.txt", FILES / "hyp.txt", "--per-utterance", "--replications", 100)
    assert (FILES / "wer.txt").read_text() in ours
    rows = [line.split()[2:] for line in ours.splitlines()]
    for index, fields in enumerate(map(str.split, lines("aligned.txt"))):
        assert [fields[1::3], fields[2::3]] == rows[4 * index : 4 * index + 2]
