"""Beam search on log-likelihoods, whole or in chunks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from loglin.decode.graph import Graph
from loglin.errors import LoglinError
from loglin.kernels.search import Search
from loglin.lattice.determinize import determinize
from loglin.lattice.lattice import Lattice
from loglin.runtime.arrays import Ints
from loglin.runtime.options import Options, option

CHUNK_FRAMES = 256  # searched at once: few enough to stay in cache, and for Ctrl-C to be heard
MAX_COUNT = 2**31 - 1
MAX_BEAM = 1e9
MAX_LOG_LIKELIHOOD = 1e20  # far from overflow, and further from any model's output
USUAL_SCALE = 0.1


@dataclass(frozen=True)
class SearchOptions(Options):
    """The options of Kaldi's `latgen-faster-mapped`, with its meanings and defaults."""

    beam: float = option(16.0, "Keep tokens within this cost of the frame's best.", above=0, maximum=MAX_BEAM)
    lattice_beam: float = option(
        10.0, "Keep paths within this cost of the best.", minimum=0, maximum=MAX_BEAM
    )
    max_active: int = option(MAX_COUNT, "Narrow the beam to this many tokens.", minimum=1, maximum=MAX_COUNT)
    min_active: int = option(200, "Widen the beam to this many tokens.", minimum=0, maximum=MAX_COUNT)
    acoustic_scale: float | None = option(
        None,
        "Weight of the log-likelihoods. [default: 0.1, or 1 for a chain model]",
        minimum=1e-4,
        maximum=1e4,
    )
    determinize: bool = option(True, "Keep only the best alignment of each word sequence.")


class DeadEndError(LoglinError):
    """No path of the graph can take another frame."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A path through the graph. It is complete if it ends in a final state."""

    words: Ints
    alignment: Ints  # the input label, or transition-id, of each frame
    cost: float  # graph cost less the scaled log-likelihoods
    complete: bool


@dataclass(frozen=True, eq=False)
class Result:
    best: Hypothesis
    lattice: Lattice


class Decoder:
    """Decodes one utterance after another. Give each thread its own; they can share the graph."""

    def __init__(self, graph: Graph, options: SearchOptions | None = None) -> None:
        self.graph, self.options = graph, options or SearchOptions()
        self.acoustic_scale = self.options.acoustic_scale or (1.0 if graph.is_chain else USUAL_SCALE)
        self._search = Search(
            graph.kernel,
            graph.pdfs,
            graph.num_pdfs,
            self.options.beam,
            self.options.lattice_beam,
            self.acoustic_scale,
            min(self.options.min_active, self.options.max_active),
            self.options.max_active,
        )
        self.frames = 0

    def decode(self, log_likelihoods: ArrayLike) -> Result:
        """Decode a whole utterance: unscaled log-likelihoods, a row per frame and a column per pdf."""
        self.restart()
        self.accept(log_likelihoods)
        return self.finish()

    def accept(self, log_likelihoods: ArrayLike) -> None:
        """Search the next frames. The result does not depend on how an utterance is cut into chunks.

        A chunk with a wrong shape or a NaN is refused whole. A DeadEndError abandons the utterance.
        """
        scores = np.asarray(log_likelihoods)
        self._check(scores)
        for first in range(0, len(scores), CHUNK_FRAMES):
            chunk = np.require(scores[first : first + CHUNK_FRAMES], np.float32, ("C", "ALIGNED"))
            try:
                taken = self._search.advance(chunk)
                self.frames += taken
                if taken < len(chunk):
                    raise DeadEndError(f"no path of the graph goes on at frame {self.frames}")
            except (DeadEndError, MemoryError):
                self.restart()
                raise

    def partial(self) -> Hypothesis:
        """The best path so far, wherever it ends. Later frames may change any part of it."""
        return self._best_path(complete=False)

    def best(self) -> Hypothesis:
        """The best path if the utterance ended here: a complete one if there is any, else the partial one."""
        return self._best_path(self._search.reached_final())

    def finish(self, name: str = "lattice") -> Result:
        """End the utterance and get ready for the next. `name` stands for it in warnings."""
        best = self.best()
        try:
            lattice = Lattice(*self._search.take_lattice(best.complete))
        finally:
            self.restart()
        if self.options.determinize:
            lattice = determinize(lattice, self.options.lattice_beam, self.acoustic_scale, name=name)
        return Result(best, lattice)

    def restart(self) -> None:
        """Forget the frames accepted so far."""
        self._search.restart()
        self.frames = 0

    def _best_path(self, complete: bool) -> Hypothesis:
        cost, arcs = self._search.best_path(complete)
        labels, words = arcs[:, 0], arcs[:, 1]
        return Hypothesis(words[words != 0], labels[labels != 0], cost, complete)

    def _check(self, scores: np.ndarray) -> None:
        if scores.ndim != 2 or scores.dtype.kind not in "fiu":
            raise LoglinError(
                f"log-likelihoods must be a matrix of numbers, not {scores.dtype} {scores.shape}"
            )
        if not len(scores):
            return
        width, needed = scores.shape[1], self.graph.num_pdfs
        if width < max(needed, 1) or (self.graph.has_model and width > needed):
            raise LoglinError(
                f"the log-likelihoods have {width} columns, but the graph's model has {needed} pdfs; "
                "features must first be scored, by nnet3-compute, gmm-compute-likes or `loglin am forward`"
            )
        if not float(scores.max()) <= MAX_LOG_LIKELIHOOD:
            frame = self.frames + int(np.argmin(scores.max(axis=1).astype(float) <= MAX_LOG_LIKELIHOOD))
            raise LoglinError(
                f"frame {frame} has a log-likelihood that is NaN or above {MAX_LOG_LIKELIHOOD:g}"
            )
