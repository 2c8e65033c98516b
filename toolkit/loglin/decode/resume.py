"""A long decoding sets its lattices aside every few minutes, for the same command to go on from."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

from loglin import __version__
from loglin.decode.graph import Graph
from loglin.decode.protocol import HybridModel
from loglin.io import store
from loglin.io.checkpoint import CheckpointTimer, Identity, checked_header, identity, is_same_run, unusable
from loglin.io.files import PathLike
from loglin.io.staging import move_file, naming
from loglin.io.text import encode
from loglin.lattice.archive import Keyed, write_lattices
from loglin.runtime.arrays import Floats
from loglin.runtime.options import Options

DIRECTORY = ".decoding"
KIND, VERSION = "decoding checkpoint", 1
MINUTES = 2.0
Utterances = Iterator[tuple[str, Floats]]
Read = Callable[[dict[str, int]], Utterances]  # it fills in their checksums
log = logging.getLogger(__name__)


def identity_of(model: HybridModel, graph: Graph, options: Options) -> Identity | None:
    """None for a graph that came from no file. It may have gigabytes, so its size and time stand for it."""
    if not isinstance(graph.name, str | os.PathLike) or not os.path.isfile(graph.name):
        return None
    status = os.stat(graph.name)
    data = {
        "the model": model.digest(),
        "the graph": [status.st_size, status.st_mtime_ns],
        "loglin's version": __version__,
    }
    return identity([options], data, without=["threads"])


def _with_data(identity: Identity, checksum: int) -> Identity:
    return identity | {"data": identity["data"] | {"the data": checksum}}


class DecodingCheckpoint:
    """The lattices so far, as gzipped shards. A decoding that ends within MINUTES sets nothing aside."""

    def __init__(self, decode_dir: PathLike, identity: Identity | None) -> None:
        """`identity` stands for the model, the graph and the options. Without one, nothing is kept."""
        self._directory, self._identity = Path(decode_dir, DIRECTORY), identity
        self._state = self._directory / "state"
        self._checksums = [0]  # of the data up to each utterance; reading runs ahead of decoding
        self._shards: list[int] = []  # the checksum of each

    def _path(self, number: int) -> Path:
        return self._directory / f"{number}.gz"

    def _checksummed(self, read: Read) -> Utterances:
        self._checksums = [0]
        own: dict[str, int] = {}

        def counted(key: str, features: Floats) -> tuple[str, Floats]:
            self._checksums.append(crc32(encode(f"{key} {own.pop(key)}"), self._checksums[-1]))
            return key, features

        yield from starmap(counted, read(own))  # a loop would keep the features too long

    def resume(self, read: Read, restart_if_changed: bool) -> tuple[Utterances, dict[str, Any]]:
        """The utterances that are left, and the totals of the others."""
        if self._identity and self._state.exists():
            state, utterances = checked_header(self._state, KIND, VERSION), self._checksummed(read)
            sum(1 for _ in islice(utterances, state["done"]))
            present = _with_data(self._identity, self._checksums[-1])
            if is_same_run(self._directory, state["identity"], present, restart_if_changed):
                self._shards = state["pieces"]
                for number, checksum in enumerate(self._shards):
                    if not (path := self._path(number)).exists() or crc32(path.read_bytes()) != checksum:
                        raise unusable(path, "is damaged or missing")
                log.info("resuming after %d utterances", state["done"])
                return utterances, state["totals"]
        self.remove()
        return self._checksummed(read), {}

    def write(self, lattices: Iterator[Keyed], output: Path, totals: Callable[[], dict[str, Any]]) -> None:
        """`totals` tells of all that `lattices` has given so far."""
        schedule = CheckpointTimer(MINUTES)

        def until_due() -> Iterator[Keyed]:
            while not (self._identity and schedule.due()) and (keyed := next(lattices, None)):
                yield keyed

        for first in lattices:
            write_lattices(output, chain([first], until_due()))
            if self._identity and (self._shards or schedule.due()):
                with schedule.writing():
                    self._set_aside(output, self._identity, totals())
        if self._shards:
            with naming(output), open(output, "wb") as joined:
                for number in range(len(self._shards)):
                    joined.write(self._path(number).read_bytes())

    def _set_aside(self, shard: Path, identity: Identity, totals: dict[str, Any]) -> None:
        self._directory.mkdir(exist_ok=True)
        self._shards.append(crc32(shard.read_bytes()))
        move_file(shard, self._path(len(self._shards) - 1))
        done = totals["utterances"] + totals["skipped"]
        state = {"identity": _with_data(identity, self._checksums[done]), "done": done, "totals": totals}
        store.save(self._state, KIND, VERSION, state | {"pieces": self._shards}, {})

    def remove(self) -> None:
        self._state.unlink(missing_ok=True)
        shutil.rmtree(self._directory, ignore_errors=True)
