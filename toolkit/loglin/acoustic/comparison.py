"""Table 2 and Figure 1 of Wiesler et al. (2013) on any data: every optimiser, from zero, on one objective."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from loglin.acoustic.fitting import Run
from loglin.acoustic.material import Material, Sources
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import PRESETS, SINGLE_RPROP, CompareOptions, TrainOptions
from loglin.io.files import PathLike
from loglin.kaldi.outputs import Kind, check_directory, new_directory
from loglin.kaldi.record import Record
from loglin.optim.base import BatchOptimizer
from loglin.optim.rprop import SinglePrecisionRprop
from loglin.optim.run import DivergenceError
from loglin.runtime.extras import extra
from loglin.runtime.parallel import single_threaded_blas

log = logging.getLogger(__name__)

WordErrorRate = Callable[[AcousticModel], float]
POINTS = 10  # on each curve
COMPARISON = Kind("a comparison of optimisers", "points.jsonl", ("points.jsonl", "table.md", "objective.svg"))


@dataclass(frozen=True)
class Point:
    """`cpu_seconds` count the steps alone: not the tuning of rates, nor these measurements."""

    optimizer: str
    normalised: bool
    rate: float
    sweep: float
    cpu_seconds: float
    objective: float
    in_table: bool
    wer: float | None = None


def compare(
    sources: Sources,
    output_dir: PathLike,
    options: CompareOptions,
    word_error_rate: WordErrorRate | None = None,
) -> list[Point]:
    """Writes table.md, objective.svg and points.jsonl."""
    with extra("plot"):
        from loglin.acoustic.comparison_plot import plot
    check_directory(output_dir, COMPARISON, sources.directories())
    own = {name: getattr(options, name) for name in ("alpha", "batch_size", "lda_dim", "threads", "seed")}
    paper = TrainOptions(**PRESETS["paper"] | own)
    material = Material.read(sources, paper)
    if options.frames:
        material = replace(
            material, train=material.train.subset(material.train.spread(options.frames).indices)
        )
    points: list[Point] = []
    with new_directory(output_dir, COMPARISON, Record()) as scratch, single_threaded_blas():
        for name in options.optimizers:
            for normalise in (True, False):
                settings = replace(paper, optimizer=name.replace(SINGLE_RPROP, "rprop"), normalise=normalise)
                try:
                    points.extend(
                        _curve(name, material, settings, options, Path(sources.ali), word_error_rate)
                    )
                except DivergenceError as error:
                    log.warning("%s: %s", name, error)
        (scratch / "points.jsonl").write_text("".join(json.dumps(asdict(point)) + "\n" for point in points))
        (scratch / "table.md").write_text(table(points))
        plot(points, scratch / "objective.svg")
    return points


def _curve(
    name: str,
    material: Material,
    settings: TrainOptions,
    options: CompareOptions,
    system_dir: Path,
    word_error_rate: WordErrorRate | None,
) -> Iterator[Point]:
    run = Run.prepare(material.train, None, replace(settings, sweeps=options.sweeps))
    stops = [options.sweeps * (point + 1) / POINTS for point in range(POINTS)]
    if issubclass(run.method, BatchOptimizer):
        stops = [math.ceil(options.iterations * (point + 1) / POINTS) for point in range(POINTS)]
    if name == SINGLE_RPROP:
        run = replace(run, method=SinglePrecisionRprop)
    spent, resumed = 0.0, time.process_time()
    for sweep, classifier in run.models(run.descent(), sorted(set(stops))):
        spent += time.process_time() - resumed
        in_table = sweep in (stops[POINTS // 2 - 1], stops[-1])
        objective = run.objective.value(classifier.parameters)
        point = Point(name, settings.normalise, run.plan.rate, sweep, spent, objective, in_table)
        if in_table:
            model = AcousticModel(classifier, material.pipeline, material.transitions, system_dir)
            point = replace(point, wer=word_error_rate(model) if word_error_rate else None)
            log.info("%s", point)
        yield point
        resumed = time.process_time()


def table(points: Sequence[Point]) -> str:
    """In Markdown."""
    cells: dict[tuple[str, float], dict[bool, str]] = {}
    for point in points:
        if point.in_table:
            wer = "" if point.wer is None else f"{point.wer:.1f}"
            figures = f"{wer} | {point.objective:.3f} | {point.cpu_seconds:.1f}"
            cells.setdefault((point.optimizer, point.sweep), {})[point.normalised] = figures
    lines = [
        "| optimiser | sweep | WER | objective | CPU s | unnormalised: WER | objective | CPU s |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for (name, sweep), both in cells.items():
        halves = (both.get(normalised, " | diverged | ") for normalised in (True, False))
        lines.append(f"| {name} | {sweep:g} | {' | '.join(halves)} |")
    return "\n".join(lines) + "\n"
