"""Times loglin and a peer in one run, and prints rows of a Markdown table."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

LOGLIN = f"{sys.executable} -m loglin -q"
HEADING = "| job | loglin | peer | the peer's | ratio | quality, memory |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float  # of the largest process
    stdout: str
    stderr: str


def run(line: str, cwd: Path | None = None, repeats: int = 1) -> Timing:
    """Times a shell line as a whole process; of several runs, the fastest."""
    return min((_run_once(line, cwd) for _ in range(repeats)), key=lambda timing: timing.seconds)


def _run_once(line: str, cwd: Path | None) -> Timing:
    # GNU time starts the command from a small process; a child of ours would inherit our peak memory.
    with tempfile.NamedTemporaryFile("r") as usage:
        command = ["time", "-f", "%U %S %M", "-o", usage.name, "bash", "-o", "pipefail", "-c", line]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
        seconds = time.perf_counter() - start
        if done.returncode:
            raise SystemExit(f"failed: {line}\n{done.stderr[-2000:]}")
        user, system, peak_kb = map(float, usage.read().split())
    return Timing(seconds, user + system, peak_kb / 1024, done.stdout, done.stderr)


def found(*programs: str) -> bool:
    """Whether all these peers are on PATH. Says which are not."""
    missing = [program for program in programs if not shutil.which(program)]
    if missing:
        print(f"skipped: {', '.join(missing)} not on PATH", file=sys.stderr)
    return not missing


def row(job: str, ours: float, peer: str, theirs: float, note: str = "", unit: str = "s") -> None:
    """One comparison. A unit that ends in `/s` is a rate, where more is better; any other is a cost."""
    ratio = ours / theirs if unit.endswith("/s") else theirs / ours
    figures = [f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}" for value in (ours, theirs)]
    print(f"| {job} | {figures[0]} | {peer} | {figures[1]} | **{ratio:.1f}** | {note} |", flush=True)


@contextmanager
def benchmark(
    description: str, add_arguments: Callable[[argparse.ArgumentParser], object] = lambda parser: None
) -> Iterator[argparse.Namespace]:
    """Parses the command line and starts the table. The result has `data`, `work` and `scratch`."""
    parser = argparse.ArgumentParser(description=description)
    path = lambda text: Path(text).resolve()  # noqa: E731
    parser.add_argument("--data", type=path, required=True, help="the folder that holds corpora/libri")
    parser.add_argument("--work", type=path, help="a finished run of the librispeech recipe, for its models")
    add_arguments(parser)
    arguments = parser.parse_args()
    os.environ.pop("OPENBLAS_CORETYPE", None)  # it would hold the peers to older kernels
    with tempfile.TemporaryDirectory() as scratch:
        arguments.scratch = Path(scratch)
        print(HEADING, flush=True)
        yield arguments
