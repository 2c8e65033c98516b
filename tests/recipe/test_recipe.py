import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from loglin.kaldi.matrix import matrix_writer
from loglin.recipe.egs import Layout
from loglin.recipe.options import RecipeOptions

QUICK = ["--am-options", "--sweeps 1", "--decode-options", "--beam 9 --lattice-beam 5", "--threads", 1]


def rows(table):
    cells = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line[:1] == "|"
    ]
    return {(row[0], row[1]): row[2:] for row in cells[2:]}


def modified(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


def test_the_demo_from_start_to_end(loglin, demo, tmp_path):
    work, before = tmp_path / "a b", modified(demo)
    recipe = ["recipe", "--egs", demo, "--work", work, *QUICK]
    assert loglin(*recipe, "--stop-stage", 1) == ""
    assert not (work / "decode").exists()
    table = loglin(*recipe, "--stage", 2)

    dev = {system: float(figures[0]) for system, figures in rows(table).items()}
    for model in ("GMM", "log-linear"):
        assert dev[model, "4-gram + RNNME"] < dev[model, "4-gram"] < dev[model, "first pass"] < 25
    assert (work / "results.md").read_text() == table
    assert (work / "decode/loglin_first_dev/trans.1").exists()
    assert modified(demo) == before

    logs = {path: stamp for path, stamp in modified(work).items() if path.suffix == ".log"}
    assert loglin(*recipe) == table
    assert logs.items() <= modified(work).items()

    assert loglin(*recipe, "--stage", 6) == table
    loglin(*recipe, "--stage", 2, "--stop-stage", 2, "--decode-options", "--beam 5 --lattice-beam 1")
    assert "loglin_ngram_dev is out of date" in loglin(*recipe, "--stage", 6, fails=True)
    assert not (work / "results.md").exists()

    for record in work.rglob("loglin.json"):  # as the first release left it
        record.unlink()
    (work / "decode/gmm_first_dev/lat.1.gz").write_bytes(mine := b"not the recipe's")
    assert "gmm_first_dev" in loglin(*recipe, "--rescore-options", "--beam 5", fails=True)
    assert (work / "decode/gmm_first_dev/lat.1.gz").read_bytes() == mine
    shutil.rmtree(work / "decode/gmm_first_dev")
    assert len(rows(loglin(*recipe, "--rescore-options", "--beam 5"))) == 6


@pytest.mark.parametrize(
    "name", ["results.md", "lm/rnnme.lm", "am/final.loglin", "decode/gmm_first_dev/lat.1.gz", "log/am.log"]
)
def test_nothing_of_the_users_is_replaced(loglin, demo, tmp_path, name):
    (mine := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    before = modified(tmp_path)
    for _ in range(2):
        assert "did not write it" in loglin("recipe", "--egs", demo, "--work", tmp_path, fails=True)
    assert modified(tmp_path) == before


def test_overwrite_replaces_the_output_alone(loglin, demo, tmp_path):
    (tmp_path / "lm").mkdir()
    for name in ("ngram.bin", "train.txt"):
        (tmp_path / "lm" / name).write_text("mine")
    stage = ["--stage", 3, "--stop-stage", 3, "--lm-dir", ""]
    loglin("recipe", "--egs", demo, "--work", tmp_path, *stage, "--overwrite")
    assert (tmp_path / "lm/ngram.bin").read_bytes().startswith(b"mmap lm")
    assert (tmp_path / "lm/train.txt").read_text() == "mine"


def test_a_corpus_with_fmllr_and_neither_dev_set_nor_text(loglin, shared, demo, tmp_path):
    config = demo.parent / "recipes/an4/recipe.conf"
    arguments = ["--config", config, "--egs", shared / "corpora/an4", "--work", tmp_path, "--system", "tri3b"]
    found = rows(loglin("recipe", *arguments, *QUICK, "--no-adapt"))
    assert "--transform-dir" in (tmp_path / "log/loglin_first_test.log").read_text()
    assert len(found) == 6
    assert all(float(figures[0]) < 12 for figures in found.values())


def test_it_adapts_only_if_the_speakers_of_each_set_have_enough_speech(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "egs"))
    assert Layout(RecipeOptions(), tmp_path).adapts
    os.remove("data/test/cmvn.scp")
    with matrix_writer("ark,scp:short.ark,data/test/cmvn.scp") as write:
        write("test00", np.full((2, 14), 500.0))
    assert not Layout(RecipeOptions(), tmp_path).adapts
    assert Layout(RecipeOptions(adapt=True), tmp_path).adapts


@pytest.mark.parametrize("missing", ["lm/dev.txt", "data/test/text", "exp/tri2b/graph/words.txt"])
def test_a_missing_input_stops_it_before_any_work(loglin, demo, tmp_path, missing):
    egs = shutil.copytree(demo, tmp_path / "egs")
    (egs / missing).unlink()
    assert f"{missing}: is missing" in loglin("recipe", "--egs", egs, "--work", tmp_path / "work", fails=True)
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--am-options", "'open"], "--am-options: no closing quotation"),
        (["--stage", 5, "--stop-stage", 2], "comes after"),
        (["--dev", "", "--test", ""], "nothing to decode"),
        (["--stage", 3], "am has not finished"),
    ],
)
def test_impossible_options_stop_it_before_any_work(loglin, demo, tmp_path, options, message):
    assert message in loglin("recipe", "--egs", demo, "--work", tmp_path, *options, fails=True)
    assert not list(tmp_path.glob("log/*.log"))


def test_the_egs_directory_is_no_place_to_work(loglin, demo, tmp_path):
    egs = shutil.copytree(demo, tmp_path / "egs")
    before = modified(egs)
    assert "of its own" in loglin("recipe", "--egs", egs, "--work", egs, "--lm-dir", "", fails=True)
    assert modified(egs) == before


def test_the_gmm_needs_all_its_lattices_or_none(loglin, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(egs := shutil.copytree(demo, tmp_path / "egs"))
    (egs / "exp/tri2b/decode_dev/num_jobs").write_text("2\n")
    assert "lat.2.gz: is missing" in loglin("recipe", "--egs", egs, "--work", tmp_path / "work", fails=True)
    assert not (tmp_path / "work").exists()
    (egs / "exp/tri2b/decode_dev/lat.1.gz").unlink()
    assert {row.acoustic for row in Layout(RecipeOptions(), tmp_path).rows} == {"loglin"}


def test_a_checkpoint_of_other_options_does_not_stop_the_recipe(loglin, demo, tmp_path):
    recipe = ["recipe", "--egs", demo, "--work", tmp_path, "--stage", 4, "--stop-stage", 4, "--threads", 1]
    command = [sys.executable, "-m", "loglin", *map(str, recipe), "--lm-options", "--epochs 50"]
    log = tmp_path / "log/rnnme.log"
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (log.exists() and "epoch 2:" in log.read_text()):
            time.sleep(0.02)
        process.terminate()
    loglin(*recipe, "--lm-options", "--epochs 1 --seed 5")
    assert "starts afresh" in log.read_text()
