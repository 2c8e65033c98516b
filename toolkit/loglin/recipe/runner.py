"""Runs steps, each with its log, and repeats one only if its command or the contents of its files changed."""

import hashlib
import json
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from loglin import __version__
from loglin.errors import LoglinError
from loglin.files import atomic_text
from loglin.locks import locked
from loglin.progress import progress
from loglin.staging import naming

TAIL_BYTES = 1 << 14
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    """One `loglin` command. A `*` in the last part of an input or output matches as in the shell."""

    name: str
    arguments: Sequence[str | Path]
    inputs: Sequence[Path]
    outputs: Sequence[Path] = ()
    trains: bool = False  # and so can run on MPI ranks


def _matches(path: Path) -> list[Path]:
    return sorted(path.parent.glob(path.name)) if "*" in path.name else [path]


def _named_in_options(step: Step) -> list[Path]:
    """The files, and the models in directories, that the user's own options may name."""
    words = [word.split("=", 1)[-1] for word in step.arguments if isinstance(word, str)]
    models = [Path(word, "final.*") for word in words if os.path.isdir(word)]
    return [*models, *(Path(word) for word in words if os.path.isfile(word))]


def _first_difference(before: dict[str, str], now: dict[str, str]) -> str | None:
    return min((path for path in before | now if before.get(path) != now.get(path)), default=None)


class Runner:
    """Keeps `log/NAME.log` for each step, and `log/NAME.done` once it has succeeded."""

    def __init__(self, work: Path, threads: int, launcher: Sequence[str] = ()) -> None:
        self._logs, self._threads, self._launcher = work / "log", threads, launcher
        self._digests: dict[tuple[Path, int, int], str] = {}

    def locked(self) -> AbstractContextManager[bool]:
        return locked(self._logs / ".lock", self._logs.parent)

    def _digest(self, path: Path) -> str:
        if not path.exists():
            return "absent"
        status = path.stat()
        version = (path, status.st_size, status.st_mtime_ns)
        if version not in self._digests:
            with open(path, "rb") as file:
                self._digests[version] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._digests[version]

    def _contents(self, paths: Sequence[Path]) -> dict[str, str]:
        files = [file for path in paths for file in _matches(path)]
        return {str(file): self._digest(file) for file in files if not file.is_dir()}

    def _record(self, name: str) -> dict[str, Any] | None:
        done = self._logs / f"{name}.done"
        try:
            record: dict[str, Any] = json.loads(done.read_text())
        except (FileNotFoundError, ValueError):
            return None
        return record

    def _finished(self, name: str) -> dict[str, Any]:
        if (record := self._record(name)) is None:
            raise LoglinError(f"the step {name} has not finished; start from an earlier --stage")
        return record

    def result(self, name: str) -> Any:
        """The JSON that a finished step printed."""
        return json.loads(self._finished(name)["printed"])

    def seconds(self, name: str) -> float:
        return float(self._finished(name)["seconds"])

    def _change(self, name: str, facts: dict[str, Any]) -> str | None:
        """Why the step has to run, if it does."""
        if (record := self._record(name)) is None:
            return "running"
        for fact in ("version", "command"):
            if record[fact] != facts[fact]:
                return f"running again, as its {fact} changed"
        before = record["inputs"] | record["outputs"]
        now = facts["inputs"] | self._contents([Path(output) for output in record["outputs"]])
        changed = _first_difference(before, now)
        return f"running again, as {changed} changed" if changed else None

    def skip(self, step: Step) -> None:
        """Accepts an earlier run's result, unless that was made from other inputs than today's."""
        record = self._finished(step.name)
        if changed := _first_difference(record["inputs"], self._contents(step.inputs)):
            raise LoglinError(
                f"the step {step.name} is out of date, as its input {changed} changed; "
                "start from an earlier --stage"
            )
        if record["command"] != list(map(str, step.arguments)):
            log.warning("%s is kept as it was made, with other options; its log has them", step.name)

    def run(self, step: Step, outdates: Path) -> None:
        """Runs the step unless it is up to date, first removing a file that it `outdates`."""
        command = list(map(str, step.arguments))
        facts = {"version": __version__, "command": command, "inputs": self._contents(step.inputs)}
        reason = self._change(step.name, facts)
        log.info("  %s: %s", step.name, reason or "up to date")
        if reason is None:
            return
        done = self._logs / f"{step.name}.done"
        self._logs.mkdir(parents=True, exist_ok=True)
        done.unlink(missing_ok=True)
        outdates.unlink(missing_ok=True)
        start = time.perf_counter()
        printed = self._execute(step, [*command, "--threads", str(self._threads)])
        outcome = {"seconds": time.perf_counter() - start, "printed": printed}
        outputs = self._contents([*step.outputs, *_named_in_options(step)])  # an option may name either kind
        with atomic_text(done) as file:
            json.dump(facts | outcome | {"outputs": outputs}, file, indent=1)

    def _execute(self, step: Step, arguments: list[str]) -> str:
        path, launcher = self._logs / f"{step.name}.log", self._launcher if step.trains else ()
        with naming(path), open(path, "w", errors="surrogateescape") as file:
            shown = shlex.join([*launcher, "loglin", *arguments])
            print(f"# cd {shlex.quote(str(Path.cwd()))}\n# {shown}", file=file, flush=True)
            # If the recipe was itself started by srun, a step would wait for ranks that never come.
            settings = {} if launcher else {"LOGLIN_MPI": "0"}
            command = [*launcher, sys.executable, "-P", "-m", "loglin", *arguments]
            status, printed = _run(command, file, os.environ | settings)
            file.write(printed)
        if status:
            cause = _cause(path) if status > 0 else f"killed by signal {-status}"
            raise LoglinError(f"{step.name} failed: {cause} (see {path})")
        return printed


def _run(command: list[str], errors: TextIO, environment: dict[str, str]) -> tuple[int, str]:
    """On a terminal, the last line of the log shows meanwhile."""
    log_file = Path(errors.name)
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, errors="surrogateescape", env=environment
        ) as process,
        progress(desc=f"  {log_file.stem}") as bar,
    ):
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed = process.communicate(timeout=1)[0]
                    return process.returncode, printed
                bar.show(_last_lines(log_file)[-1])
        finally:
            process.terminate()  # not a kill: it then removes what it had half written
            process.wait()


def _last_lines(log_file: Path) -> list[str]:
    with open(log_file, "rb") as file:
        file.seek(max(log_file.stat().st_size - TAIL_BYTES, 0))
        return file.read().decode(errors="replace").splitlines() or [""]


def _cause(log_file: Path) -> str:
    """A launcher adds lines of its own after the command's error."""
    lines = _last_lines(log_file)
    errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
    return (errors or lines)[-1]
