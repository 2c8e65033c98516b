"""Runs that each format version left unfinished must resume, and end where they then did unbroken."""

import json
import logging
import os
import shutil
from pathlib import Path

import pytest

UNFINISHED = Path(__file__).parent / "v1/unfinished"
RESULTS = json.loads((UNFINISHED / "commands.json").read_text())
RNNME = next(command for command in RESULTS if command.startswith("lm train"))


@pytest.fixture
def run(loglin, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(shutil.copytree(UNFINISHED, tmp_path / "copy"))
    for trainer in ("loglin.linear", "loglin.lm"):
        caplog.set_level(logging.INFO, trainer)
    return lambda command, **more: loglin(*command.split(), "--threads", 1, "--json", **more)


@pytest.mark.parametrize("command", RESULTS, ids=lambda command: command.split()[4])
def test_a_released_checkpoint_resumes(run, caplog, command):
    result = json.loads(run(command))
    assert "resuming" in caplog.text
    assert {name: result[name] for name in RESULTS[command]} == pytest.approx(RESULTS[command], rel=0.01)


@pytest.mark.parametrize("name", ["optimiser", "round-1.lm"])
def test_a_damaged_file_of_the_rnnme_is_named(run, name):
    os.truncate(f"rnnme.lm.training/{name}", 5000)
    message = run(RNNME, fails=True)
    assert f"{name}: is damaged" in message and "Remove rnnme.lm.training to start afresh" in message


def test_damage_within_a_round_costs_only_that_round(run, caplog):
    os.truncate(partial := "rnnme.lm.training/partial", 5000)
    assert "Remove it to resume from the start of its round" in run(RNNME, fails=True)
    os.unlink(partial)
    run(RNNME)
    assert "resuming after epoch 1\n" in caplog.text


def test_a_run_that_found_no_mfcc_configuration_goes_on_without_warps(run, caplog):
    """Version 1 overlooked the egs directory's configuration unless the archives were named raw_mfcc_*."""
    caplog.set_level(logging.INFO, "loglin.acoustic")
    command = next(command for command in RESULTS if "lbfgs" in command.split())
    Path("conf").mkdir()
    Path("conf/mfcc.conf").write_text("--use-energy=false\n")
    shutil.copytree("lbfgs", "copy")
    result = json.loads(run(command))
    assert "resuming" in caplog.text and "warping" not in caplog.text
    assert {name: result[name] for name in RESULTS[command]} == pytest.approx(RESULTS[command], rel=0.01)
    shutil.copytree("copy", "lbfgs", dirs_exist_ok=True)
    run(f"{command} --seed 1 --restart-if-changed")
    assert "warping" in caplog.text
