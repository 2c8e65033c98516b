"""Frames a second of loglin's training steps alone, on synthetic frames of any shape. Prints JSON."""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np

from loglin.acoustic.options import FitOptions
from loglin.linear.frames import Frames
from loglin.linear.training import prepare


def add_step_arguments(parser: argparse.ArgumentParser, jobs: list[str]) -> None:
    parser.add_argument("job", choices=jobs)
    for name, default in {"frames": 65536, "states": 1904, "dim": 45}.items():
        parser.add_argument(f"--{name}", type=int, default=default)


def synthetic(arguments: argparse.Namespace) -> Frames:
    random = np.random.default_rng(0)
    labels = random.integers(arguments.states, size=arguments.frames, dtype=np.int32)
    means = random.standard_normal((arguments.states, arguments.dim), np.float32) / 2
    rows = means[labels] + random.standard_normal((arguments.frames, arguments.dim), np.float32)
    return Frames.of(rows, labels, arguments.states)


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_step_arguments(parser, jobs=["sweep", "gradient"])
    arguments = parser.parse_args()
    frames = synthetic(arguments)
    # The start at zero is our slowest case: flat posteriors give the least sparse errors.
    options = FitOptions(sweeps=1, rate=1, start="zero", threads=1)
    start, objective, method, schedule = prepare(frames, None, options)
    if arguments.job == "sweep":
        seconds = timed(lambda: list(method(objective, start.parameters, schedule).advance(0, 1)))
    else:
        seconds = timed(lambda: objective.evaluate(start.parameters.astype(np.float64)))
    print(json.dumps({"rate": len(frames) / seconds}))


if __name__ == "__main__":
    main()
