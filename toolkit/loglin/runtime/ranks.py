"""The processes of an MPI run. This is the one module that knows MPI, and it loads it only under a launcher.

    with mpi_ranks() as ranks:
        ranks.sum(gradient)

Every rank must make the same calls in the same order, from the thread that entered the block.
"""

import logging
import os
import socket
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loglin.errors import LoglinError, one_line
from loglin.runtime.arrays import Floats
from loglin.runtime.extras import extra
from loglin.runtime.parallel import allowed_cores

# In this order, since mpiexec may itself start its daemons by srun. Slurm sets the last only in a step of
# srun, and not in a batch script or an array job.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
OPTING_OUT = "LOGLIN_MPI=0 runs each task by itself"
PIECE = 1 << 24  # elements in one message: MPI's counts are 32-bit, and it makes a copy of what it sums
SMALL_BYTES = 1 << 16
SPIN_SECONDS = 0.0002
LONGEST_SLEEP = 0.01


class RankError(LoglinError):
    """Another rank has failed, for this reason."""


class Ranks:
    """A process by itself. Under a launcher, `mpi_ranks` gives the same interface over MPI."""

    rank, size = 0, 1
    on_host = 1  # ranks that share this one's memory, itself included
    sent = 0  # bytes of arrays given to the calls below so far

    @property
    def first(self) -> bool:
        """Whether this is the rank that logs, prints and writes."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's part of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def threads(self, wanted: int) -> int:
        """No more than this rank's part of the cores that it shares with others."""
        return wanted

    def wait(self) -> None:
        """Returns when all ranks have come here. Like every call below, it raises if one has failed."""

    def sum(self, array: NDArray[Any]) -> None:
        """Replaces a contiguous array by its sum over the ranks."""

    def rough_sum(self, rows: Floats, exact: int) -> None:
        """Like `sum`, in a byte for each number but the last `exact` of a row. All ranks get one result.

        The error has a mean of zero, and is under 1 % of the row's largest number in each term and the sum.
        """

    def union(self, bits: NDArray[np.uint8]) -> None:
        """Replaces a contiguous array by its bitwise OR over the ranks."""

    def broadcast_array(self, array: NDArray[Any]) -> None:
        """Overwrites a contiguous array with the first rank's."""

    def concatenate(self, array: NDArray[Any]) -> NDArray[Any]:
        """The arrays of all ranks, joined along the first axis, in which alone they may differ."""
        return array

    def gather[Value](self, value: Value) -> list[Value]:
        """The small Python value of each rank, on all of them."""
        return [value]

    def all_to_all[Value](self, values: list[Value]) -> list[Value]:
        """Takes a Python value for each rank, and returns the one that each rank had for this."""
        return values

    def broadcast[Value](self, value: Value) -> Value:
        """The first rank's Python value."""
        return value


ALONE = Ranks()


class _World(Ranks):
    """Before each collective call the ranks exchange their status, so that a failure reaches them all."""

    def __init__(self, launched: int) -> None:
        try:
            with extra("mpi"):
                import mpi4py  # noqa: F401
            with extra("mpich"):  # only if there is no MPI library, since it would hide the cluster's
                from mpi4py import MPI
        except LoglinError as error:  # a shell from `srun -n 4 --pty` looks like a rank too
            raise LoglinError(f"started as one of {launched} tasks ({OPTING_OUT}), and {error}") from error
        self._mpi, self._all = MPI, MPI.COMM_WORLD
        if self._all.size != launched:
            raise LoglinError(
                f"started as one of {launched} tasks, but MPI sees {self._all.size}; use the mpiexec of the "
                f"library that mpi4py loads, or srun --mpi=pmi2. {OPTING_OUT}"
            )
        self._all = self._all.Dup()  # apart from the caller's own messages
        self.rank, self.size = self._all.rank, self._all.size
        self.exchanging = False
        host, cores = socket.gethostname(), allowed_cores()
        neighbours = [theirs for name, theirs in self.gather((host, cores)) if name == host]
        self.on_host = len(neighbours)
        self._cores = max(len(cores) // sum(bool(cores & theirs) for theirs in neighbours), 1)

    def threads(self, wanted: int) -> int:
        return min(wanted, self._cores)

    def exchange_status(self, purpose: str, failure: str | None = None) -> str | None:
        """The failure of the lowest rank that has one."""
        self.exchanging = True
        tag = zlib.crc32(purpose.encode())
        lowest = np.array([self.size if failure is None else self.rank, tag, -tag])
        _await(self._all.Iallreduce(self._mpi.IN_PLACE, lowest, self._mpi.MIN))
        if (failed := int(lowest[0])) < self.size:
            failure = f"rank {failed}: {self._all.bcast(failure, failed)}"
        elif lowest[1] != -lowest[2]:
            failure = "the ranks are out of step; all must run one version, on the same data and options"
        self.exchanging = False
        return failure

    @contextmanager
    def _exchange(self, purpose: str) -> Iterator[None]:
        if failure := self.exchange_status(purpose):
            raise RankError(failure)
        self.exchanging = True
        yield
        self.exchanging = False

    def abort(self, status: int) -> None:
        self._all.Abort(status)

    def _in_place(self, purpose: str, array: NDArray[Any], call: Callable[[NDArray[Any]], None]) -> None:
        assert array.flags.c_contiguous
        self.sent += array.nbytes
        with self._exchange(f"{purpose} {array.nbytes}"):
            for at in range(0, array.size, PIECE):
                call(array.reshape(-1)[at : at + PIECE])

    def wait(self) -> None:
        with self._exchange("wait"):
            pass

    def sum(self, array: NDArray[Any]) -> None:
        def add(piece: NDArray[Any]) -> None:
            if piece.nbytes > SMALL_BYTES:
                self._all.Allreduce(self._mpi.IN_PLACE, piece)
            else:
                _await(self._all.Iallreduce(self._mpi.IN_PLACE, piece))

        self._in_place("sum", array, add)

    def rough_sum(self, rows: Floats, exact: int) -> None:
        from loglin.kernels.simd import byte_rows

        width, at_once = byte_rows.row_bytes(rows.shape[1], exact), max(PIECE // rows.shape[1], 1)
        self.sent += len(rows) * width
        with self._exchange(f"rough sum {rows.shape}"):
            for piece in (rows[at : at + at_once] for at in range(0, len(rows), at_once)):
                # Each rank adds up an equal share of the rows, and then all collect the sums.
                packed = np.empty((self.size, -(-len(piece) // self.size), width), np.uint8)
                in_order, terms = packed.reshape(-1, width), np.empty_like(packed)
                byte_rows.pack(piece, exact, in_order)
                in_order[len(piece) :] = 0
                self._all.Alltoall(packed, terms)
                byte_rows.add_up(terms, exact, packed[self.rank])
                self._all.Allgather(self._mpi.IN_PLACE, packed)
                byte_rows.unpack(in_order, exact, piece)

    def union(self, bits: NDArray[np.uint8]) -> None:
        self._in_place("union", bits, partial(self._all.Allreduce, self._mpi.IN_PLACE, op=self._mpi.BOR))

    def broadcast_array(self, array: NDArray[Any]) -> None:
        self._in_place("copy", array, lambda piece: self._all.Bcast(piece.view(np.uint8)))

    def concatenate(self, array: NDArray[Any]) -> NDArray[Any]:
        array = np.ascontiguousarray(array)
        self.sent += array.nbytes
        with self._exchange("concatenate"):
            lengths, sizes = zip(*self._all.allgather((len(array), array.size)), strict=True)
            joined = np.empty((sum(lengths), *array.shape[1:]), array.dtype)
            self._all.Allgatherv(array, (joined, list(sizes)))  # a pair would mean (counts, offsets)
        return joined

    def gather[Value](self, value: Value) -> list[Value]:
        with self._exchange("gather"):
            return self._all.allgather(value)

    def all_to_all[Value](self, values: list[Value]) -> list[Value]:
        with self._exchange("all to all"):
            return self._all.alltoall(values)

    def broadcast[Value](self, value: Value) -> Value:
        with self._exchange("broadcast"):
            return self._all.bcast(value)  # type: ignore[no-any-return]


def _await(request: Any) -> None:
    """For small messages. MPI's own wait would take the core from a busy host, and be deaf to signals."""
    began = time.perf_counter()
    while not request.Test():
        if (waited := time.perf_counter() - began) > SPIN_SECONDS:
            time.sleep(min(waited / 20, LONGEST_SLEEP))


_entered: _World | None = None


def launched() -> int:
    """The number of processes that mpiexec, mpirun or srun started with this one; 1 if none did."""
    sizes = (os.environ.get(name, "") for name in SIZE_VARIABLES)
    return 1 if os.environ.get("LOGLIN_MPI") == "0" else next((int(n) for n in sizes if n.isdecimal()), 1)


@contextmanager
def mpi_ranks(command: bool = False) -> Iterator[Ranks]:
    """The ranks, for a block that all of them enter and leave together. Blocks may be nested.

    Only the first rank logs. An error in one rank is raised in the others as a RankError, at their next
    exchange. For a `command`, all but the first then exit in silence, so that the message is shown once.
    """
    global _entered
    if _entered is not None or launched() < 2:
        yield _entered or ALONE
        (_entered or ALONE).wait()
        return
    world = _entered = _World(launched())
    logger = logging.getLogger("loglin")
    level = logger.level
    if not world.first:
        logger.setLevel(logging.ERROR)
    try:
        yield world
        world.wait()
    except BaseException as error:
        if not isinstance(error, RankError):
            _tell_the_others(world, error)
        if command and not world.first:
            raise SystemExit(1) from error
        raise
    finally:
        _entered = None
        logger.setLevel(level)


def _tell_the_others(world: _World, error: BaseException) -> None:
    expected = isinstance(error, LoglinError | OSError | MemoryError)
    if isinstance(error, Exception) and (world.exchanging or not (expected or world.first)):
        logging.getLogger(__name__).error("rank %d failed", world.rank, exc_info=error)
    try:
        # A signal cannot wait for the next exchange, and one that broke off leaves the ranks out of step.
        if isinstance(error, Exception) and not world.exchanging:
            world.exchange_status("fail", one_line(error))
            return
    except BaseException as interruption:
        error = interruption
    status = error.code if isinstance(error, SystemExit) else 1
    world.abort(status if isinstance(status, int) and status else 1)
