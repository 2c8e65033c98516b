"""Composing a decoding graph, by Kaldi's recipe and with its FST algorithms.

Kaldi determinizes and minimizes the graph of transition-ids. Here that is done while an HMM is still one arc,
on a graph a third of the size, and `Hmms.expand` then gives the same sharing within the phones.
"""

import tempfile
from collections.abc import Container
from typing import Any

from loglin.errors import LoglinError
from loglin.fst.context import add_context
from loglin.fst.hmm import Hmms
from loglin.kaldi.fst import Fst, read_fst, write_vector_fst
from loglin.kernels.fst_minimize import minimize
from loglin.runtime.extras import extra

with extra("graph"):
    import kaldifst

MAX_GROWTH = 10  # of the states in determinization, which never ends on some grammars; n-grams shrink
SPARE_STATES = 10_000


def compose_graph(lexicon: Fst, grammar: Fst, hmms: Hmms, symbols: Container[int]) -> Fst:
    """`lexicon` has the disambiguation `symbols`, as L_disambig.fst does."""
    graph = _to_library(lexicon)
    kaldifst.arcsort(graph, sort_type="olabel")
    graph = kaldifst.compose(graph, _to_library(grammar))
    if not graph.num_states:
        raise LoglinError("no sentence of the grammar has a pronunciation in the lexicon")
    graph = _determinized(graph)
    graph = add_context(_minimized(graph), hmms, symbols)
    graph = _to_library(_minimized(graph))
    graph = _determinized(graph)
    graph = _minimized(graph)
    graph = hmms.expand(graph)
    return _minimized(graph)


def _minimized(fst: Fst) -> Fst:
    """The library's `minimize_encoded` would take longer than all the other steps together."""
    return Fst.from_kernel(minimize(fst))


def _determinized(graph: Any) -> Fst:
    """In the log semiring, so that a shared arc has the probability of all the words behind it."""
    try:
        kaldifst.determinize_star(
            graph, max_states=MAX_GROWTH * graph.num_states + SPARE_STATES, use_log=True
        )
    except RuntimeError as error:
        raise LoglinError(
            "the lexicon and the grammar cannot be determinized; one of them lacks disambiguation symbols"
            f" ({str(error).rpartition('[E] ')[2].strip()})"
        ) from error
    return _from_library(graph)


def _to_library(fst: Fst) -> Any:
    """Files are the library's only way to take or give many arcs at once."""
    with tempfile.NamedTemporaryFile() as file:
        write_vector_fst(fst, file)
        file.flush()
        return kaldifst.StdVectorFst.read(file.name)


def _from_library(graph: Any) -> Fst:
    with tempfile.NamedTemporaryFile() as file:
        if not graph.write(file.name):
            raise LoglinError(f"cannot write {file.name}; set TMPDIR to a directory with more room")
        return read_fst(file.name)
