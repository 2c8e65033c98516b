"""Keys, words and paths are data: they run nothing, and name nothing outside an output directory."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from loglin.decode.graph import Graph
from loglin.errors import InputError
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.symbols import read_symbols
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.slf_files import read_slf_files, write_slf_files
from tests.fuzz.targets import LATTICE, SEEDS, SYMBOLS, TARGETS

COMMAND = "$(touch ran);`touch ran`;touch ran |"
WORD = "$(>ran);`>ran`;>ran|"


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize("name", [name for name in TARGETS if not name.startswith("am/")])
def test_a_path_that_looks_like_a_command_is_a_file(name):
    target = TARGETS[name]
    target.read(Path(shutil.copy(target.seed, COMMAND)))


def test_a_graph_that_is_missing_is_not_run():
    with pytest.raises(InputError, match="No such file"):
        Graph.read(Path(COMMAND))


def test_keys_and_words_pass_through_the_commands(loglin):
    Path("words").write_text((SEEDS / "words.txt").read_text().replace("a 1", f"{WORD} 1"))
    write_lattices(Path("in"), [(WORD, LATTICE)])
    loglin("lattice", "copy", "ark:in", "ark,scp:copy,script")
    loglin("lattice", "copy", "scp:script", "slf:out/", "--words", "words", "--frame-shift", 0.01)
    loglin("lattice", "copy", "slf:out", "ark:back", "--words", "words")
    assert [key for key, _ in read_lattices(Path("back"))] == [WORD]
    loglin("lattice", "best-path", "ark:back", "ark,t:best", "--words", "words")
    assert Path("best").read_text().split()[0] == WORD
    assert f"{WORD} 0." in loglin("lattice", "draw", "ark:back", "--words", "words")


@pytest.mark.parametrize("key", ["../escaped", "a/b", "a\0b", "k" * 300])
def test_a_key_names_no_file_elsewhere(key, tmp_path):
    with pytest.raises(InputError, match="cannot name a file"):
        write_slf_files("in/out/", [(key, LATTICE)], SYMBOLS, 0.01, "source")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_key_adds_no_line_to_an_slf_file():
    """SLF's escapes let a key hold anything."""
    key = "u\nN=0 L=0\\"
    write_slf_files("out.slf", [(key, LATTICE)], SYMBOLS, 0.01, "source")
    assert [found for found, _ in read_slf_files("out.slf", read_symbols(SEEDS / "words.txt"))] == [key]


@pytest.mark.parametrize(
    ("key", "archive"), [("k\nx touch ran |", "m"), ("k\0", "m"), ("k", "m\nx >ran |\ny")]
)
def test_nothing_adds_a_line_to_a_script(key, archive):
    with pytest.raises(InputError), matrix_writer(f"ark,scp:{archive},script") as write:
        write(key, np.zeros((1, 1)))
    assert not Path("script").exists()


def test_the_name_of_a_directory_for_features_is_no_specifier(loglin, demo):
    pytest.importorskip("soundfile")
    pytest.importorskip("kaldi_native_fbank")
    Path("data").mkdir()
    Path("data/wav.scp").write_text(f"{WORD} {demo}/samples/test00-00.flac\n")
    options = "--mfcc-config", demo / "conf/mfcc.conf"
    loglin("features", "data", WORD, *options)
    assert [key for key, _ in DataDir(WORD).features()] == [WORD]
    assert "a comma" in loglin("features", "data", "out,|>ran;", *options, fails=True)
