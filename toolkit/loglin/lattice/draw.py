"""A lattice as a Graphviz drawing."""

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from loglin.errors import LoglinError
from loglin.io.files import PathLike, atomic_file
from loglin.io.text import decode, encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lattice.lattice import Lattice
from loglin.lattice.paths import best_path, posteriors, prune

IMAGE_SUFFIXES = (".svg", ".pdf", ".png")
MAX_IMAGE_ARCS = 1000  # Graphviz takes minutes over more
BEST_COLOUR = "#1769c4"


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def to_dot(
    key: str,
    lattice: Lattice,
    words: Sequence[object],
    weights: tuple[float, float],
    beam: float,
    costs: bool = False,
) -> str:
    """Arcs show their words and their posteriors among the paths drawn. The best path is blue."""
    lattice = prune(lattice, beam, *weights)
    best = set(best_path(lattice, *weights).arcs.tolist())
    lines = [
        f"digraph lattice {{ label={_quoted(key)}; labelloc=t; rankdir=LR; ranksep=0.2; fontname=Helvetica",
        "node [shape=circle, fontname=Helvetica, fontsize=9, width=0.3, margin=0]",
        "edge [fontname=Helvetica, fontsize=11, arrowsize=0.6, color=gray45]",
        f'{lattice.num_states} [shape=doublecircle, label=""]',
    ]
    for index, (arc, posterior) in enumerate(zip(lattice.arcs(), posteriors(lattice, *weights), strict=True)):
        label = [f"{words[arc.word]} {posterior:.2f}" if arc.word else f"{posterior:.2f}"]
        if costs:
            label.append(f"{arc.graph:.2f}, {arc.acoustic:.2f}, {len(arc.transition_ids)}")
        style = f"penwidth={0.5 + 2.5 * posterior:.2f}" + ("" if arc.word else ", style=dashed")
        if index in best:
            style += f', color="{BEST_COLOUR}", fontcolor="{BEST_COLOUR}", weight=10'
        lines.append(f"{arc.source} -> {arc.target} [label={_quoted(*label)}, {style}]")
    return "\n  ".join(lines) + "\n}\n"


@dataclass(frozen=True)
class Drawing:
    """A lattice in Graphviz's DOT language. A notebook shows it as an image."""

    dot: str = field(repr=False)

    def image(self, image_format: str) -> bytes:
        if not shutil.which("dot"):
            raise LoglinError(
                f"drawing {image_format} needs Graphviz's dot on PATH; install Graphviz, or write a .dot file"
            )
        if (arcs := self.dot.count(" -> ")) > MAX_IMAGE_ARCS:
            raise LoglinError(
                f"{arcs:,} arcs are too many to lay out (at most {MAX_IMAGE_ARCS:,}): lower `beam`"
            )
        done = subprocess.run(["dot", f"-T{image_format}"], input=encode(self.dot), capture_output=True)
        if done.returncode:
            raise LoglinError(f"dot failed: {decode(done.stderr).strip()}")
        return done.stdout

    def save(self, path: PathLike) -> None:
        """Writes an image if the name ends in .svg, .pdf or .png, and otherwise the DOT text."""
        check_file(path, [Format.DRAWING])
        suffix = Path(path).suffix.lower()
        with atomic_file(path) as file:
            file.write(self.image(suffix[1:]) if suffix in IMAGE_SUFFIXES else encode(self.dot))

    def _repr_svg_(self) -> str | None:
        with suppress(LoglinError):  # the notebook then shows the plain repr
            return decode(self.image("svg"))
        return None
