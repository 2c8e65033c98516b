"""A long decoding sets its lattices aside every few minutes, for the same command to go on from."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from isal.isal_zlib import crc32

from loglin import __version__
from loglin.arrays import Floats
from loglin.checkpoint import Identity, Schedule, differences, identity
from loglin.decode.graph import Graph
from loglin.files import atomic_text
from loglin.lattice.archive import Keyed, write_lattices
from loglin.options import Options
from loglin.parallel import single_threaded_blas
from loglin.staging import move_file, naming
from loglin.text import encode

if TYPE_CHECKING:
    from loglin.acoustic.model import AcousticModel

DIRECTORY = ".decoding"
MINUTES = 2.0
Utterances = Iterator[tuple[str, Floats]]
log = logging.getLogger(__name__)


def identity_of(model: "AcousticModel", graph: Graph, options: Options) -> Identity | None:
    """None for a graph that came from no file. It may have gigabytes, so its size and time stand for it."""
    if not isinstance(graph.name, str | os.PathLike) or not os.path.isfile(graph.name):
        return None
    status = os.stat(graph.name)
    data = {
        "the model": [
            crc32(np.ascontiguousarray(array).data) for array in model.classifier.arrays().values()
        ],
        "the graph": [status.st_size, status.st_mtime_ns],
        "loglin's version": __version__,
    }
    return identity([options], data, without=["threads"])


class Pieces:
    """Gzipped archives, which joined are one. A decoding that ends within MINUTES sets nothing aside."""

    def __init__(self, decode_dir: Path, identity: Identity | None) -> None:
        """`identity` stands for the model, the graph and the options. Without one, nothing is kept."""
        self._directory, self._identity = decode_dir / DIRECTORY, identity
        self._record = self._directory / "state.json"
        self._checksums = [0]  # of the features up to each utterance; reading runs ahead of decoding
        self._count = 0

    def _paths(self, count: int) -> list[Path]:
        return [self._directory / f"{number}.gz" for number in range(count)]

    def _watched(self, utterances: Utterances) -> Utterances:
        self._checksums = [0]
        for key, features in utterances:
            self._checksums.append(crc32(features.tobytes(), crc32(encode(key), self._checksums[-1])))
            yield key, features

    def resume(self, read: Callable[[], Utterances]) -> tuple[Utterances, dict[str, Any]]:
        """The utterances that are left, and the totals of the others."""
        if self._identity and self._record.exists():
            state, utterances = json.loads(self._record.read_text()), self._watched(read())
            changes = differences(state["identity"], self._identity)
            if not all(path.exists() for path in self._paths(state["pieces"])):
                changes.append("some of its lattices are gone")
            if not changes:
                with single_threaded_blas():  # as while decoding, or the features would round otherwise
                    sum(1 for _ in islice(utterances, state["done"]))
                if self._checksums[-1] == state["features"]:
                    log.info("resuming after %d utterances", state["done"])
                    self._count = state["pieces"]
                    return utterances, state["totals"]
            reason = "; ".join(changes) or "the features have changed"
            log.warning("%s is from another run (%s), so decoding starts afresh", self._directory, reason)
        self.remove()
        return self._watched(read()), {}

    def write(self, lattices: Iterator[Keyed], output: Path, totals: Callable[[], dict[str, Any]]) -> None:
        """`totals` tells of all that `lattices` has given so far."""
        schedule = Schedule(MINUTES)

        def until_due() -> Iterator[Keyed]:
            while not (self._identity and schedule.due()) and (keyed := next(lattices, None)):
                yield keyed

        for first in lattices:
            write_lattices(output, chain([first], until_due()))
            if self._count or (self._identity and schedule.due()):
                with schedule.writing():
                    self._set_aside(output, totals())
        if self._count:
            with naming(output), open(output, "wb") as joined:
                for path in self._paths(self._count):
                    with open(path, "rb") as piece:
                        shutil.copyfileobj(piece, joined)

    def _set_aside(self, piece: Path, totals: dict[str, Any]) -> None:
        self._directory.mkdir(exist_ok=True)
        self._count += 1
        move_file(piece, self._paths(self._count)[-1])
        done = totals["utterances"] + totals["skipped"]
        state = {"identity": self._identity, "pieces": self._count, "totals": totals}
        with atomic_text(self._record) as file:
            json.dump(state | {"done": done, "features": self._checksums[done]}, file)

    def remove(self) -> None:
        self._record.unlink(missing_ok=True)
        shutil.rmtree(self._directory, ignore_errors=True)
