"""Whether a language model is the one inside a decoding graph."""

from contextlib import suppress

import numpy as np

from loglin.decode.decoder import DeadEndError, Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.errors import InputError
from loglin.lattice.lattice import Lattice
from loglin.lattice.old_model import check_paths
from loglin.lattice.path_sample import LATTICES, PathSample
from loglin.lattice.replacement import Replacement

FRAMES, NOISE = 50, 1.5  # of a lattice, and the deviation of its log-likelihoods: about three words
SCALE = 1.0
SEARCH = SearchOptions(beam=15, lattice_beam=5, max_active=300, min_active=100, acoustic_scale=SCALE)


def _lattices_of_noise(graph: Graph) -> list[Lattice]:
    random, decoder, results = np.random.default_rng(0), Decoder(graph, SEARCH), []
    for _ in range(LATTICES):
        noise = NOISE * random.standard_normal((FRAMES, graph.num_pdfs), np.float32)
        with suppress(DeadEndError):
            results.append(decoder.decode(noise))
    return [result.lattice for result in results if result.best.complete]


def check_old_model(graph: Graph, replacement: Replacement) -> None:
    """One recording's lattice is too little evidence, but any lattices of the graph hold its model."""
    sample = PathSample(_lattices_of_noise(graph), replacement.words, SCALE)
    try:
        check_paths(replacement, sample, graph.name)
    except InputError as error:
        cause = (
            "was not made with `old_lm`: they give different costs to the same paths; give the G.fst of "
            "the lang directory that it was made from (`check_old_lm=False` skips this check)"
        )
        raise InputError(graph.name, cause) from error
