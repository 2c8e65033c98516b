"""Runs steps, each with its log, and repeats one only if its command or the contents of its files changed."""

import json
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TextIO

from loglin.errors import LoglinError, OverwriteError
from loglin.io.checkpoint import changed_keys
from loglin.io.files import atomic_text
from loglin.io.locks import locked
from loglin.io.staging import naming
from loglin.kaldi.outputs import Kind, is_overwriting
from loglin.kaldi.record import Record
from loglin.recipe.fingerprint import Fingerprint, Step, digests
from loglin.runtime.progress import progress

TAIL_BYTES = 1 << 14
LOG_START = "# cd "
log = logging.getLogger(__name__)


class Runner:
    """Keeps `log/NAME.log` for each step, and `log/NAME.done` once it has succeeded."""

    def __init__(self, work: Path, threads: int, launcher: Sequence[str] = ()) -> None:
        self._logs, self._threads, self._launcher = work / "log", threads, launcher

    def locked(self) -> AbstractContextManager[bool]:
        return locked(self._logs / ".lock", self._logs.parent)

    def claim(self, name: str, output: Path, kind: Kind | None = None) -> None:
        """Refuses the file or directory that a step is to write, unless it is new or the step wrote it.

        A directory from a release that kept no records gets one, for the step's command to go by.
        """
        if not self._check_log(name):
            if any(output.iterdir()) if output.is_dir() else os.path.lexists(output):
                refuse_foreign(output)
        elif kind and (output / kind.key_file).exists() and not Record.as_written(output):
            earlier = self._record(name) or {"inputs": {}, "outputs": {}}
            known = {*earlier["inputs"].values(), *earlier["outputs"].values()}
            if not known or known.issuperset(digests([output / kind.key_file]).values()):
                Record().write(output, kind.name, kind.key_file)

    def _check_log(self, name: str) -> bool:
        """Whether the step was ever started here. Another program's log of that name is refused."""
        if not (path := self._logs / f"{name}.log").exists():
            return False
        with open(path, "rb") as file:
            if not (is_ours := LOG_START.encode().startswith(file.read(len(LOG_START)))):
                refuse_foreign(path)
        return is_ours

    def _record(self, name: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self._logs / f"{name}.done").read_text()))
        return None

    def _finished(self, name: str) -> dict[str, Any]:
        if (record := self._record(name)) is None:
            raise LoglinError(f"the step {name} has not finished; start from an earlier `stage`")
        return record

    def result(self, name: str) -> Any:
        """The JSON that a finished step printed."""
        return json.loads(self._finished(name)["printed"])

    def seconds(self, name: str) -> float:
        return float(self._finished(name)["seconds"])

    def _change(self, name: str, now: Fingerprint) -> str | None:
        """Why the step has to run, if it does."""
        if (record := self._record(name)) is None:
            return "running"
        for fact in ("version", "command"):
            if record[fact] != getattr(now, fact):
                return f"running again, as its {fact} changed"
        outputs = digests(map(Path, record["outputs"]))
        changed = changed_keys(record["inputs"] | record["outputs"], now.inputs | outputs)
        return f"running again, as {min(changed)} changed" if changed else None

    def skip(self, step: Step) -> None:
        """Accepts an earlier run's result, unless that was made from other inputs than today's."""
        record = self._finished(step.name)
        if changed := changed_keys(record["inputs"], digests(step.inputs)):
            cause = f"the step {step.name} is out of date, as its input {min(changed)} changed"
            raise LoglinError(f"{cause}; start from an earlier `stage`")
        if record["command"] != list(map(str, step.arguments)):
            log.warning("%s was made with other options, and is kept; its log has them", step.name)

    def run(self, step: Step, outdates: Path) -> None:
        """Runs the step unless it is up to date, first removing a file that it `outdates`."""
        fingerprint = Fingerprint.of(step)
        reason = self._change(step.name, fingerprint)
        log.info("  %s: %s", step.name, reason or "up to date")
        if reason is None:
            return
        self._check_log(step.name)
        done = self._logs / f"{step.name}.done"
        self._logs.mkdir(parents=True, exist_ok=True)
        done.unlink(missing_ok=True)
        outdates.unlink(missing_ok=True)
        start = time.perf_counter()
        printed = self._execute(step)
        outcome = {"seconds": time.perf_counter() - start, "printed": printed}
        outputs = digests([*step.outputs, *step.named_in_options])  # an option may name either kind
        with atomic_text(done) as file:
            json.dump(vars(fingerprint) | outcome | {"outputs": outputs}, file, indent=1)

    def _execute(self, step: Step) -> str:
        arguments = step.command_line(self._threads)
        path, launcher = self._logs / f"{step.name}.log", self._launcher if step.trains else ()
        with naming(path), open(path, "w", errors="surrogateescape") as file:
            shown = shlex.join([*launcher, "loglin", *arguments])
            print(f"{LOG_START}{shlex.quote(str(Path.cwd()))}\n# {shown}", file=file, flush=True)
            # If the recipe was itself started by srun, a step would wait for ranks that never come.
            settings = {} if launcher else {"LOGLIN_MPI": "0"}
            command = [*launcher, sys.executable, "-P", "-m", "loglin", *arguments]
            status, printed = _run(command, file, os.environ | settings)
            file.write(printed)
        if status:
            cause = cause_in_log(path) if status > 0 else f"killed by signal {-status}"
            raise LoglinError(f"{step.name} failed: {cause} (see {path})")
        return printed


def refuse_foreign(path: Path) -> None:
    if not is_overwriting():
        raise OverwriteError(path, "is in the way, and the recipe did not write it")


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


def cause_in_log(log_file: Path) -> str:
    """A launcher adds lines of its own after the command's error."""
    lines = _last_lines(log_file)
    errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
    return (errors or lines)[-1]
