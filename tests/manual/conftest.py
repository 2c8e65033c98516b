"""The directory that `loglin demo` makes, from a tenth of the corpus so that every example is quick."""

import fcntl
import os
import shutil

import pytest

from loglin.io.files import atomic_text
from loglin.io.text import read_lines
from loglin.kaldi.outputs import overwriting
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.recipe import demo as demo_module


def keep_lines(path, wanted):
    lines = [f"{line}\n" for number, line in read_lines(path) if wanted(number, line.split()[0])]
    with atomic_text(path) as file:
        file.writelines(lines)


def is_kept(key):
    """Of each speaker's utterances, three to train on or one to decode."""
    return key.endswith(("-01", "-02", "-03") if key.startswith("train") else "-01")


@overwriting()
def shrink(egs):
    for data in (egs / "data/train", egs / "data/dev", egs / "data/test"):
        (data / "spk2utt").unlink()
        for table in ("feats.scp", "text", "utt2spk"):
            keep_lines(data / table, lambda _, key: is_kept(key))
    for archive in egs.glob("exp/tri2b/decode_*/lat.1.gz"):
        write_lattices(archive, [item for item in read_lattices(archive) if is_kept(item[0])])
    keep_lines(egs / "lm/train.txt.gz", lambda number, _: number <= 200)
    keep_lines(egs / "lm/dev.txt", lambda number, _: number <= 40)


@pytest.fixture(scope="session")
def demo_run(loglin, demo, tmp_path_factory):
    """Made once, however many processes run the tests."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with open(base / "demo.lock", "w") as lock, pytest.MonkeyPatch.context() as patch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (base / "demo.txt").exists():
            shrink(shutil.copytree(demo, base / "corpus"))
            patch.setattr(demo_module, "CORPUS", base / "corpus")
            (base / "demo.txt").write_text(loglin("demo", base / "demo", "--threads", 1))
    return base / "demo"


@pytest.fixture
def in_the_demo(demo_run, tmp_path, monkeypatch):
    """A copy of the test's own. Links will do, as loglin replaces files and never writes into one."""
    copy = tmp_path / "loglin-demo"
    shutil.copytree(demo_run, copy, ignore=shutil.ignore_patterns("recipe"), copy_function=os.link)
    monkeypatch.chdir(copy)
