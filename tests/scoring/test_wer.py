import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loglin.errors import InputError, LoglinError
from loglin.kernels import edit_distance
from loglin.scoring.comparison import compute_wer
from loglin.scoring.sweep import unknown_words
from loglin.scoring.wer import MAX_WORDS, Counts, align, count_errors

sentences = st.lists(st.sampled_from("abcd"), max_size=12)


def distance(reference, hypothesis):
    row = list(range(len(hypothesis) + 1))
    for i, said in enumerate(reference, 1):
        previous, row = row, [i]
        for j, heard in enumerate(hypothesis):
            row.append(min(previous[j] + (said != heard), previous[j + 1] + 1, row[j] + 1))
    return row[-1]


def check(reference, hypothesis):
    expected = distance(reference, hypothesis)
    assert count_errors(reference, hypothesis).errors == expected
    for as_counted in False, True:
        pairs = align(reference, hypothesis, as_counted)
        assert [pair.reference for pair in pairs if pair.reference] == reference
        assert [pair.hypothesis for pair in pairs if pair.hypothesis] == hypothesis
        assert sum(pair.reference != pair.hypothesis for pair in pairs) == expected
        assert all((pair.edit == "C") == (pair.reference == pair.hypothesis) for pair in pairs)


@given(sentences, sentences)
def test_alignments_are_the_cheapest(reference, hypothesis):
    check(reference, hypothesis)


@pytest.mark.parametrize("lengths", [(63, 64), (64, 64), (65, 3), (128, 200), (3, 130), (193, 129)])
def test_lengths_round_the_blocks_of_64(lengths):
    random = np.random.default_rng(lengths)
    check(*(random.choice(list("abc"), length).tolist() for length in lengths))


@pytest.mark.parametrize("words", [4096, 9000])  # in two and in five segments
def test_long_texts_are_aligned_in_segments(words):
    random = np.random.default_rng(words)
    reference, hypothesis = random.integers(3, size=(2, words))
    row = steps = np.arange(words + 1)
    for word in reference:
        moves = np.minimum(row + 1, np.append(words, row[:-1] + (hypothesis != word)))
        row = np.minimum.accumulate(moves - steps) + steps
    edits = np.array(list(edit_distance.align(reference.tolist(), hypothesis.tolist(), True)))
    assert (edits != "C").sum() == row[-1]
    on_reference, on_hypothesis = edits[edits != "I"], edits[edits != "D"]
    assert np.array_equal(reference[on_reference == "C"], hypothesis[on_hypothesis == "C"])


def test_the_limit_on_length_is_stated():
    with pytest.raises(LoglinError, match="65,536 words"):
        count_errors(["a"] * (MAX_WORDS + 1), [])


def test_ties_fall_as_in_kaldi(kaldi, loglin, tmp_path):
    random = np.random.default_rng(0)
    for name in "ref", "hyp":
        lines = (f"u{i:03} {' '.join(random.choice(list('abc'), random.integers(90)))}\n" for i in range(200))
        (tmp_path / name).write_text("".join(lines))
    ours = loglin("wer", tmp_path / "ref", tmp_path / "hyp", "--per-utterance", "--replications", 100)
    assert kaldi("compute-wer --text ark:ref ark:hyp", tmp_path) in ours
    rows = [line.split()[2:] for line in ours.splitlines()]
    aligned = kaldi("align-text --special-symbol='***' ark:ref ark:hyp ark,t:-", tmp_path)
    for index, line in enumerate(aligned.splitlines()):
        assert [line.split()[1::3], line.split()[2::3]] == rows[4 * index : 4 * index + 2]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref").write_text("u1 a b c\nu2 d e\nu3 f\n")
    (tmp_path / "hyp").write_text("u2 d <unk> e x\nu1 a q\nu3 f\n")
    (tmp_path / "utt2spk").write_text("u1 ann\nu2 bob\nu3 ann\n")
    return tmp_path


def test_the_figures_of_speakers_and_utterances(loglin, files):
    result = json.loads(loglin("wer", "ref", "hyp", "--utt2spk", "utt2spk", "--per-utterance", "--json"))
    assert [result[name] for name in ("wer", "errors", "words")] == [50, 3, 6]
    assert [result[name] for name in ("insertions", "deletions", "substitutions")] == [1, 1, 1]
    assert {name: figures["errors"] for name, figures in result["speakers"].items()} == {"ann": 2, "bob": 1}
    assert [figures["errors"] for figures in result["utterances"].values()] == [2, 1, 0]


def test_the_columns_of_the_speakers_table(loglin, files):
    rows = [line.split() for line in loglin("wer", "ref", "hyp", "--utt2spk", "utt2spk").splitlines()]
    assert rows[:3] == [
        ["SPEAKER", "id", "#SENT", "#WORD", "Corr", "Sub", "Ins", "Del", "Err", "S.Err"],
        ["ann", "raw", "2", "4", "2", "1", "0", "1", "2", "1"],
        ["ann", "sys", "2", "4", "50.00", "25.00", "0.00", "25.00", "50.00", "50.00"],
    ]


def test_which_words_are_dropped(loglin, files):
    assert "[ 4 / 6," in loglin("wer", "ref", "hyp", "--keep-unknown")
    assert "[ 2 / 5," in loglin("wer", "ref", "hyp", "--ignore", "x", "--ignore", "f")


@pytest.mark.parametrize("spelling", ["<UNK>", "<OOV>", "[unk]"])
def test_it_drops_the_spellings_that_score_drops(loglin, files, spelling):
    (files / "ref").write_text(f"u1 a b {spelling} c\nu2 d e\nu3 f\n")
    assert spelling in unknown_words(files)
    assert "[ 3 / 6," in loglin("wer", "ref", "hyp")


def test_a_lost_utterance_counts_as_deletions_and_is_named(loglin, files, caplog):
    (files / "hyp").write_text("u2 d e\nu3 f\nu9 z\n")
    assert "%WER 50.00 [ 3 / 6, 0 ins, 3 del, 0 sub ] [PARTIAL]" in loglin("wer", "ref", "hyp")
    assert "deletions: u1" in caplog.text and "not scored: u9" in caplog.text
    assert count_errors(["a"], None) == Counts(1, 0, 1, 0, 1, 1, 1)


def test_files_as_users_save_them(loglin, files):
    saved = b"\xef\xbb\xbfu1\ta b c\r\n\r\nu2 d e \r\nu3 f"
    (files / "saved.gz").write_bytes(gzip.compress(saved))
    assert loglin("wer", "saved.gz", "hyp") == loglin("wer", "ref", "hyp")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("hyp", "other a\n", "none of the references' utterances"),
        ("hyp", "u1 a\nu1 b\n", "hyp: line 2: u1 is listed twice"),
        ("ref", "u1\n", "references have no words"),
        ("utt2spk", "u1 ann\n", "utt2spk: lacks the utterance u2"),
    ],
)
def test_bad_input(loglin, files, name, text, message):
    (files / name).write_text(text)
    assert message in loglin("wer", "ref", "hyp", "--utt2spk", "utt2spk", "--html", "page", fails=True)
    assert not (files / "page").exists()


def test_hypotheses_of_integer_ids_or_in_another_case_are_refused(loglin, demo, tmp_path):
    text = demo / "data/dev/text"
    loglin("lattice", "best-path", demo / "exp/tri2b/decode_dev", f"ark,t:{tmp_path}/ids")
    (tmp_path / "lower").write_text(text.read_text().lower())
    assert "integer ids" in loglin("wer", text, tmp_path / "ids", fails=True)
    assert "upper case" in loglin("wer", text, text, tmp_path / "lower", fails=True)
    assert "%WER 100.00" in loglin("wer", text, tmp_path / "lower", "--no-check-vocabulary")


def test_a_report_replaces_only_a_report(loglin, demo, tmp_path):
    text = demo / "data/dev/text"
    (mine := tmp_path / "mine").write_text(text.read_text())
    assert "--overwrite" in loglin("wer", "--html", mine, text, text, fails=True)
    with pytest.raises(InputError, match="not a WER report"):
        compute_wer(text, text, html=mine)
    assert mine.read_text() == text.read_text()
    for _ in range(2):
        assert compute_wer(text, mine, html=tmp_path / "report").systems[0].scores.total.errors == 0
