"""What resumable runs share: one run to an output, telling whose checkpoint it is, and when to write one.

Whether a whole step has finished is another question, which `recipe.fingerprint` answers.
"""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from loglin.errors import InputError
from loglin.io import store
from loglin.io.locks import locked
from loglin.runtime.options import Options, flag, option, parameter

log = logging.getLogger(__name__)

Identity = dict[str, dict[str, Any]]
WRITING_SHARE = 0.1  # of a run's time, at most


def checkpoint_directory(output: Path) -> Path:
    return output.with_name(output.name + ".training")


@contextmanager
def claimed(output: Path) -> Iterator[Path]:
    """Keeps other runs from this output, and yields the directory for checkpoints, which goes if left empty.

    The lock ends with the process, however that ends. Of several ranks, one takes it.
    """
    directory = checkpoint_directory(output)
    try:
        with locked(directory / "lock", output):
            for half_written in directory.glob(".part-*"):  # by a run that was killed
                half_written.unlink()
            yield directory
    finally:
        with suppress(OSError):  # it holds a checkpoint, or another run's lock
            directory.rmdir()


def identity(options: Iterable[Options], data: Mapping[str, object], without: Iterable[str] = ()) -> Identity:
    """What a resumed run must share with the first, as JSON for a checkpoint's header.

    `data` has a digest under each name that a message can use, such as "the validation text".
    `without` names the options that leave the result as it is, such as "threads".
    """
    values = {name: value for group in options for name, value in asdict(group).items()}
    flags = {flag(name): values[name] for name in sorted(values.keys() - set(without))}
    stored: Identity = json.loads(json.dumps({"options": flags, "data": dict(data)}, default=str))
    return stored


def changed_keys(earlier: Mapping[str, object], present: Mapping[str, object]) -> list[str]:
    return [name for name in {**earlier, **present} if earlier.get(name) != present.get(name)]


def differences(earlier: Identity, present: Identity) -> list[str]:
    def value(run: Identity, name: str) -> object:
        return "not given" if run["options"].get(name) is None else run["options"][name]

    options, data = (changed_keys(earlier[part], present[part]) for part in ("options", "data"))
    changes = [f"{parameter(key)} was {value(earlier, key)} and is {value(present, key)}" for key in options]
    return changes + [" ".join([*map(parameter, name.split()), "has changed"]) for name in data]


def is_same_run(directory: Path, earlier: Identity, present: Identity, restart_if_changed: bool) -> bool:
    """Whether to resume. What another run has learned is given up only if the user says so."""
    changes = "; ".join(differences(earlier, present))
    if changes and not restart_if_changed:
        remedy = "Repeat that run to resume it, or give `restart_if_changed=True` to discard it"
        raise InputError(directory, f"holds an unfinished run that differs: {changes}. {remedy}")
    if changes:
        log.warning("%s is from another run (%s), so this one starts afresh", directory, changes)
    return not changes


def checked_header(path: Path, kind: str, version: int, remedy: str = "") -> dict[str, Any]:
    """Reads all of a checkpoint's file. A bad one is left to the user, since the fault may be the mount's."""
    try:
        return store.load(path, kind, version, thorough=True).header
    except InputError as error:
        raise unusable(path, error.cause, remedy) from error


def unusable(path: Path, cause: str, remedy: str = "") -> InputError:
    return InputError(path, f"{cause}. {remedy or f'Remove {path.parent} to start afresh'}")


def held_bytes(directory: Path) -> int:
    """The disk that an earlier run's checkpoint takes, and that this run need not find again."""
    return sum(path.stat().st_size for path in directory.glob("[!.]*"))


def checkpoint_option() -> Any:
    """A field of an Options class, for `CheckpointTimer` to take."""
    return option(
        3.0,
        "The minutes between checkpoints. They are rarer if writing them is slow.",
        minimum=0,
        maximum=1e6,
    )


class CheckpointTimer:
    """Says when a checkpoint is due. Ranks have clocks of their own, so they follow one rank's answer."""

    def __init__(self, minutes: float) -> None:
        """With 0 minutes one is always due."""
        self._interval = 60 * minutes
        self._next = time.monotonic() + self._interval

    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Goes around the writing of each checkpoint."""
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._next = now + (self._interval and max(self._interval, (now - began) * (1 / WRITING_SHARE - 1)))
