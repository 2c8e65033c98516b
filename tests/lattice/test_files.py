"""How the lattice commands treat the names of their inputs and outputs."""

import shutil

import pytest

from loglin.lattice.archive import read_lattices, write_lattices


@pytest.fixture(autouse=True)
def system(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo / "exp/tri2b/graph/phones", "phones")
    for name in "exp/tri2b/final.mdl", "data/lang_test/words.txt", "data/lang_test/G.fst":
        shutil.copy(demo / name, ".")
    write_lattices("ark:lat", [next(read_lattices(demo / "exp/tri2b/decode_dev/lat.1.gz"))])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("best-path ark:lat ark,t:./lat", "an input too"),
        ("mbr ark,s,cs:lat lat --words words.txt", "an input too"),
        ("ctm ark:lat final.mdl --words words.txt --model final.mdl", "an input too"),
        ("prune ark:lat ark:lat --beam 1", "an input too"),
        ("rescore ark:lat ark:G.fst --words words.txt --old-lm none --lm G.fst", "an input too"),
        ("rescore lat new --words words.txt --old-lm none --lm G.fst", "named ark:lat"),
        ("best-path ark:lat ark,t:out --alignments ark:out", "two outputs"),
        ("copy ark:lat slf:lat --words words.txt", "an input too"),
        ("copy ark:lat ark,scp:out,out", "a file each"),
        ("copy ark:lat ark,scp:out.xz,out.scp", "uncompressed"),
    ],
)
def test_no_file_is_lost(loglin, tmp_path, line, message):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}

    before = contents()
    assert message in loglin("lattice", *line.split(), fails=True)
    assert contents() == before


@pytest.mark.parametrize("command", ["mbr", "posteriors"])
def test_text_outputs_take_kaldis_specifiers(loglin, command):
    plain = loglin("lattice", command, "ark:lat", "--words", "words.txt")
    assert loglin("lattice", command, "ark:lat", "ark,t:-", "--words", "words.txt") == plain != ""


@pytest.mark.parametrize("model", ["lm.arpa", "lm.bin"])
def test_models_come_through_pipes(loglin, demo, piped, model):
    def rescored(old, new, **checks):
        arguments = "ark:lat", "ark,t:-", "--words", "words.txt", "--old-lm", old, "--lm", new
        return loglin("lattice", "rescore", *arguments, **checks)

    loglin("ngram", "train", demo / "lm/dev.txt", "--output", model)
    expected = rescored("G.fst", model)
    assert rescored(piped("G.fst"), piped(model)) == expected
    assert rescored("cat G.fst |", f"cat {model} |") == expected
    assert "Error: head -c 999 G.fst |: " in rescored("head -c 999 G.fst |", model, fails=True)


@pytest.mark.parametrize(("name", "value"), [("frame_subsampling_factor", "3"), ("frame_shift", "0.03")])
def test_word_times_follow_the_models_frame_rate(loglin, tmp_path, name, value):
    def ctm(*more, **checks):
        return loglin("lattice", "ctm", "ark:lat", "--words=words.txt", "--model=final.mdl", *more, **checks)

    usual, slow = ctm(), ctm("--frame-shift", 0.03)
    (tmp_path / name).write_text(f"{value}\n")
    assert (ctm(), ctm("--frame-shift", 0.01)) == (slow, usual) and slow != usual
    (tmp_path / name).write_text("three\n")
    assert name in ctm(fails=True)


def test_an_output_may_be_spelled_like_the_value_of_an_option(loglin):
    for _ in range(2):
        loglin(
            "lattice",
            "rescore",
            "ark:lat",
            "ark:exact",
            "--search=exact",
            "--words=words.txt",
            "--old-lm=none",
            "--lm=G.fst",
        )
    assert len(list(read_lattices("ark:exact"))) == 1


def test_a_pipe_that_closes_early_is_named(loglin, demo):
    lattices = f"ark:{demo}/exp/tri2b/decode_dev/lat.1.gz"
    assert "|true: the command ended" in loglin("lattice", "copy", lattices, "ark:|true", fails=True)
