import json
import math

import numpy as np
import pytest

from loglin import kernels
from loglin.lm.rnnme import Rnnme

FLAGS = "--hidden 16 --table 0.02 --epochs 2 --sync-words 600 --threads 1 --checkpoint-minutes 0"

# Trains into each output in turn. `killed` and `failed` lose their second rank at the given merge.
SCRIPT = """
import os, signal, sys, zlib
from loglin.cli import cli
from loglin.errors import LoglinError
from loglin.lm.rnnme.replicas import Replicas

merge, merges = Replicas.merge, 0

def watched(self):
    global merges
    merges += 1
    if self._ranks.rank == 1 and merges == int(point):
        if output == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise LoglinError("its disk is on fire")
    merge(self)
    state = b"".join(map(bytes, (*self._weights.values(), *self._statistics.values())))
    assert len(set(self._ranks.gather(zlib.crc32(state)))) == 1

Replicas.merge, os.fsync = watched, lambda _: None
for output, point in (job.split(":") for job in sys.argv[1].split()):
    merges = 0
    cli([*sys.argv[2:], "--output", output], standalone_mode=output == "failed")
"""


def test_two_ranks_learn_as_one_does_resume_exactly_and_stop_together(texts, loglin, mpiexec, tmp_path):
    command = "lm", "train", texts / "train", "--valid", texts / "valid", *FLAGS.split(), "--json"
    point = np.random.default_rng(0).integers(11, 18)
    assert mpiexec("-c", SCRIPT, f"killed:{point}", *command, cwd=tmp_path).returncode
    assert not (tmp_path / "killed").exists()
    assert (tmp_path / "killed.training/partial").exists()

    done = mpiexec("-c", SCRIPT, "killed:0 whole:0 failed:2", *command, cwd=tmp_path)
    assert done.returncode
    assert done.stderr.count("rank 1: its disk is on fire") == done.stderr.count("resuming after") == 1
    assert len(done.stdout.splitlines()) == 2
    assert (tmp_path / "killed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["failed.training", "killed", "whole"]

    one = json.loads(loglin(*command, "--output", tmp_path / "one"))
    two = Rnnme.load(tmp_path / "whole").notes
    assert two["tokens_learned"] == one["tokens_learned"]
    assert math.log(two["validation_perplexity"]) < 1.01 * math.log(one["validation_perplexity"])


def test_unlike_changes_add_up_and_equal_ones_count_once(variant):
    kernel = kernels.load("rnnme", variant)
    size = 3 * kernel.BLOCK + 5
    agreed = np.arange(size, dtype=np.float32)
    changes = np.zeros((2, size), np.float32)
    changes[0, 3] = changes[1, 4] = 1
    changes[:, 2 * kernel.BLOCK + 1] = 2
    changes[1, -1] = 3
    blocks, sums = np.array([0, 2, 3]), np.zeros((3, kernel.BLOCK + 1), np.float32)
    for change, expected in zip(changes, ([1, 0, 1, 0], [1, 0, 1, 1]), strict=True):
        weights, touched, own = agreed + change, np.empty(4, np.uint8), np.full_like(sums, np.nan)
        kernel.mark_changed(weights, agreed, touched)
        assert touched.tolist() == expected
        kernel.collect_changes(weights, agreed, touched, blocks, own)
        sums += own
    kernel.apply_changes(weights, agreed, blocks, sums)
    assert weights == pytest.approx(np.arange(size) + changes.max(axis=0))
    np.testing.assert_array_equal(weights, agreed)
