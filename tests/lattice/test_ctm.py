import itertools

import numpy as np
import pytest

from loglin.lattice.archive import write_lattices
from loglin.lattice.ctm import CtmOptions, timed_words
from loglin.lattice.lattice import FINAL
from loglin.lattice.reader import LatticeReader
from tests.lattice.helpers import lattice_of, random_lattice


@pytest.fixture
def arguments(tmp_path):
    arcs = [(0, 1, 0, 0, 0, [1] * 10), (1, 2, 1, 0, 0, [1] * 20), (1, 2, 2, 0, 10 * np.log(3), [1] * 20)]
    write_lattices(tmp_path / "lat", [("u", lattice_of([*arcs, (2, FINAL, 0, 0, 0, ())]))])
    (tmp_path / "words").write_text("<eps> 0\na 1\nb 2\n")
    return "lattice", "ctm", f"ark:{tmp_path}/lat", "--words", tmp_path / "words"


def test_times_and_confidences(loglin, arguments, tmp_path):
    assert loglin(*arguments, "--aligned") == "u 1 0.10 0.20 a 0.75\n"
    assert (
        loglin(*arguments, "--aligned", "--lm-weight", 5, "--frame-shift", 0.03) == "u 1 0.30 0.60 a 0.90\n"
    )
    (tmp_path / "segments").write_text("u talk 60 61 1\n")
    assert (
        loglin(*arguments, "--aligned", "--segments", tmp_path / "segments") == "talk 2 60.10 0.20 a 0.75\n"
    )


def test_recordings_are_named_as_reco2file_and_channel_names_them(loglin, arguments, tmp_path):
    (tmp_path / "reco2file_and_channel").write_text("u alone A\ntalk-b talk B\n")
    assert loglin(*arguments, "--aligned", "--data", tmp_path) == "alone A 0.10 0.20 a 0.75\n"
    (tmp_path / "segments").write_text("u talk-b 60 61\n")
    for place in ("--data", tmp_path), ("--segments", tmp_path / "segments"):
        assert loglin(*arguments, "--aligned", *place) == "talk B 60.10 0.20 a 0.75\n"
    for text, cause in ("u alone A\n", "lacks the recording talk-b"), ("talk-b talk\n", "and a channel"):
        (tmp_path / "reco2file_and_channel").write_text(text)
        assert cause in loglin(*arguments, "--aligned", *place, fails=True)


def test_a_system_without_word_positions(loglin, shared, monkeypatch):
    monkeypatch.chdir(shared / "fixtures/reports/no-word-positions")
    ctm = loglin("lattice", "ctm", "ark:lat.txt", "--words", "lang/words.txt", "--model", "final.mdl")
    assert ctm == "u1 1 0.03 0.07 ab 1.00\nu1 1 0.10 0.05 b 1.00\n"


def test_words_whose_mean_times_overlap_share_their_span_by_length():
    """`a` ends at frame 10 or 30, on average at 18; `b` lasts from 10 to 40."""
    arcs = [(0, 1, 1, -np.log(0.6), 0, [1] * 10), (1, 3, 2, 0, 0, [1] * 30), (3, FINAL, 0, 0, 0, ())]
    arcs += [(0, 2, 1, -np.log(0.4), 0, [1] * 30), (2, 3, 3, 0, 0, [1] * 10)]
    times = [(word.start, word.end) for word in timed_words(lattice_of(arcs), "-abc")]
    middle = 0.4 * 18 / (18 + 30)
    np.testing.assert_allclose(times, [(0, middle), (middle, 0.4)], atol=1e-6)


def test_alignment_cannot_be_forgotten(loglin, arguments):
    assert "--model or --aligned" in loglin(*arguments, fails=True)


@pytest.mark.parametrize("seed", range(20))
def test_words_never_overlap(seed):
    words = timed_words(random_lattice(seed, states=14), "-abcd", CtmOptions(acoustic_scale=0.01, mbr=True))
    times = [0, *(time for word in words for time in (word.start, word.end))]
    assert all(earlier <= later + 1e-9 for earlier, later in itertools.pairwise(times))


@pytest.mark.parametrize("mbr", [False, True])
def test_against_kaldi(kaldi, loglin, demo, mbr):
    system = demo / "exp/tri2b"
    theirs = kaldi(
        "lattice-align-words graph/phones/word_boundary.int final.mdl "
        "'ark:gunzip -c decode_dev/lat.1.gz|' ark:- | "
        f"lattice-to-ctm-conf --acoustic-scale=0.07 --decode-mbr={str(mbr).lower()} ark:- -",
        system,
    )
    files = (
        f"ark:{system}/decode_dev/lat.1.gz",
        "--words",
        system / "graph/words.txt",
        "--model",
        system / "final.mdl",
    )
    ours = loglin("lattice", "ctm", *files, "--acoustic-scale", 0.07, "--mbr" if mbr else "--no-mbr")
    words = (system / "graph/words.txt").read_text().split()[::2]
    found, expected = {}, {}
    for key, _, start, length, word, confidence in map(str.split, ours.splitlines()):
        found.setdefault((key, word), []).append(np.array([start, length, confidence], float))
    for key, _, start, length, word, confidence in map(str.split, theirs.splitlines()):
        expected[key, words[int(word)], start] = np.array([start, length, confidence], float)
    close = [
        any(abs(one - row).max() < 0.011 for one in found.get(at[:2], [])) for at, row in expected.items()
    ]
    assert np.mean(close) > 0.97 and abs(len(ours.splitlines()) - len(close)) <= 2


def test_the_model_of_kaldis_decode_directory_is_the_one_above_it(loglin, demo):
    command = "lattice", "ctm", demo / "exp/tri2b/decode_dev"
    words = "--words", demo / "data/lang/words.txt"
    assert loglin(*command, *words) == loglin(*command, *words, "--model", demo / "exp/tri2b/final.mdl") != ""
    assert "needs --words" in loglin(*command, fails=True)


def test_word_times_do_not_change_which_homophone_wins(shared):
    """AN4's O and OH have one pronunciation and one probability."""
    system = shared / "corpora/an4/exp/tri2b"
    lattices = LatticeReader(system / "decode_test", system / "graph/words.txt")
    expected = {key: path.spelled(lattices.words) for key, path in lattices.best_paths()}
    assert {"O", "OH"} & {word for words in expected.values() for word in words}
    assert {key: [each.word for each in timed] for key, timed in lattices.word_times()} == expected


def test_kaldis_lattices_keep_their_model_when_rescored_elsewhere(loglin, demo, tmp_path):
    words, grammar = ("--words", demo / "data/lang/words.txt"), demo / "data/lang_test/G.fst"
    models, rescored = ("--old-lm", grammar, "--lm", grammar), tmp_path / "rescored"
    loglin("lattice", "rescore", demo / "exp/tri2b/decode_dev", rescored, *words, *models)
    command = "lattice", "ctm", rescored, *words
    assert loglin(*command) == loglin(*command, "--model", demo / "exp/tri2b/final.mdl") != ""
