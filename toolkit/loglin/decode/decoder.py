"""Beam search on log-likelihoods, whole or in chunks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from loglin.decode.graph import Graph
from loglin.decode.incremental import LatticePieces
from loglin.errors import LoglinError
from loglin.kernels.search import Search
from loglin.lattice.determinize import determinize
from loglin.lattice.lattice import Lattice
from loglin.lattice.paths import BestPath
from loglin.runtime.arrays import Floats
from loglin.runtime.options import Options, option

CHUNK_FRAMES = 256  # searched at once: few enough to stay in cache, and for Ctrl-C to be heard
HELD_FRAMES = 4096  # at which the earlier ones are determinized and freed; most utterances have fewer
UNSETTLED_FRAMES = 256  # the latest, whose paths the future has yet to prune
MAX_COUNT = 2**31 - 1
MAX_BEAM = 1e9
MAX_LOG_LIKELIHOOD = 1e20  # far from overflow, and further from any model's output
USUAL_SCALE = 0.1


@dataclass(frozen=True)
class SearchOptions(Options):
    """The options of Kaldi's `latgen-faster-mapped`, with its meanings and defaults."""

    beam: float = option(
        16.0, "The decoding beam. A wider beam is slower and more accurate.", above=0, maximum=MAX_BEAM
    )
    lattice_beam: float = option(
        10.0, "The lattice keeps the paths within this cost of the best.", minimum=0, maximum=MAX_BEAM
    )
    max_active: int = option(
        MAX_COUNT, "Keep at most this many active states per frame.", minimum=1, maximum=MAX_COUNT
    )
    min_active: int = option(
        200, "Keep at least this many active states per frame.", minimum=0, maximum=MAX_COUNT
    )
    acoustic_scale: float | None = option(
        None,
        "The scale of the acoustic log-likelihoods. [default: 0.1, or 1 for a chain model]",
        minimum=1e-4,
        maximum=1e4,
    )
    determinize: bool = option(True, "Keep only the best alignment of each word sequence.")

    def resolved(self) -> Self:
        """With values for the beams, which a subclass may leave to the model."""
        return self


class DeadEndError(LoglinError):
    """No path of the graph can take another frame."""


@dataclass(frozen=True, eq=False)
class Result:
    best: BestPath
    lattice: Lattice


class Decoder:
    """A beam search that decodes one utterance after another, whole or in chunks.

    Give each thread its own; they can share the graph.

    Parameters
    ----------
    graph : Graph
        The graph to search.
    options : SearchOptions, optional
        The beams and the acoustic scale.

    Examples
    --------
    >>> import loglin
    >>> model = loglin.AcousticModel.load("exp/loglin")
    >>> key, features = next(model.pipeline.read(loglin.DataDir("data/dev")))
    >>> graph = loglin.Graph.from_directory("exp/tri2b/graph", model.transitions)
    >>> decoder = loglin.Decoder(graph, loglin.SearchOptions(beam=13, lattice_beam=6))
    >>> result = decoder.decode(model.log_likelihoods(features))
    >>> len(result.best.alignment) == len(features)
    True
    """

    def __init__(self, graph: Graph, options: SearchOptions | None = None) -> None:
        self.graph, self.options = graph, (options or SearchOptions()).resolved()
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
        self.restart()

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
        while len(scores):
            try:
                count = CHUNK_FRAMES
                if self.options.determinize:
                    if self._search.frames_held == HELD_FRAMES:
                        self._pieces.add(*self._search.cut(HELD_FRAMES // 2, HELD_FRAMES - UNSETTLED_FRAMES))
                    count = min(count, HELD_FRAMES - self._search.frames_held)
                chunk, scores = np.require(scores[:count], np.float32, ("C", "ALIGNED")), scores[count:]
                taken = self._search.advance(chunk)
                self.frames += taken
                if taken < len(chunk):
                    raise DeadEndError(f"no path of the graph continues at frame {self.frames}")
            except DeadEndError, MemoryError:
                self.restart()
                raise

    def accept_features(self, features: Floats, scorer: Callable[[Floats], Floats]) -> None:
        """Score and search by chunks, so that a long utterance's log-likelihoods never exist at once."""
        for first in range(0, len(features), CHUNK_FRAMES):
            self.accept(scorer(features[first : first + CHUNK_FRAMES]))

    def partial(self) -> BestPath:
        """The best path so far, wherever it ends. Later frames may change any part of it."""
        return self._best_path(complete=False)

    def best(self) -> BestPath:
        """The best path if the utterance ended here: a complete one if there is any, else the partial one."""
        return self._best_path(self._search.reached_final())

    def finish(self, name: str = "lattice") -> Result:
        """End the utterance and get ready for the next. `name` stands for it in warnings."""
        best, pieces = self.best(), self._pieces
        try:
            arrays, entries = self._search.take_lattice(best.complete)
        finally:
            self.restart()
        if entries:
            return Result(best, pieces.finish(arrays, entries, name))
        lattice = Lattice(*arrays)
        if self.options.determinize:
            lattice = determinize(lattice, self.options.lattice_beam, self.acoustic_scale, name=name)
        return Result(best, lattice)

    def restart(self) -> None:
        """Forget the frames accepted so far."""
        self._search.restart()
        self._pieces = LatticePieces(self.options.lattice_beam, self.acoustic_scale)
        self.frames = 0

    def _best_path(self, complete: bool) -> BestPath:
        cost, origin, arcs = self._search.best_path(complete)
        arcs = np.concatenate([*self._pieces.path_to(origin), arcs])
        labels, words, weights = arcs[:, 0], arcs[:, 1], arcs[:, 2].view(np.float32)
        last_state = arcs[-1, 3] if len(arcs) else self.graph.start
        graph_cost = weights.sum(dtype=np.float64) + (self.graph.finals[last_state] if complete else 0)
        # As a lattice: an arc for each word, then a final weight with the costs and the alignment.
        words, labels = np.append(words[words != 0], np.int32(0)), labels[labels != 0]
        states, is_last = np.arange(len(words) + 1, dtype=np.int32), words == 0
        graph, acoustic = np.where(is_last, [[graph_cost], [(cost - graph_cost) / self.acoustic_scale]], 0)
        id_start = np.append(np.zeros_like(words), np.int32(len(labels)))
        lattice = Lattice(states, words, states[1:], graph, acoustic, id_start, labels)
        return BestPath(lattice, states[:-1], cost, complete)

    def _check(self, scores: np.ndarray) -> None:
        self.graph.check_scores(scores)
        if len(scores) and not float(scores.max()) <= MAX_LOG_LIKELIHOOD:
            frame = self.frames + int(np.argmin(scores.max(axis=1).astype(float) <= MAX_LOG_LIKELIHOOD))
            raise LoglinError(
                f"frame {frame} has a log-likelihood that is NaN or above {MAX_LOG_LIKELIHOOD:g}"
            )
