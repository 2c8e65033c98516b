"""Table 2 and Figure 1 of Wiesler et al. (2013) on any data: every optimiser, from zero, on one objective."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import PRESETS, TrainOptions
from loglin.acoustic.training_data import Sources, TrainingData
from loglin.comparison.options import OTHER_PRECISIONS, CompareOptions
from loglin.comparison.precision import in_precision
from loglin.comparison.wer import word_error_rate
from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.outputs import Kind, check_directory, new_directory
from loglin.kaldi.record import Record
from loglin.linear.classifier import Classifier
from loglin.linear.objective import CrossEntropy
from loglin.linear.training import prepare, with_parameters
from loglin.optim.base import BatchOptimizer, Optimizer, Schedule
from loglin.optim.descent import Descent, DivergenceError
from loglin.runtime.extras import extra
from loglin.runtime.parallel import single_threaded_blas

log = logging.getLogger(__name__)

POINTS = 10  # on each curve
MEASURED_FRAMES = 1 << 17  # evenly spaced, and the same for every point
COMPARISON = Kind("a comparison of optimisers", "points.jsonl", ("points.jsonl", "table.md", "objective.svg"))
_Prepared = tuple[Classifier, CrossEntropy, type[Optimizer], Schedule]


@dataclass(frozen=True)
class Point:
    """`cpu_seconds` count the steps alone: not the tuning of rates, nor these measurements."""

    optimizer: str
    normalised: bool
    rate: float
    tau: float | None  # as a share of the run
    sweep: float
    cpu_seconds: float
    objective: float
    in_table: bool
    wer: float | None = None


def compare_optimizers(
    data: PathLike,
    ali_dir: PathLike,
    output_dir: PathLike,
    options: CompareOptions | None = None,
    *,
    dev_data: PathLike | None = None,
    graph_dir: PathLike | None = None,
    transform_dir: PathLike | None = None,
) -> str:
    """Run the optimisers from zero, with and without normalisation, as `loglin am compare` does.

    Parameters
    ----------
    data, ali_dir : path
        The training data and its alignments.
    output_dir : path
        Where table.md, objective.svg and points.jsonl go.
    options : CompareOptions, optional
        The optimisers, and how long each runs.
    dev_data, graph_dir : path, optional
        Data to decode for the WER columns, and the graph to decode it with.
    transform_dir : path, optional
        The dev data's fMLLR transforms.

    Returns
    -------
    str
        The table, in Markdown.

    Examples
    --------
    >>> import loglin
    >>> options = loglin.CompareOptions(optimizers=("lbfgs",), iterations=2, frames=500, lda_dim=3)
    >>> "| lbfgs | 2 |" in loglin.compare_optimizers("data/train", "exp/tri2b_ali", "exp/compare", options)
    True
    """
    if (dev_data is None) != (graph_dir is None):
        raise LoglinError("give both `dev_data` and `graph_dir`, or neither")
    sources, options = Sources(data, ali_dir), options or CompareOptions()
    wer = (
        word_error_rate(dev_data, graph_dir, ali_dir, transform_dir, options)
        if dev_data and graph_dir
        else None
    )
    with extra("plot"):
        from loglin.comparison.plot import plot
    check_directory(output_dir, COMPARISON, sources.directories())
    own = {name: getattr(options, name) for name in ("alpha", "batch_size", "lda_dim", "threads", "seed")}
    paper = TrainOptions(**PRESETS["paper"] | own)
    training = TrainingData.read(sources, paper)
    if dev_data is not None:
        if training.pipeline.fmllr and transform_dir is None:
            raise InputError(ali_dir, "is of a system with fMLLR, so `dev_data` needs its `transform_dir`")
        training.pipeline.read_transforms(DataDir(dev_data), transform_dir)  # fails now, if it will
    frames = training.train
    if options.frames:
        frames = frames.subset(frames.evenly_spaced(options.frames).indices)

    def measure(classifier: Classifier) -> float | None:
        model = AcousticModel(classifier, training.pipeline, training.transitions, Path(ali_dir))
        return wer(model) if wer else None

    @cache
    def prepared(optimizer: str, normalise: bool) -> _Prepared:
        settings = replace(paper, optimizer=optimizer, normalise=normalise, sweeps=options.sweeps)
        return prepare(frames, None, settings)

    points: list[Point] = []
    with new_directory(output_dir, COMPARISON, Record()) as scratch, single_threaded_blas():
        for name in options.optimizers:
            optimizer, _, bits = name.partition("-float")
            for normalise in (True,) if bits else (True, False):
                try:
                    points.extend(_curve(name, bits, prepared(optimizer, normalise), options, measure))
                except DivergenceError as error:
                    log.warning("%s: %s", name, error)
        (scratch / "points.jsonl").write_text("".join(json.dumps(asdict(point)) + "\n" for point in points))
        (scratch / "table.md").write_text(table(points))
        plot(points, scratch / "objective.svg")
    return table(points)


def _curve(
    name: str,
    bits: str,
    prepared: _Prepared,
    options: CompareOptions,
    measure_wer: Callable[[Classifier], float | None],
) -> Iterator[Point]:
    start, objective, method, schedule = prepared
    stops = [options.sweeps * (point + 1) / POINTS for point in range(POINTS)]
    if issubclass(method, BatchOptimizer):
        stops = [math.ceil(options.iterations * (point + 1) / POINTS) for point in range(POINTS)]
        schedule = replace(schedule, tau=None)  # they have no use for it
    method, minimised = in_precision(f"float{bits}", method, objective) if bits else (method, objective)
    spent, resumed = 0.0, time.process_time()
    descent = Descent(method, minimised, start.parameters, schedule)
    for sweep, parameters in descent.through(sorted(set(stops))):
        classifier = with_parameters(start, parameters, objective.frames)
        spent += time.process_time() - resumed
        in_table = sweep in (stops[POINTS // 2 - 1], stops[-1])
        value = objective.value(classifier.parameters, objective.evenly_spaced(MEASURED_FRAMES))
        point = Point(
            name, start.feature_map.normalised, schedule.rate, schedule.tau, sweep, spent, value, in_table
        )
        if in_table:
            point = replace(point, wer=measure_wer(classifier))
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
        missing = " | | " if name in OTHER_PRECISIONS else " | diverged | "
        halves = (both.get(normalised, missing) for normalised in (True, False))
        lines.append(f"| {name} | {sweep:g} | {' | '.join(halves)} |")
    return "\n".join(lines) + "\n"
