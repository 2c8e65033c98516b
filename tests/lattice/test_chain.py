"""A chain system's lattices need no special option, and a wrong word list or model is refused."""

import shutil

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.outputs import DECODING, new_directory
from loglin.kaldi.record import Record, word_list
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.ctm import timed_words
from loglin.lattice.frame_shift import find_frame_shift
from loglin.lattice.lattice import FINAL
from loglin.lattice.origin import look_ahead
from loglin.lattice.paths import state_times
from loglin.lattice.reader import LatticeReader
from loglin.lattice.scale import find_scale
from tests.lattice.helpers import lattice_of

WORDS = "--words", "graph/words.txt"
RAW = "ark:decode_raw/lat.1.gz"


@pytest.fixture
def system(chain, tmp_path, monkeypatch):
    """A copy in which no file states the frame rate."""
    monkeypatch.chdir(root := shutil.copytree(chain, tmp_path / "chain"))
    (root / "frame_subsampling_factor").unlink()
    return root


def with_record(name, **facts):
    with new_directory(name, DECODING, Record(**facts)) as scratch:
        shutil.copy("decode_raw/lat.1.gz", scratch)
    return f"ark:{name}/lat.1.gz"


@pytest.mark.parametrize(
    "command",
    [
        ["best-path", *WORDS],
        ["nbest", *WORDS],
        ["mbr", *WORDS],
        ["posteriors"],
        ["prune", "ark,t:-", "--beam", 3],
        ["ctm", *WORDS, "--model", "final.mdl"],
        ["draw", *WORDS],
    ],
    ids=lambda command: command[0],
)
def test_commands_default_to_the_lattices_scale(loglin, system, command):
    def run(rspec, *more):
        return loglin("lattice", command[0], rspec, *command[1:], *more)

    assert (
        run("ark:gunzip -c decode_raw/lat.1.gz|") == run(RAW, "--lm-weight", 1) != run(RAW, "--lm-weight", 10)
    )
    assert run("decode_dev") == run("ark:decode_dev/lat.1.gz", "--acoustic-scale", 0.1)


def test_the_record_gives_the_scale_unless_a_pipe_may_change_it(system):
    def scale(rspec):
        return find_scale(read_lattices(rspec), rspec)[0]

    assert scale(with_record("half", acoustic_scale=0.5)) == scale("ark:gunzip -c half/lat.*.gz|") == 0.5
    assert scale("ark:gunzip -c half/lat.*.gz | cat |") == 1
    assert (
        find_scale(read_lattices(with_record("lattices", acoustic_scale=0.5)))[0] == 1
    )  # no source is named
    assert scale(with_record("usual", acoustic_scale=0.083)) == 0.1


def assert_kaldis_times(ctm, reference):
    texts = (text.replace(" OH ", " O ") for text in (ctm, reference.read_text()))  # AN4's two always tie
    ours, theirs = ([line.split() for line in text.splitlines()] for text in texts)
    assert [(row[0], row[4]) for row in ours] == [(row[0], row[4]) for row in theirs]
    difference = np.array([row[2:4] for row in ours], float) - np.array([row[2:4] for row in theirs], float)
    assert np.mean(abs(difference) < 0.031) > 0.95


def test_word_times_with_no_file_that_states_the_frame_rate(loglin, system, tmp_path):
    ctm = loglin("lattice", "ctm", RAW, *WORDS, "--model", "final.mdl")
    assert_kaldis_times(ctm, system / "kaldi.ctm")
    aligned = f"ark:{tmp_path}/aligned"
    loglin("lattice", "align-words", "graph/phones/word_boundary.int", "final.mdl", RAW, aligned)
    assert_kaldis_times(loglin("lattice", "ctm", aligned, *WORDS, "--aligned"), system / "kaldi.ctm")
    key, lattice = next(read_lattices(aligned))
    slf = loglin("lattice", "copy", aligned, "slf:-", *WORDS).split("\n\n")[0]
    assert f"t={0.03 * state_times(lattice)[-1]:.3f}" in slf
    expected = dict(LatticeReader("decode_raw", "graph/words.txt").word_times("final.mdl"))[key]
    assert timed_words(lattice, read_symbols("graph/words.txt").words)[-1].end == pytest.approx(
        expected[-1].end, abs=0.05
    )


def test_the_frame_shift_is_taken_from_the_best_evidence(system):
    first = LatticeReader(RAW).first
    lengths = system / "data/utt2num_frames"
    lengths.write_text("".join(f"{key} {4 * state_times(each)[-1] - 2}\n" for key, each in first.items()))
    assert find_frame_shift(first, RAW) == 0.03
    assert find_frame_shift(first, RAW, lengths=[lengths]) == 0.04
    (system / "frame_subsampling_factor").write_text("2\n")
    assert find_frame_shift(first, RAW, lengths=[lengths]) == 0.02
    assert find_frame_shift(first, "ark:gunzip -c decode_raw/lat.*.gz|") == 0.02
    assert find_frame_shift(first, with_record("ours", frame_shift=0.05)) == 0.05
    (system / "frame_subsampling_factor").write_text("three\n")
    with pytest.raises(InputError, match="does not give a frame shift"):
        find_frame_shift(first, RAW)


def test_too_few_transition_ids_for_a_frame_shift_are_refused():
    with pytest.raises(InputError, match="`frame_shift`"):
        timed_words(lattice_of([(0, 1, 1, 0, 0, [2, 1, 4, 3, 6]), (1, FINAL, 0, 0, 0, ())]), "-a")


def test_transition_ids_never_show_a_wrong_frame_shift(shared, demo, chain):
    for path in [*shared.glob("corpora/**/lat.1.gz"), *demo.glob("**/lat.1.gz"), *chain.glob("*/lat.1.gz")]:
        first, right = look_ahead(read_lattices(path))[0], 0.03 if "chain/decode" in str(path) else 0.01
        assert find_frame_shift(first) == right
        for key, lattice in first.items():
            try:
                assert find_frame_shift({key: lattice}) == right, (path, key)
            except InputError:
                assert right == 0.03


def test_the_real_chain_systems_word_times(loglin, shared, tmp_path):
    root = shared / "corpora/an4_chain"
    rspec = f"ark:{shutil.copy(root / 'decode_raw/lat.1.gz', tmp_path)}"
    files = "--words", root / "graph/words.txt", "--model", shutil.copy(root / "final.mdl", tmp_path)
    ctm = loglin("lattice", "ctm", rspec, *files)
    assert_kaldis_times(ctm, root / "kaldi_best_path.ctm")
    by_lexicon = loglin(
        "lattice", "ctm", rspec, *files, "--word-boundary", root / "graph/phones/align_lexicon.int"
    )
    assert_kaldis_times(by_lexicon, root / "kaldi_best_path.ctm")


@pytest.fixture
def shifted(system):
    """A words.txt with one more word near its start."""
    words = read_symbols("graph/words.txt").words
    words.insert(3, "ADDED")
    (system / "shifted.txt").write_text("".join(f"{word} {i}\n" for i, word in enumerate(words)))
    return "--words", "shifted.txt"


@pytest.mark.parametrize(
    "command",
    [
        ["best-path"],
        ["nbest"],
        ["mbr"],
        ["posteriors"],
        ["draw"],
        ["oracle", "data/text"],
        ["copy", "slf:-"],
        ["ctm", "--aligned"],
    ],
    ids=lambda command: command[0],
)
def test_a_word_list_that_is_off_by_one_is_refused(loglin, system, shifted, tmp_path, command):
    ours = with_record(tmp_path / "elsewhere", words=word_list(read_symbols("graph/words.txt")))
    for rspec, evidence in (RAW, "as "), (ours, "was made with"):
        line = "lattice", command[0], rspec, *command[1:]
        assert evidence in (refusal := loglin(*line, *shifted, fails=True)) and "--no-check-words" in refusal
        assert loglin(*line, *shifted, "--no-check-words")
    assert loglin(*line, *WORDS)


def test_a_word_list_with_further_words_at_its_end_or_of_another_graph_is_right(system, shifted):
    longer = system / "longer.txt"
    longer.write_text((system / "graph/words.txt").read_text() + "ADDED 9999\n")

    def best_words(words):
        lattices = LatticeReader("decode_raw", words)
        return [path.spelled(lattices.words) for _, path in lattices.best_paths()]

    expected = best_words("graph/words.txt")
    assert best_words(longer) == expected
    (system / "graph_old").mkdir()
    shutil.copy("shifted.txt", "graph_old/words.txt")
    assert best_words(longer) == expected


def test_the_record_refuses_another_trees_model(loglin, system, demo):
    rspec = with_record("ours", tree=read_transition_model("final.mdl").fingerprint)
    assert loglin("lattice", "ctm", rspec, *WORDS, "--model", "final.mdl")
    other = demo / "exp/tri2b/final.mdl"
    assert "another tree" in loglin("lattice", "ctm", rspec, *WORDS, "--model", other, fails=True)


def test_a_directory_of_slf_files_keeps_none_of_an_earlier_run(loglin, system, tmp_path):
    write_lattices(tmp_path / "one", [next(read_lattices(RAW))])
    for rspec in RAW, f"ark:{tmp_path}/one":
        loglin("lattice", "copy", rspec, "slf:htk/", *WORDS)
    [only] = system.glob("htk/*.slf")
    only.with_name("theirs.slf").write_text("VERSION=1.0\n")
    assert "theirs.slf" in loglin("lattice", "copy", RAW, "slf:htk/", *WORDS, fails=True)
    assert "--overwrite" in loglin("lattice", "copy", RAW, "slf:data/", *WORDS, fails=True)


def test_references_in_another_case_give_no_oracle(loglin, system):
    (system / "lower").write_text((system / "data/text").read_text().lower())
    assert "upper case" in loglin("lattice", "oracle", RAW, "lower", *WORDS, fails=True)
    assert loglin("lattice", "oracle", RAW, "lower", *WORDS, "--no-check-vocabulary")


@pytest.mark.parametrize(
    "command",
    [
        "prune --beam 1 decode_raw",
        "copy decode_raw",
        "nbest decode_raw --lattices",
        "align-words graph/phones/word_boundary.int final.mdl decode_raw",
    ],
)
def test_a_directorys_lattices_are_not_written_over(loglin, system, command):
    (system / "decode_raw/num_jobs").unlink()
    assert "is an input too" in loglin("lattice", *command.split(), RAW, fails=True)


def test_weights_for_scaled_lattices_are_not_applied_to_unscaled_ones(loglin, system, demo):
    stock_range = "--min-lmwt", 7, "--max-lmwt", 17
    assert "weight is about 1" in loglin(
        "score", demo / "data/dev", "graph", "decode_raw", *stock_range, fails=True
    )
    models = *WORDS, "--old-lm", demo / "data/lang_test/G.fst", "--lm", demo / "lm/first_pass.arpa.gz"
    sets = demo / "data/dev", demo / "exp/tri2b/decode_dev", demo / "data/dev", "decode_raw"
    assert "no LM weight suits both" in loglin("lattice", "tune", *sets, *models, fails=True)
