"""That options reach the library and figures the right columns, on a lattice small enough to work out."""

import json
from pathlib import Path

import pytest

from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.lattice import FINAL, Lattice
from tests.lattice.helpers import all_paths, lattice_of
from tests.lattice.models import write_fst, write_words

# At the usual scale `a b` costs 2 and `c` costs 3. Both last five frames.
ARCS = [
    (0, 1, 1, 1, 4, (1, 1)),
    (1, 2, 2, 0, 6, (2, 2, 2)),
    (0, 2, 3, 1, 20, (3,) * 5),
    (2, FINAL, 0, 0, 0, ()),
]
WORDS = "--words", "words.txt"


@pytest.fixture
def run(loglin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_words(Path("words.txt"))
    write_lattices("ark:lat", [("u", lattice_of(ARCS))])
    return lambda command, *more: loglin("lattice", command, "ark:lat", *more)


@pytest.mark.parametrize(
    ("options", "best"), [([], "a b"), (["--penalty", 2], "c"), (["--penalty", 2, "--lm-weight", 4], "a b")]
)
def test_the_weights_decide_in_every_command(run, loglin, options, best):
    for command in ("best-path", "mbr"):
        assert run(command, *WORDS, *options) == f"u {best}\n"
    assert run("nbest", "-n", 1, *WORDS, *options) == f"u-1 {best}\n"
    run("prune", "ark:pruned", "--beam", 0.1, *options)
    assert loglin("lattice", "nbest", "ark:pruned", *WORDS) == f"u-1 {best}\n"


def test_the_costs_of_the_n_best_are_unscaled(run):
    run("nbest", "--costs", "ark,t:costs")
    assert Path("costs").read_text() == "u-1 1.0000 10.0000\nu-2 1.0000 20.0000\n"


def test_posteriors_with_their_frames(run):
    assert sorted(run("posteriors", *WORDS).splitlines()) == [  # 1 / (1 + e^-1) and the rest
        "u\t0\t2\t0.731059\ta",
        "u\t0\t5\t0.268941\tc",
        "u\t2\t3\t0.731059\tb",
    ]
    assert len(run("posteriors", "--least", 0.5).splitlines()) == 2


def test_a_plain_copy_has_an_arc_for_each_frame(run):
    arcs = [fields for fields in map(str.split, run("copy", "ark,t:-", "--plain").splitlines()) if fields[4:]]
    assert sorted(int(fields[2]) for fields in arcs) == [1, 1, 2, 2, 2, 3, 3, 3, 3, 3]


def test_slf_times_follow_the_frame_shift(run):
    fields = run("copy", "slf:-", *WORDS, "--frame-shift", 0.03).split()
    assert [float(field[2:]) for field in fields if field.startswith("t=")] == [0, 0.06, 0.15, 0.15]


def test_the_oracle_counts_an_empty_lattice_as_deletions(run):
    write_lattices("ark:lat", [("u", lattice_of(ARCS)), ("v", Lattice.empty())])
    Path("text").write_text("u c d\nv a b c\n")
    result = json.loads(run("oracle", "text", *WORDS, "--json"))
    assert [result[name] for name in ("errors", "words", "wer", "depth")] == [4, 5, 80, 2]


@pytest.mark.parametrize(("backoff", "removed"), [("cheapest", 2), ("exact", 5)])
def test_how_the_old_grammar_backs_off(run, backoff, removed):
    each_word = [(word, 0, 0) for word in (1, 2, 3)]
    write_fst(Path("old.fst"), [(0, [(3, 5, 0), (0, 2, 1)]), (0, each_word)])
    write_fst(Path("free.fst"), [(0, each_word)])
    run("rescore", "ark:new", *WORDS, "--old-lm", "old.fst", "--lm", "free.fst", "--old-backoff", backoff)
    [(_, lattice)] = read_lattices("ark:new")
    assert {words: graph for words, _, graph, _ in all_paths(lattice)}[3,] == 1 - removed
