"""The checkpoint from which the same command resumes. The first rank keeps it, and tells the others."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loglin.io import store
from loglin.io.checkpoint import CheckpointTimer, Identity, checked_header, differences, is_same_run
from loglin.optim.base import State
from loglin.runtime.ranks import Ranks

log = logging.getLogger(__name__)

KIND, VERSION = "acoustic checkpoint", 1
ARRAY = "stored array"


class Checkpointer:
    """Writes and reads a run's state: JSON, with arrays at any depth."""

    def __init__(self, directory: Path, minutes: float, restart_if_changed: bool, ranks: Ranks) -> None:
        self._directory, self._path = directory, directory / "checkpoint"
        self._timer, self._restart, self._ranks = CheckpointTimer(minutes), restart_if_changed, ranks
        self._identity: Identity = {}
        self._earlier: Identity | None = None
        if ranks.first and self._path.exists():
            self._earlier = checked_header(self._path, KIND, VERSION)["identity"]

    def holds(self, run: Identity) -> bool:
        """Whether there is a checkpoint of this run."""
        return self._ranks.broadcast(self._earlier is not None and not differences(self._earlier, run))

    def identify(self, present: Identity) -> None:
        """Refuses, or if allowed discards, another run's checkpoint. The data may be left to a later call."""
        self._identity = present
        if earlier := self._earlier:
            known = present | {"data": present["data"] or earlier["data"]}
            if not is_same_run(self._directory, earlier, known, self._restart):
                self.discard()

    def discard(self) -> None:
        self._earlier = None
        if self._ranks.first:
            self._path.unlink(missing_ok=True)

    def resumed(self) -> State | None:
        stored = store.load(self._path, KIND, VERSION) if self._earlier else None
        text = self._ranks.broadcast(stored.header["state"] if stored else "null")

        def with_arrays(entry: dict[str, Any]) -> Any:
            if ARRAY not in entry:
                return entry
            array = stored.arrays[entry[ARRAY]].copy() if stored else np.empty(entry["shape"], entry["dtype"])
            self._ranks.broadcast_array(array)
            return array

        return json.loads(text, object_hook=with_arrays)  # type: ignore[no-any-return]

    def save_if_due(self, state: Callable[[], State]) -> None:
        """Writes the state if it is time to. The other ranks need not know: they have the same."""
        if not (self._ranks.first and self._timer.due()):
            return
        arrays: dict[str, NDArray[Any]] = {}

        def reference(array: NDArray[Any]) -> dict[str, Any]:
            arrays[name := str(len(arrays))] = array
            return {ARRAY: name, "shape": array.shape, "dtype": array.dtype.str}

        with self._timer.writing():
            header = {"identity": self._identity, "state": json.dumps(state(), default=reference)}
            store.save(self._path, KIND, VERSION, header, arrays)
