import shutil

import pytest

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
    assert modified(demo) == before

    logs = {path: time for path, time in modified(work).items() if path.suffix == ".log"}
    assert loglin(*recipe) == table
    assert logs.items() <= modified(work).items()


def test_a_corpus_with_fmllr_and_neither_dev_set_nor_text(loglin, shared, demo, tmp_path):
    config = demo.parent / "recipes/an4/recipe.conf"
    arguments = ["--config", config, "--egs", shared / "corpora/an4", "--work", tmp_path, "--system", "tri3b"]
    found = rows(loglin("recipe", *arguments, *QUICK))
    assert len(found) == 6
    assert all(float(figures[0]) < 12 for figures in found.values())


@pytest.mark.parametrize("missing", ["lm/dev.txt", "data/test/text", "exp/tri2b/graph/words.txt"])
def test_a_missing_input_stops_it_before_any_work(loglin, demo, tmp_path, missing):
    egs = shutil.copytree(demo, tmp_path / "egs")
    (egs / missing).unlink()
    assert f"{missing}: is missing" in loglin("recipe", "--egs", egs, "--work", tmp_path / "work", fails=True)
    assert not (tmp_path / "work").exists()
