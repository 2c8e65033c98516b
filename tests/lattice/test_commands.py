import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.lattice import FINAL, Lattice
from loglin.lm.load import load_model
from loglin.lm.shortlist import Shortlist
from tests.lattice.helpers import all_paths, assert_same_paths, lattice_of, random_lattice
from tests.lattice.models import WORDS, grammar_cost, random_grammar, write_arpa, write_fst, write_words

MODELS = ["--words", "lang/words.txt", "--old-lm", "lang/G.fst", "--lm", "lm.arpa"]
LATTICES = {f"u{seed}": random_lattice(seed) for seed in range(6)}


@pytest.fixture(autouse=True)
def egs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lang", "data"):
        Path(name).mkdir()
    write_words(Path("lang/words.txt"))
    write_fst(Path("lang/G.fst"), random_grammar(0))
    write_arpa(Path("lm.arpa"))
    write_lattices(Path("decode/lat.1.gz"), list(LATTICES.items())[:4])
    write_lattices(Path("decode/lat.2.gz"), list(LATTICES.items())[4:])
    Path("decode/num_jobs").write_text("2\n")
    Path("data/text").write_text("".join(f"{key} a b c\n" for key in LATTICES))
    Path("data/utt2spk").write_text("".join(f"{key} s\n" for key in LATTICES))


def assert_rescored(lattices):
    model = pytest.importorskip("kenlm").Model("lm.arpa")

    def change(words):
        new = -np.log(10) * model.score(" ".join(WORDS[word] for word in words))
        return new - grammar_cost(random_grammar(0), words, exact=False)

    for (key, found), (name, lattice) in zip(lattices, LATTICES.items(), strict=True):
        assert key == name
        assert_same_paths(
            all_paths(found), [(w, i, g + change(w), a) for w, i, g, a in all_paths(lattice)], 1e-3
        )


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_rescoring_archives_and_directories(loglin):
    loglin("lattice", "rescore", "ark:gunzip -c decode/lat.*.gz|", "ark,t:out.txt", *MODELS)
    assert_rescored(read_lattices("ark:out.txt"))
    shutil.copytree("decode", "more")
    write_lattices(Path("more/lat.3.gz"), [("stale", Lattice.empty())])
    Path("more/num_jobs").write_text("3\n")
    loglin("lattice", "rescore", "more", "new", *MODELS)
    loglin("lattice", "rescore", "decode", "new", *MODELS, "--threads", 2)
    assert sorted(os.listdir("new")) == ["lat.1.gz", "lat.2.gz", "loglin.json", "num_jobs"]
    assert_rescored(read_lattices("new"))


def test_a_failure_leaves_nothing(loglin):
    assert "input too" in loglin("lattice", "rescore", "decode", "./decode", *MODELS, fails=True)
    Path("decode/lat.2.gz").write_bytes(Path("decode/lat.2.gz").read_bytes()[:-20])
    before = sorted(os.listdir())
    assert "lat.2.gz" in loglin("lattice", "rescore", "decode", "new", *MODELS, fails=True)
    assert "cut short" in loglin("lattice", "rescore", "ark:decode/lat.2.gz", "ark:new", *MODELS, fails=True)
    assert "no lattices" in loglin("lattice", "rescore", "ark:true|", "ark:new", *MODELS, fails=True)
    assert sorted(os.listdir()) == before


def test_empty_lattices_are_named(loglin, caplog):
    write_lattices("ark:some", [("nothing", Lattice.empty()), ("u0", LATTICES["u0"])])
    assert [row[0] for row in rows(loglin("lattice", "best-path", "ark:some"))] == ["u0"]
    assert "nothing: the lattice is empty" in caplog.text
    write_lattices("ark:none", [("nothing", Lattice.empty())])
    assert "only empty" in loglin("lattice", "best-path", "ark:none", fails=True)


def test_a_short_symbol_table_is_named(loglin):
    write_words(Path("short.txt"), WORDS[:2])
    for command, *more in (
        ["best-path"],
        ["nbest"],
        ["posteriors"],
        ["oracle", "data/text"],
        ["copy", "slf:x"],
    ):
        message = loglin("lattice", command, "ark:decode/lat.1.gz", *more, "--words", "short.txt", fails=True)
        assert "utterance u0" in message and "words.txt" in message


@pytest.mark.parametrize("place", ["all.slf.gz", "htk/"])
def test_copy_through_slf(loglin, place):
    loglin("lattice", "copy", "ark:decode/lat.1.gz", f"slf:{place}", "--words", "lang/words.txt")
    loglin("lattice", "copy", f"slf:{place}", "ark:back", "--words", "lang/words.txt")
    back = dict(read_lattices("ark:back"))
    assert list(back) == list(LATTICES)[:4]
    for key, lattice in back.items():
        assert_same_paths(
            all_paths(lattice), sorted((w, (), g, a) for w, _, g, a in all_paths(LATTICES[key]))
        )


def test_a_key_cannot_leave_the_slf_directory(loglin):
    write_lattices("ark:odd", [("../out", LATTICES["u0"])])
    assert "slash" in loglin(
        "lattice", "copy", "ark:odd", "slf:htk/", "--words", "lang/words.txt", fails=True
    )


def test_tuning_finds_the_model_that_is_right(loglin):
    for name, liked in (("right", "a"), ("wrong", "b")):
        unigrams = [
            f"{-0.3 if word == liked else -1.3}\t{word}\t0" for word in ("<unk>", "<s>", "</s>", *"abcd")
        ]
        lines = [
            "\\data\\",
            "ngram 1=7",
            "ngram 2=1",
            "",
            "\\1-grams:",
            *unigrams,
            "",
            "\\2-grams:",
            "-1\tc d",
        ]
        Path(f"{name}.arpa").write_text("\n".join([*lines, "", "\\end\\", ""]))
    # `a` wins only where the right model has over 0.76 of the weight: (1 + 9 w) / (10 - 9 w) > e^0.9.
    lattice = lattice_of([(0, 1, 1, 0.9, 0.0, ()), (0, 1, 2, 0.0, 0.0, ()), (1, FINAL, 0, 0.0, 0.0, ())])
    write_lattices(Path("one/lat.1.gz"), [("u", lattice)])
    Path("other").mkdir()
    Path("data/text").write_text("u a\n")
    Path("other/text").write_text("u b\n")
    models = ["--words", "lang/words.txt", "--old-lm", "none", "--lm", "wrong.arpa", "--lm", "right.arpa"]
    result = json.loads(
        loglin("lattice", "tune", "data", "one", "other", "one", *models, "--output", "out", "--json")
    )
    assert (result["weights"], result["dev_errors"], result["test_errors"]) == ([0.2, 0.8], 0, 1)
    assert rows(loglin("lattice", "best-path", "ark:out/test/lat.1.gz")) == [["u", "1"]]


@pytest.mark.parametrize("shortlist", [False, True])
def test_rescoring_with_a_trained_network(loglin, shortlist):
    Path("text").write_text("a b c a\nb a <unk> c\nc c b\n" * 20)
    loglin("lm", "train", "text", "--valid", "text", "--output", "net.lm", "--hidden", 16, "--epochs", 1)
    model = load_model("net.lm")
    options = ["--old-lm", "none", "--lm", "net.lm", "--beam", 1000, "--unknown-share", 1]
    if shortlist:
        model = Shortlist(model, load_model("lm.arpa"))
        options += ["--backoff", "lm.arpa"]
    loglin("lattice", "rescore", "decode", "new", "--words", "lang/words.txt", *options, "--merge-order", 12)
    for key, found in read_lattices("new"):
        paths = all_paths(LATTICES[key])
        scores = model.word_scores([WORDS[word] for word in path[0]] for path in paths)
        expected = [
            (w, i, g - np.log(10) * s.sum(), a) for (w, i, g, a), s in zip(paths, scores, strict=True)
        ]
        assert_same_paths(all_paths(found), expected, 0.01)


def test_n_best_is_kaldis(loglin, shared):
    fixtures = shared / "fixtures/kaldi/lattices"
    found = loglin(
        "lattice", "nbest", f"ark:{fixtures}/compact.ark", "--costs", "ark,t:costs", "--lattices", "ark:n"
    )
    expected = rows((fixtures / "nbest.words.txt").read_text())
    assert sorted((key[:11], words) for key, *words in rows(found)) == sorted(
        (k[:11], w) for k, *w in expected
    )
    graph, acoustic = (
        np.loadtxt(fixtures / f"nbest.{name}_cost.txt", usecols=1) for name in ("graph", "acoustic")
    )
    np.testing.assert_allclose(
        np.loadtxt("costs", usecols=(1, 2)) @ [1, 0.1], graph + 0.1 * acoustic, atol=0.02
    )
    assert [key for key, _ in read_lattices("ark:n")] == [row[0] for row in expected]


def test_posteriors_are_kaldis(loglin, kaldi, shared):
    fixtures = shared / "fixtures/kaldi"
    lattices = f"ark:{fixtures}/lattices/word_aligned.ark"
    theirs = rows(kaldi(f"lattice-arc-post --acoustic-scale=0.1 {fixtures}/models/final.mdl {lattices} -"))
    ours = rows(loglin("lattice", "posteriors", lattices))
    assert [[*row[:3], row[4]] for row in ours] == [[*row[:3], row[4]] for row in theirs]
    np.testing.assert_allclose([float(row[3]) for row in ours], [float(row[3]) for row in theirs], atol=1e-3)


def test_libri_oracle_and_depth(loglin, shared):
    libri = shared / "corpora/libri"
    lattices = f"ark:gunzip -c {libri}/exp/tri2b/decode_dev/lat.*.gz|"
    options = ["--words", libri / "data/lang/words.txt", "--ignore", "<OOV>", "--json"]
    result = json.loads(loglin("lattice", "oracle", lattices, libri / "data/dev/text", *options))
    assert (result["errors"], result["words"], round(result["depth"], 1)) == (385, 6764, 21.7)


def test_a_shuffled_symbol_table_is_found_out(loglin, shared):
    libri = shared / "corpora/libri"
    words = [row[0] for row in rows((libri / "data/lang/words.txt").read_text())]
    write_words(Path("shifted.txt"), [words[0], *words[200:-3], *words[1:200], *words[-3:]])
    arpa = libri / "lm/tg_pruned.arpa.gz"
    options = ["--words", "shifted.txt", "--old-lm", arpa, "--lm", arpa, "--unknown", "<OOV>"]
    decode = libri / "exp/tri2b/decode_dev"
    assert "graph/words.txt" in loglin("lattice", "rescore", decode, "new", *options, fails=True)
    shutil.copyfile(decode / "lat.1.gz", "alone.gz")
    assert "random words" in loglin("lattice", "rescore", "ark:alone.gz", "ark:new", *options, fails=True)
