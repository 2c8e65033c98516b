"""A picture of what `lm select` found."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike, atomic_path
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.select import Selection
from loglin.runtime.extras import extra

with extra("plot"):
    from matplotlib.figure import Figure

KEPT, DROPPED = "#1f6fb2", "#b9b9b9"


def check_plot(path: PathLike, inputs: Iterable[PathLike]) -> None:
    if Path(path).suffix not in (".png", ".svg", ".pdf"):
        raise InputError(path, "a plot's name must end in .png, .svg or .pdf")
    check_file(path, [Format.DRAWING], inputs)


def plot_selection(selection: Selection, path: PathLike) -> None:
    """Chunks in the input's order and in the new one; and, if it was chosen, what decided the threshold."""
    panels = 3 if selection.trials else 2
    figure = Figure(figsize=(4.2 * panels, 3.6), layout="constrained")
    axes = figure.subplots(1, panels)
    values, threshold = selection.perplexities, selection.threshold
    for panel, shown, label in ((axes[0], values, "as given"), (axes[1], np.sort(values)[::-1], "sorted")):
        colours = np.where(shown <= threshold, KEPT, DROPPED)
        panel.scatter(np.arange(1, len(shown) + 1), shown, s=7, c=colours)
        panel.axhline(threshold, color="black", linewidth=0.8, label=f"threshold {threshold:.0f}")
        panel.set(xlabel=f"chunk, {label}", ylabel="in-domain perplexity of the chunk's bigram")
    axes[1].legend(frameon=False)
    if selection.trials:
        axes[2].plot(list(selection.trials), list(selection.trials.values()), ".-", color=KEPT)
        axes[2].axvline(len(selection.order), color="black", linewidth=0.8)
        axes[2].set(xlabel="best chunks kept", ylabel="in-domain perplexity of their bigram")
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=130)
