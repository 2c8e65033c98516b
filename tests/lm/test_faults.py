"""Commands are stopped at seeded random points, by a signal or by a full disk."""

import itertools
import os
import resource
import shutil
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

from loglin import cli
from loglin.lm import corpus
from loglin.runtime import memory
from tests.lm.helpers import random_text, write_text

TRAIN = (
    "lm train text --valid dev --hidden 8 --table 0.002 --epochs 2 --sync-words 600 --checkpoint-minutes 0"
)
COMMANDS = {
    "train": f"{TRAIN} --output out",
    "select": "lm select text --valid dev --output out",
    "arpa": "ngram train text --output out",
    "binary": "ngram train text --output out.bin",
}
INPUTS = {"text", "dev", "log"}

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class Job:
    """A command in the working directory, and what it writes when nothing goes wrong."""

    def __init__(self, line, loglin):
        self.output, self.words = Path(line.split()[-1]), [*line.split(), "--threads", "1"]
        self.calls = 0
        sys.setprofile(self._count)
        try:
            loglin(*self.words)
        finally:
            sys.setprofile(None)
        self.whole = self.output.read_bytes()
        self.old = self.whole[:100]  # it starts as an earlier output does
        self.output.write_bytes(self.old)

    def _count(self, *_):
        self.calls += 1

    def run(self, prepare=lambda: None):
        """In a process of its own, which is forked since a new one would take long to start."""
        if process := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        status = 1
        try:
            sys.stdout = sys.stderr = open("log", "w", buffering=1)  # noqa: SIM115
            sys.argv = ["loglin", "-q", *self.words]
            prepare()
            cli.main()
        except SystemExit as end:
            status = end.code or 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def signalled(self, number, point):
        """The signal comes at the `point`th call or return of any function."""
        calls = itertools.count()
        return self.run(
            lambda: sys.setprofile(lambda *_: next(calls) == point and os.kill(os.getpid(), number))
        )

    def assert_finishes(self):
        assert self.run() == 0, Path("log").read_text()
        assert self.output.read_bytes() == self.whole
        assert set(os.listdir()) == {*INPUTS, self.output.name}


@pytest.fixture(params=COMMANDS)
def job(request, loglin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # it guards against a lost machine, and takes time
    write_text(tmp_path / "text", random_text(0))
    write_text(tmp_path / "dev", random_text(1, 30))
    loglin(*COMMANDS[request.param].split())  # so that imports are not counted
    return Job(COMMANDS[request.param], loglin)


def test_signals_leave_the_old_output_or_the_whole_new_one(job):
    random, stopped = np.random.default_rng(0), 0
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT) * 2:
        status = job.signalled(number, random.integers(job.calls))
        assert job.output.read_bytes() in ((job.old, job.whole) if status else (job.whole,))
        stopped += status != 0
    assert stopped >= 4
    job.assert_finishes()


def test_a_full_disk_is_named_and_costs_nothing(job):
    for limit in np.random.default_rng(0).integers(500, len(job.whole), 2).tolist():
        assert job.run(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))) == 1  # noqa: B023
        message = Path("log").read_text()
        assert "File too large" in message
        assert job.output.name in message or os.getcwd() in message
        assert job.output.read_bytes() == job.old
    job.assert_finishes()


def test_too_little_disk_is_refused_before_the_text_is_read(job, loglin, monkeypatch):
    monkeypatch.setattr(corpus, "SMALL_TEXT_BYTES", 0)
    monkeypatch.setattr(corpus, "sentence_blocks", None)
    monkeypatch.setattr(memory, "free_disk", lambda _: 4000)
    assert "of disk" in loglin(*job.words, fails=True)
    assert job.output.read_bytes() == job.old


@pytest.mark.parametrize("job", ["train"], indirect=True)
def test_other_data_or_options_are_named(job, loglin):
    assert job.signalled(signal.SIGKILL, job.calls * 2 // 3) == -signal.SIGKILL
    shutil.copy("text", "other")
    Path("dev").write_text(Path("dev").read_text().replace("w1 ", "new ", 1))
    message = loglin(*job.words, "--seed", 3, "--in-domain", "other", fails=True)
    changes = "--seed was 0 and is 3; the text of --in-domain has changed; the text of --valid has changed."
    assert f"differs: {changes}" in message
