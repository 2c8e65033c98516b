"""Running a step as parallel jobs through Kaldi's `$cmd`, and gathering their outputs into one directory."""

import logging
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loglin.errors import InputError, LoglinError
from loglin.io.files import atomic_text
from loglin.kaldi.outputs import Kind, new_directory
from loglin.kaldi.record import Record, read_record
from loglin.recipe.fingerprint import Fingerprint, Step
from loglin.recipe.runner import cause_in_log
from loglin.recipe.step_options import StepOptions

JOBS = ".jobs"  # holds a directory for each job, until all are gathered
OUTPUT = Path("@OUTPUT@")  # stands for that directory among a job's arguments
_UNSAFE = re.compile(r"[\s'\"`$&|;<>()*?\\]|JOB")
log = logging.getLogger(__name__)


def run_program(command: Sequence[str | Path]) -> bool:
    """Whether it succeeded. It does not outlive this process's Ctrl-C or SIGTERM."""
    with subprocess.Popen(command) as process:
        try:
            return process.wait() == 0
        finally:
            process.terminate()


def check_name(directory: Path) -> None:
    """`$cmd` pastes the name of a log into a shell line, and puts the job's number for JOB."""
    if found := _UNSAFE.search(str(directory)):
        what = "a space" if found[0].isspace() else found[0]
        raise InputError(directory, f"has {what} in its name, which Kaldi's run.pl and its like cannot take")


def submit(
    directory: Path, name: str, commands: Mapping[int, list[str]], pending: list[int], options: StepOptions
) -> None:
    """Runs the pending ones of the numbered commands, each with its log `log/NAME.N.log`."""
    logs = {job: directory / f"log/{name}.{job}.log" for job in pending}
    # $cmd joins its arguments into a shell line, where a word such as <unk> would be a redirection. So the
    # commands go into a file, quoted, which also shows how to run one job again.
    with atomic_text(script := directory / f"log/{name}.sh") as file:
        print('if [ "$1" = again ]; then  # task $2 of a rerun\n  case $2 in', file=file)
        for task, job in enumerate(pending, 1):
            print(f"    {task}) set -- {job}; exec >{shlex.quote(str(logs[job]))} 2>&1 ;;", file=file)
        print("  esac\nfi\ncase $1 in", file=file)
        for job, command in commands.items():
            print(f"  {job}) exec {shlex.join(command)} ;;", file=file)
        print('  *) echo "there is no job $1" >&2; exit 1 ;;\nesac', file=file)
    for path in logs.values():
        path.unlink(missing_ok=True)
    if len(pending) == len(commands):
        task_log, task_arguments = f"{name}.JOB.log", ["JOB"]
    else:
        log.info("of the %d jobs, these are left to do: %s", len(commands), " ".join(map(str, pending)))
        task_log, task_arguments = f"{name}_again.JOB.log", ["again", "JOB"]
    launch = [*options.cmd.split(), "--num-threads", str(options.num_threads), f"JOB=1:{len(pending)}"]
    if not run_program([*launch, directory / "log" / task_log, "bash", script, *task_arguments]):
        written = filter(Path.exists, logs.values())
        failed = (path for path in written if re.search(rb"(?m)^Error: ", path.read_bytes()))
        cause = next((f": {cause_in_log(path)} (see {path})" for path in failed), "")
        raise LoglinError(f"{name} failed{cause}; the same command will do only the jobs that are left")


def run_jobs(
    directory: Path,
    kind: Kind,
    inputs: Iterable[Path],
    plan: Callable[[], list[Step]],
    options: StepOptions,
    gather: Callable[[list[Path], Path], None] | None = None,
) -> None:
    """Makes `directory` from jobs that each write one of that kind to OUTPUT, as one command would make it.

    `plan` is called once other runs are kept out. A job that finished before is not submitted. `gather` joins
    the jobs' directories into one, where numbering their files will not do.
    """
    check_name(directory)
    outputs: list[Path] = []
    with new_directory(directory, kind, lambda: read_record(outputs[0]), inputs) as scratch:
        steps, commands = plan(), {}
        for job, step in enumerate(steps, 1):
            fingerprint = Fingerprint.of(replace(step, inputs=[*step.inputs, *step.named_in_options]))
            outputs.append(directory / JOBS / f"{job}-{fingerprint.short}")
            arguments = [outputs[-1] if each == OUTPUT else each for each in step.arguments]
            commands[job] = ["loglin", *replace(step, arguments=arguments).command_line(options.num_threads)]
        for outdated in set((directory / JOBS).glob("[0-9]*")) - set(outputs):
            shutil.rmtree(outdated, ignore_errors=True)
        if pending := [job for job, output in enumerate(outputs, 1) if not _finished_files(output)]:
            submit(directory, steps[0].name, commands, pending, options)
        for job, output in enumerate(outputs, 1):
            if not _finished_files(output):
                raise InputError(
                    output, f"lacks the files of job {job}, which was reported to have succeeded"
                )
        (gather or _gather)(outputs, scratch)
    shutil.rmtree(directory / JOBS, ignore_errors=True)


def _finished_files(output: Path) -> list[str]:
    """Nothing, unless the job's record is there with all the files that it lists."""
    for each in (output.parent, output):
        with suppress(FileNotFoundError):
            os.listdir(each)  # NFS then forgets that it had no such file
    record = Record.as_written(output)
    return list(record.files) if record and all(record.lists(output, name) for name in record.files) else []


def _gather(outputs: list[Path], scratch: Path) -> None:
    """A file such as lat.1.gz gets its job's number. The others, such as the tree, are alike in all jobs."""
    for job, output in enumerate(outputs, 1):
        for name in set(_finished_files(output)) - {"num_jobs"}:
            target = scratch / re.sub(r"\.1(?=\.|$)", f".{job}", name)
            if not target.exists():
                try:
                    os.link(output / name, target)
                except OSError:  # a filesystem without hard links
                    shutil.copyfile(output / name, target)
    (scratch / "num_jobs").write_text(f"{len(outputs)}\n")
