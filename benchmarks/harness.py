"""Times commands as whole processes, and turns the timings into the rows of a Markdown table."""

import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

LOGLIN = f"{sys.executable} -m loglin -q"
PYTHON = f"PYTHONPATH={Path(__file__).parents[1]}${{PYTHONPATH:+:$PYTHONPATH}} {sys.executable}"
COLUMNS = ("job", "peer", "loglin", "peer's figure", "times as fast")
COLUMNS += ("measure", "loglin's", "peer's", "loglin MB", "peer MB")
PAIR = re.compile(r" ?([\d,.]+); ([\d,.]*\d)")
SHORT_SECONDS, MOST_REPEATS = 2, 5

Row = Sequence[str]
Rows = Iterator[Row]


class Missing(Exception):
    """A peer or a model is not there, so its rows are left out."""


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


def timed(line: str) -> Timing:
    """Like `run`, and a line that takes little time is repeated."""
    runs = [run(line)]
    while len(runs) < MOST_REPEATS and sum(each.cpu_seconds for each in runs) < SHORT_SECONDS:
        runs.append(run(line))
    return min(runs, key=lambda timing: timing.cpu_seconds)


def _run_once(line: str, cwd: Path | None) -> Timing:
    # GNU time starts the command from a small process; a child of ours would inherit our peak memory.
    with tempfile.NamedTemporaryFile("r") as peak_kb:
        command = ["time", "-f", "%M", "-o", peak_kb.name, "bash", "-o", "pipefail", "-c", line]
        start, cpu_start = time.perf_counter(), _cpu_seconds_of_children()
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
        seconds, cpu_seconds = time.perf_counter() - start, _cpu_seconds_of_children() - cpu_start
        if done.returncode:
            raise SystemExit(f"failed: {line}\n{done.stderr[-2000:]}")
        return Timing(seconds, cpu_seconds, float(peak_kb.read()) / 1024, done.stdout, done.stderr)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def found(*programs: str) -> bool:
    return all(map(shutil.which, programs))


def need(*programs: str) -> None:
    if missing := [program for program in programs if not found(program)]:
        raise Missing(f"{', '.join(missing)} not on PATH")


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def cells(*values: str) -> None:
    print(f"| {' | '.join(values)} |", flush=True)


def figure(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}".strip() if value >= 99.5 else f"{value:#.3g} {unit}".strip()


def _split(text: str) -> tuple[str, str, str]:
    """`WER 18.3; 22.0` as the measure, loglin's figure and the peer's."""
    if pair := PAIR.search(text):
        return PAIR.sub("", text, count=1).strip(), pair[1], pair[2]
    return text, "", ""


def row(job: str, ours: float, peer: str, theirs: float, unit: str, quality: str = "", peak: str = "") -> Row:
    """A unit that ends in `/s` is a rate, where more is better; any other is a cost."""
    ratio = ours / theirs if unit.endswith("/s") else theirs / ours
    shown = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}" if ratio >= 0.1 else f"{ratio:.2f}"
    times = figure(ours, unit), figure(theirs, unit), f"**{shown}**"
    return job, peer, *times, *_split(quality), *_split(peak)[1:]


def alone(job: str, ours: str, quality: str = "", peak: str = "") -> Row:
    """A job that has no peer."""
    return job, "", ours, "", "", quality, "", "", peak, ""


def compare(job: str, ours: Timing, peer: str, theirs: Timing, quality: str = "") -> Row:
    """By CPU time, since the stages of a peer's pipeline run on several cores at once."""
    peaks = f"{ours.peak_mb:,.0f}; {theirs.peak_mb:,.0f}"
    return row(job, ours.cpu_seconds, peer, theirs.cpu_seconds, "s", quality, peaks)


def race(
    job: str,
    arguments: str,
    peers: Sequence[str],
    line: str | Sequence[str],
    quality: Callable[[Timing, Timing], str] = lambda ours, theirs: "",
) -> Row:
    """`loglin ARGUMENTS` beside a shell line that uses the programs `peers`, or the fastest of several."""
    need(*peers)
    ours, lines = timed(f"{LOGLIN} {arguments}"), [line] if isinstance(line, str) else line
    theirs = min(map(timed, lines), key=lambda timing: timing.cpu_seconds)
    return compare(job, ours, ", ".join(f"`{peer}`" for peer in peers), theirs, quality(ours, theirs))


def same(what: str, equal: bool) -> str:
    return f"the same {what}" if equal else f"DIFFERENT {what.upper()}"
