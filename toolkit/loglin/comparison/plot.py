"""The comparison's figure: the objective against sweeps and against time."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from loglin.comparison.options import OTHER_PRECISIONS

if TYPE_CHECKING:
    from loglin.comparison.experiment import Point


def plot(points: Sequence[Point], path: Path) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplots(2, 2, sharey="row")
    for normalised, row in zip((True, False), panels, strict=True):
        shown = [point for point in points if point.normalised == normalised]
        for name, curve in groupby(shown, lambda point: point.optimizer):
            sweeps, seconds, values = np.array([(p.sweep, p.cpu_seconds, p.objective) for p in curve]).T
            style = "x--" if name in OTHER_PRECISIONS else "o-"
            for panel, places in zip(row, (sweeps, seconds), strict=True):
                panel.semilogx(places, values, style, markersize=3, label=name)
        if shown:  # the first points of the batch methods would squeeze all the rest into a line
            lowest, high = np.quantile([point.objective for point in shown], [0, 0.8])
            margin = (high - lowest) / 20 + 1e-3
            row[0].set_ylim(lowest - margin, high + margin)
        row[0].set_ylabel(f"objective, {'normalised' if normalised else 'unnormalised'} features")
        for panel, label in zip(row, ("sweeps", "CPU seconds"), strict=True):
            panel.set_xlabel(label)
            panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            panel.grid(alpha=0.3)
    panels[0, 1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "loglin"}):
        figure.savefig(path, metadata={"Date": None})
