"""Times each job of loglin beside its peer, and prints the tables of docs/results.md.

Peers come from PATH, and the rows of one that is missing are left out. With KALDI_ROOT set, the peer of
`score` is Kaldi's own script.
"""

import argparse
import importlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from importlib import metadata
from pathlib import Path

from benchmarks.harness import COLUMNS, Missing, cells, heading, run
from benchmarks.inputs import Bench
from benchmarks.parts import absolute
from loglin import __version__, kernels
from loglin.runtime.parallel import available_threads

USUAL = [
    "acoustic",
    "decoding",
    "graphs",
    "rescoring",
    "lattices",
    "scoring",
    "ngram",
    "ngram_tools",
    "rnnme",
    "startup",
]
LONG = ["growth", "long_audio"]
LONGEST = ["kaldi_rnnlm"]  # only on request
# These print tables of their own, and have more options as `python -m benchmarks.NAME`.
PROGRAMS = ["rnnme_claims", *sorted(path.stem for path in Path(__file__).parent.glob("scale_*.py"))]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choices = f"by default {', '.join(USUAL)}; on request {', '.join(LONG + LONGEST + PROGRAMS)}"
    parser.add_argument("names", nargs="*", metavar="TABLE[.JOB]", help=choices)
    parser.add_argument("--data", type=absolute, required=True, help="holds corpora/libri and corpora/an4")
    parser.add_argument(
        "--work", type=absolute, required=True, help="a finished run of the librispeech recipe"
    )
    parser.add_argument("--cache", type=absolute, help="keeps the peers' models; by default WORK/benchmarks")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--full", action="store_true", help="whole sets, more rows, and `growth`")
    size.add_argument("--quick", action="store_true", help="a tenth of the inputs, to see that all runs")
    arguments = parser.parse_args()
    if unknown := {name.partition(".")[0] for name in arguments.names} - {*USUAL, *LONG, *LONGEST, *PROGRAMS}:
        parser.error(f"there is no table {min(unknown)}")
    return arguments


def describe_machine() -> str:
    processor = platform.machine()
    with suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    versions = [f"loglin {__version__}", f"Python {platform.python_version()}"]
    for package in ("NumPy", "torch"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    log = run("lattice-copy ark:/dev/null ark:/dev/null || true").stderr  # it has no --version
    versions += [f"Kaldi {version}" for version in re.findall(r"lattice-copy\[(.+?)\]", log)[:1]]
    return (
        f"{processor}, {available_threads()} cores, {kernels.chosen()} kernels; {', '.join(versions)}.\n"
        "Times are CPU seconds of whole commands, start-up included, with loglin on one thread."
    )


def print_table(name: str, bench: Bench) -> list[str]:
    """Returns the jobs that failed."""
    name, _, only = name.partition(".")
    module = importlib.import_module(f"benchmarks.{name}")
    extra = getattr(module, "FULL_JOBS", []) if bench.full or only else []
    jobs = [job for job in module.JOBS + extra if only in ("", job.__name__)]
    if not jobs:
        raise SystemExit(f"{name} has the jobs {', '.join(job.__name__ for job in module.JOBS + extra)}")
    print(f"\n### {module.__doc__.strip()}")
    heading(*getattr(module, "COLUMNS", COLUMNS))
    failed = []
    for job in jobs:
        title, began = f"{name}.{job.__name__}", time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            bench.enter("libri")
            try:
                for row in job(bench):
                    cells(*row)
                print(f"{title} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
            except (Missing, ModuleNotFoundError) as cause:
                print(f"{title} is left out: {cause}", file=sys.stderr)
            except (Exception, SystemExit) as cause:  # an hour's other rows are still worth having
                print(f"{title} failed: {cause!r}".replace("\\n", "\n"), file=sys.stderr)
                failed.append(title)
    return failed


def run_program(name: str, bench: Bench) -> list[str]:
    print(f"\n### {name}\n", flush=True)
    line = [sys.executable, "-m", f"benchmarks.{name}", "--data", str(bench.data), "--work", str(bench.work)]
    return [name] if subprocess.run(line).returncode else []


def main() -> None:
    arguments = parse_arguments()
    cache = arguments.cache or arguments.work / "benchmarks"
    bench = Bench(arguments.data, arguments.work, cache, arguments.full, arguments.quick)
    os.environ.pop("OPENBLAS_CORETYPE", None)  # it would hold the peers to older kernels
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle BLAS threads would count against them
    print(describe_machine())
    failed = []
    for name in arguments.names or USUAL + LONG * bench.full:
        failed += (run_program if name in PROGRAMS else print_table)(name, bench)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
