"""Acoustic training at the paper's scale: within a memory limit, on two ranks, and projected to a thousand.

On two cores `size` takes about half an hour and 4 GB of disk, `ranks` seven minutes, and the others two each.
"""

import argparse
import json
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import LOGLIN, Timing, cells, found, heading, run
from benchmarks.inputs import subset
from benchmarks.parts import in_libri, parser_of_parts
from benchmarks.projection import Job, print_projection
from benchmarks.replicated import replicate
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training_data import Sources, TrainingData
from loglin.kernels.simd import byte_rows
from loglin.linear.int8_sgd import parallel_schedule
from loglin.linear.objective import check_int8
from loglin.linear.options import BATCH_SWEEPS, STOCHASTIC_SWEEPS, SYNC_STEPS
from loglin.linear.training import prepare
from loglin.optim.objective import Evaluation
from loglin.optim.rprop import Rprop
from loglin.runtime.parallel import single_threaded_blas

LIBRI, SYNTHETIC = "data/train exp/tri2b_ali", "synthetic/data synthetic/ali"
RPROP_THINNING, RPROP_ITERATIONS = 40, 5
MEASURED_FRAMES = 150_000, 750_000
TRIAL_STEPS = 4 * 24  # about four rates are tried, with an averaging after every step


def parse_arguments() -> argparse.Namespace:
    parser = parser_of_parts("scale_acoustic", __doc__, PARTS)
    parser.add_argument("--frames", type=int, default=37_000_000, help="of the synthetic corpus")
    parser.add_argument("--states", type=int, default=4500, help="of the synthetic corpus")
    parser.add_argument("--memory", default="3G", help="the limit for the synthetic corpus")
    parser.add_argument("--sweeps", type=float, default=1, help="of each run of sgd")
    parser.add_argument("--options", default="", help="more for `am train`: `--lda-dim 10` makes all quick")
    return parser.parse_args()


def train(arguments: argparse.Namespace, sources: str, options: str = "", launcher: str = "") -> Timing:
    line = f"am train {sources} model --sweeps {arguments.sweeps} {arguments.options} {options} --json"
    return run(f"{launcher} {LOGLIN.removesuffix(' -q')} {line}")


def dev_loss() -> float:
    result = run(f"{LOGLIN} am evaluate model data/dev exp/tri2b_ali_dev --json")
    return float(json.loads(result.stdout)["cross_entropy"])


def place(timing: Timing) -> str:
    return "on disk" if "go to a cache" in timing.stderr else "in memory"


def size(arguments: argparse.Namespace) -> None:
    columns = "frames", "states", "frames kept", "CPU s", "peak MB", "ns a frame and state", "against libri"
    heading(f"{arguments.sweeps:g} sweep, whole command", *columns)
    replicate(Path("synthetic"), arguments.frames, arguments.states)
    costs, limit = [], f"--memory {arguments.memory}"
    for name, sources, options in (("libri", LIBRI, ""), (f"synthetic, `{limit}`", SYNTHETIC, limit)):
        timing = train(arguments, sources, options)
        frames, states = (json.loads(timing.stdout)[key] for key in ("frames", "states"))
        costs.append(1e9 * timing.cpu_seconds / (frames * states * arguments.sweeps))
        figures = f"{timing.cpu_seconds:,.0f}", f"{timing.peak_mb:,.0f}", f"{costs[-1]:.2f}"
        cells(name, f"{frames:,}", f"{states:,}", place(timing), *figures, f"{costs[-1] / costs[0]:.2f}")


def shuffle(arguments: argparse.Namespace) -> None:
    """The least memory that training accepts gives the smallest window, and so the worst shuffle."""
    refusal = subprocess.run(
        f"{LOGLIN} am train {LIBRI} model {arguments.options} --memory 1M", shell=True, stderr=subprocess.PIPE
    )
    (least,) = re.findall(r"needs ([0-9.]+) MB", refusal.stderr.decode().replace(",", ""))
    heading(f"libri, {arguments.sweeps:g} sweep", "frames kept", "seconds", "peak MB", "dev cross-entropy")
    for options in ("", f"--memory {float(least) + 1:.0f}M"):
        timing = train(arguments, LIBRI, options)
        figures = f"{timing.seconds:.1f}", f"{timing.peak_mb:.0f}", f"{dev_loss():.4f}"
        cells(f"`{options}`" if options else "no limit", place(timing), *figures)


def ranks(arguments: argparse.Namespace) -> None:
    if not found("mpiexec"):
        raise SystemExit("mpiexec is not on PATH")
    heading(
        "libri, whole command", "run as", "seconds", "times as fast", "dev cross-entropy", "weights differ by"
    )
    subset("train", RPROP_THINNING)
    rprop = f"--optimizer rprop --sweeps {RPROP_ITERATIONS} --no-early-stopping"
    jobs = {
        f"sgd, {arguments.sweeps:g} sweep": (LIBRI, ""),
        f"rprop, {RPROP_ITERATIONS} iterations on 1/{RPROP_THINNING}": ("subset exp/tri2b_ali", rprop),
    }
    ways = {"one thread": (1, ""), "two ranks": (1, "mpiexec -n 2"), "two threads": (2, "")}
    for job, (sources, options) in jobs.items():
        results = []
        for way, (threads, launcher) in ways.items():
            seconds = train(arguments, sources, f"{options} --threads {threads}", launcher).seconds
            results.append((seconds, weights := AcousticModel.load("model").classifier.parameters.copy()))
            alone, own = results[0]
            difference = np.linalg.norm(weights - own) / np.linalg.norm(own)
            cells(
                job, way, f"{seconds:.1f}", f"{alone / seconds:.2f}", f"{dev_loss():.4f}", f"{difference:.1e}"
            )


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def projection(arguments: argparse.Namespace) -> None:
    """Default runs on the synthetic corpus, from the costs of their parts on a little of it."""
    starts = []
    for frames in MEASURED_FRAMES:
        replicate(Path(str(frames)), frames, arguments.states)
        starts.append(train(arguments, f"{frames}/data {frames}/ali", "--sweeps 0 --threads 1").cpu_seconds)
    reading, fixed = np.polyfit(MEASURED_FRAMES, starts, 1)

    model = AcousticModel.load("model")
    options = TrainOptions(threads=1, rate=1)
    data = TrainingData.read(Sources(f"{frames}/data", f"{frames}/ali"), options, model)
    with single_threaded_blas():
        classifier, objective, method, schedule = prepare(
            data.warped(options), None, options, model.classifier
        )
        start, batch = classifier.parameters, schedule.batch_size
        optimizer = method(objective, start, schedule)
        steps = optimizer.advance(0, 1)
        next(steps)
        step = cpu_seconds(lambda: [next(steps) for _ in range(20)]) / 20
        averaging = cpu_seconds(
            lambda: optimizer.restore(optimizer.state() | {"parameters": (start + start) / 2})
        )
        empty_step = cpu_seconds(lambda: optimizer.step(objective.evenly_spaced(1), 1))
        exact, sample = start.astype(np.float64), objective.evenly_spaced(8 * batch)
        gradient = cpu_seconds(lambda: objective.evaluate(exact, sample)) / len(sample)
        objective.evaluate = lambda parameters: Evaluation(0, parameters - objective.anchor + 1)
        update = cpu_seconds(lambda: list(Rprop(objective, exact, schedule).iterate()))
        check = cpu_seconds(lambda: check_int8(classifier, objective.frames))
        addition = cpu_seconds(lambda: np.add(exact, exact, out=exact))

    sent = len(start) * byte_rows.row_bytes(start.shape[1], 1)
    heading("measured on one thread", "")
    cells("reading and the Gaussian start", f"{fixed:.1f} s, and {1e6 * reading:.2f} µs a frame")
    cells(
        "sgd",
        f"{1e6 * step / batch:.1f} µs a frame; {1e3 * averaging:.0f} ms, {sent:,} bytes to average",
    )
    cells("rprop", f"{1e6 * gradient:.0f} µs a frame; {update + check:.2f} s, {exact.nbytes:,} bytes a step")

    schedule = replace(schedule, sweeps=STOCHASTIC_SWEEPS)
    all_steps = schedule.sweeps * arguments.frames / batch

    def averagings(ranks: int) -> float:
        spread = parallel_schedule(ranks, schedule, arguments.frames, SYNC_STEPS)
        return all_steps / spread.batches_at_once / spread.sync_steps + TRIAL_STEPS

    jobs = [
        Job(
            f"sgd, {STOCHASTIC_SWEEPS} sweeps",
            parallel=arguments.frames * reading + (all_steps + TRIAL_STEPS) * step,
            serial=fixed,
            exchanges=averagings,
            payload=lambda n: sent,
            local=lambda n: averaging + empty_step,
        ),
        Job(
            f"rprop, {BATCH_SWEEPS} iterations",
            parallel=arguments.frames * (reading + BATCH_SWEEPS * gradient),
            serial=fixed + BATCH_SWEEPS * (update + check),
            exchanges=lambda n: 2 * BATCH_SWEEPS,  # the gradient, and the first rank's parameters
            payload=lambda n: exact.nbytes,
            local=lambda n: addition,
        ),
    ]
    print_projection(jobs)


PARTS = {part.__name__: part for part in (ranks, shuffle, projection, size)}


def main() -> None:
    arguments = parse_arguments()
    for name in arguments.only or PARTS:
        with in_libri(arguments):
            PARTS[name](arguments)


if __name__ == "__main__":
    main()
