"""A run that is stopped anywhere ends, under the same command, where an unbroken one does."""

import logging
import os
import resource
import shutil
import signal
import subprocess
import sys
from itertools import count

import numpy as np
import pytest

from loglin.acoustic.model import AcousticModel
from loglin.features.pipeline import FeaturePipeline
from loglin.io import store
from loglin.io.checkpoint import claimed
from loglin.kaldi.matrix import matrix_writer
from loglin.linear.checkpointer import Checkpointer
from loglin.optim.methods import OPTIMIZERS
from loglin.runtime import memory

SMALL = "--lda-dim", 4, "--lda-context", 1, "--checkpoint-minutes", 0

# Sends itself the signal after so many of the calls that change a directory.
SIGNALLED = """
import os, sys
from itertools import count
from loglin.cli import main
number, last, calls = int(sys.argv.pop(1)), int(sys.argv.pop(1)), count()
def watch(event, _):
    if event in ("os.rename", "os.remove") and next(calls) == last:
        os.kill(os.getpid(), number)
sys.addaudithook(watch)
main()
"""


@pytest.fixture
def interrupted(train, monkeypatch):
    """Trains until Ctrl-C comes at this step, or writes nothing on the way there."""
    offer = Checkpointer.save_if_due

    def run(step, *options, small=SMALL):
        steps = count()

        def stop(checkpointer, state):
            if next(steps) == step:
                offer(checkpointer, state)
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Checkpointer, "save_if_due", stop)
            train(*small, *options, fails=True)

    return run


def outcome(system):
    """The model's bytes, and its history but for the times."""
    lines = (system.model / "history.jsonl").read_text().splitlines()
    assert not [path for path in system.model.iterdir() if path.is_dir() or path.name.startswith(".")]
    return (system.model / "final.loglin").read_bytes(), [line.split('"seconds"')[0] for line in lines]


@pytest.mark.parametrize(
    "options",
    [*(("--optimizer", name) for name in OPTIMIZERS), ("--exact",), ("--rate", 1e4, "--start", "zero")],
    ids=lambda options: "".join(map(str, options)),
)
def test_every_optimiser_resumes_bit_for_bit(system, train, interrupted, caplog, options):
    batch = options[-1] in ("rprop", "lbfgs")
    options = (*options, "--sweeps", 9 if batch else 2.5)
    train(*SMALL[:4], *options)
    unbroken = outcome(system)
    for step in np.random.default_rng(len(str(options))).integers(1, 4 if batch else 19, size=2):
        interrupted(step, *options)
    with caplog.at_level(logging.INFO, "loglin.linear"):
        train(*SMALL[:4], *options, "--memory", "1G")
    assert "resuming from sweep" in caplog.text
    assert outcome(system) == unbroken


def test_real_signals_and_a_full_disk_lose_nothing(system, train):
    options = [*map(str, SMALL), "--sweeps", "1", "--threads", "1"]
    train(*options)
    unbroken = outcome(system)
    train("--order", 1)
    old = (system.model / "final.loglin").read_bytes()

    def run(number, last, **more):
        command = ["am", "train", system.data, system.ali, system.model, *options]
        line = [sys.executable, "-c", SIGNALLED, str(int(number)), str(last), *command]
        done = subprocess.run(line, capture_output=True, text=True, **more)
        assert done.returncode != 0
        assert (system.model / "final.loglin").read_bytes() == old
        AcousticModel.load(system.model)
        return done.stderr

    random = np.random.default_rng(0)
    run(signal.SIGKILL, random.integers(4, 9))
    assert "resuming" in run(signal.SIGTERM, random.integers(4, 9))
    full = run(0, -1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)))
    assert f"checkpoint: {os.strerror(27)}" in full
    train(*options)
    assert outcome(system) == unbroken


def shift_a_feature(system):
    system.features["s03-6"][5, 2] += 1


def move_a_boundary(system):
    ids = system.alignments["s03-6"]
    end = np.argmax(ids % 2 == 0)
    ids[end - 1 : end + 1] = ids[end], ids[end + 1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (id, ("--alpha", 0.5), "differs: --alpha was 1e-05 and is 0.5."),
        (shift_a_feature, (), "differs: the training data has changed."),
        (move_a_boundary, (), "differs: the training alignment has changed."),
    ],
)
def test_another_run_is_refused_by_name(system, train, interrupted, change, options, message):
    interrupted(3)
    change(system)
    system.write()
    assert message in train(*SMALL, *options, fails=True)
    train(*SMALL[:4], *options, "--restart-if-changed")
    restarted = outcome(system)
    train(*SMALL[:4], *options)
    assert outcome(system) == restarted


def test_fmllr_transforms_count_but_not_how_a_cpu_rounds_them(system, train, interrupted, monkeypatch):
    def write_transforms(scale):
        with matrix_writer(system.ali / "trans.1") as write:
            for speaker in range(20):
                write(f"s{speaker:02}", scale * np.eye(39, 40, dtype=np.float32))

    write_transforms(1)
    interrupted(3, "--order", 1, small=SMALL[4:])
    write_transforms(2)
    assert "the training data has changed" in train("--order", 1, fails=True)
    write_transforms(1)
    project = FeaturePipeline.project
    monkeypatch.setattr(FeaturePipeline, "project", lambda *arguments: project(*arguments) * 1.000001)
    train("--order", 1)


def test_a_damaged_checkpoint_is_named_however_large(system, train, interrupted, monkeypatch):
    interrupted(3)
    monkeypatch.setattr(store, "CHECKED_BYTES", 0)
    with open(system.model / "final.loglin.training/checkpoint", "r+b") as file:
        file.seek(-store.ALIGNMENT, os.SEEK_END)
        file.write(b"junk")
    assert "checkpoint: is damaged: the checksum differs. Remove " in train(*SMALL, fails=True)


def test_the_disk_that_a_checkpoint_has_is_not_asked_for_again(train, interrupted, monkeypatch):
    interrupted(3)
    monkeypatch.setattr(memory, "free_disk", lambda _: 0)
    train(*SMALL[:4])


def test_the_alignments_may_go_once_they_are_read(system, train, monkeypatch):
    monkeypatch.setattr(Checkpointer, "save_if_due", lambda *_: shutil.rmtree(system.ali, ignore_errors=True))
    train(*SMALL)
    assert AcousticModel.load(system.model) and (system.model / "tree").exists()


def test_a_second_run_is_kept_out(system, train):
    with claimed(system.model / "final.loglin"):
        assert "another run is" in train(fails=True)
