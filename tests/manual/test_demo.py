import os
import shutil
from pathlib import Path

from loglin.recipe import demo as demo_module


def test_the_demo_prints_its_table(demo_run):
    table = (demo_run.parent / "demo.txt").read_text()
    assert table == (demo_run / "exp/recipe/results.md").read_text()
    assert "| log-linear     | 4-gram + RNNME |" in table


def test_a_second_demo_keeps_what_the_user_has_made(loglin, demo_run, tmp_path, monkeypatch):
    monkeypatch.setattr(demo_module, "run_recipe", lambda *_: "")
    again = shutil.copytree(demo_run, tmp_path / "again")
    mine = [again / name for name in ("rnnme.lm", "exp/loglin/final.loglin", "lm/dev.txt")]
    for path in mine:
        path.write_text("mine")
    (again / "4gram.bin").unlink()
    loglin("demo", again)
    assert {path.read_text() for path in mine} == {"mine"}
    assert (again / "4gram.bin").read_bytes() == (demo_run / "4gram.bin").read_bytes()


def test_the_demo_leaves_another_directory_alone(loglin, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "holds other files" in loglin("demo", tmp_path, fails=True)
    assert os.listdir(tmp_path) == ["README.md"]


def test_the_package_finds_the_corpus_and_the_steps(loglin, demo):
    assert demo_module.CORPUS.samefile(demo)
    assert os.access(Path(loglin("steps").strip(), "decode.sh"), os.X_OK)
