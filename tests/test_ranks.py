import sys

import pytest

from loglin.errors import LoglinError
from loglin.runtime import ranks

EXCHANGES = """
import numpy as np
from loglin.runtime import ranks as module
from loglin.errors import InputError, LoglinError
from loglin.runtime.parallel import available_threads

module.PIECE = 4
with module.mpi_ranks() as ranks, module.mpi_ranks() as inner:
    assert inner is ranks and (ranks.size, ranks.on_host) == (2, 2)
    assert ranks.threads(1000) <= available_threads()
    assert ranks.gather(ranks.share(5)) == [slice(0, 2), slice(2, 5)]
    assert ranks.broadcast(f"from {ranks.rank}") == "from 0"
    array = np.arange(10.0).reshape(2, 5) * (ranks.rank + 1)
    ranks.sum(array)
    assert array.ravel().tolist() == list(range(0, 30, 3))
    array += ranks.rank
    ranks.broadcast_array(array)
    assert array.ravel().tolist() == list(range(0, 30, 3))
    terms = np.random.default_rng(0).normal(size=(2, 3, 5001)).astype(np.float32)
    terms[:, :, 0], terms[:, :, 1:2500] = 10, 0.01 + terms[:, :, 1:2500] / 1000  # an eighth of a step
    for module.PIECE in 20_000, 4:
        ranks.rough_sum(rows := terms[ranks.rank].copy(), exact=1)
        errors = rows - terms.sum(axis=0)
        assert abs(errors).max() < 40 / 127 and abs(errors[:, 1:2500].mean()) < 0.003
        assert not errors[:, -1].any() and np.array_equal(*ranks.gather(rows))
    rows[1] *= 0
    rows[2, 7] = np.nan if ranks.rank else 0
    ranks.rough_sum(rows, exact=1)
    assert not rows[1].any() and np.isnan(rows[2, 7])  # so that divergence shows
    assert ranks.concatenate(np.full((2 * ranks.rank, 3), 7)).tolist() == [[7] * 3] * 2
    ranks.union(bits := np.array([3 << ranks.rank], np.uint8))
    assert bits == 7
    assert ranks.all_to_all([(ranks.rank, 0), (ranks.rank, 1)]) == [(0, ranks.rank), (1, ranks.rank)]

try:
    with module.mpi_ranks() as ranks:
        ranks.sum(np.zeros(1 + ranks.rank))
except LoglinError as error:
    print(error)

try:
    with module.mpi_ranks() as ranks:
        if ranks.rank == 1:
            raise InputError("feats.ark", "is cut short")
        ranks.sum(array)
except LoglinError as error:
    with module.mpi_ranks() as ranks:
        messages = ranks.gather(str(error))
assert messages == ["rank 1: feats.ark: is cut short", "feats.ark: is cut short"]
print("done")
"""

INTERRUPTED = """
from loglin.runtime.ranks import mpi_ranks
with mpi_ranks() as ranks:
    if ranks.rank == 1:
        raise SystemExit(143)
    ranks.wait()
print("done")
"""


def test_exchanges_and_a_failure_reach_both_ranks(mpiexec):
    done = mpiexec("-c", EXCHANGES)
    assert (done.returncode, done.stdout.count("done")) == (0, 2), done.stderr
    assert done.stdout.count("out of step") == 2


def test_a_signal_to_one_rank_ends_all(mpiexec):
    done = mpiexec("-c", INTERRUPTED)
    assert done.returncode != 0 and "done" not in done.stdout


@pytest.mark.parametrize(
    ("variables", "size"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_ARRAY_TASK_ID": "3", "SGE_TASK_ID": "3"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "8"}, 8),
        ({"SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "1"}, 1),
        ({"OMPI_COMM_WORLD_SIZE": "4"}, 4),
        ({"PMI_SIZE": "4", "LOGLIN_MPI": "0"}, 1),
    ],
)
def test_only_a_launcher_makes_an_mpi_run(monkeypatch, variables, size):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ranks.launched() == size


def test_a_launcher_without_mpi4py_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with ranks.mpi_ranks() as alone:
        assert alone.size == 1
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(LoglinError, match=r"LOGLIN_MPI=0.*install 'mpi4py[^ ]*$"), ranks.mpi_ranks():
        pass
