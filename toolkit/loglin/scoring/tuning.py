"""Choosing the weights of a mixture of language models by the word errors on dev lattices."""

import itertools
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loglin.kaldi.symbols import SymbolTable
from loglin.lattice.archive import Keyed
from loglin.lattice.lattice import Lattice
from loglin.lattice.rescore import Rescorer
from loglin.scoring.sweep import DEFAULTS, SweepOptions, sweep_lattices
from loglin.scoring.wer import Transcripts

log = logging.getLogger(__name__)

STEPS = 10  # Weights are multiples of 1 / STEPS. A dev set of the usual size cannot tell finer ones apart.

Weights = tuple[float, ...]
_Shares = tuple[int, ...]


class Tuned(NamedTuple):
    weights: Weights
    errors: dict[Weights, int]  # of each mixture tried, at its own best LM weight and penalty


def tune_weights(
    rescorer: Rescorer,
    lattices: Iterable[Keyed],
    references: Transcripts,
    symbols: SymbolTable,
    options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] = (),
    source: object = "lattices",
) -> Tuned:
    """Expands the lattices once, under the rescorer's own weights, and tries other weights on those arcs.

    Weight moves between two models at a time, for as long as that removes errors; with two models, that is
    every mixture. Of equally good mixtures the most even wins.
    """
    count = len(rescorer.replacement.new)
    if count == 1:
        return Tuned((1.0,), {})
    expansions = list(rescorer.expand_all(((key, _without_ids(each)) for key, each in lattices), source))
    # Whoever scores the result names the utterances that only one side has; here it would be once a mixture.
    expansions = [(key, each) for key, each in expansions if key in references and each.lattice.num_states]
    present = {key: references[key] for key, _ in expansions} or references
    errors: dict[Weights, int] = {}

    def badness(shares: _Shares) -> tuple[int, int]:
        weights = _weights(shares)
        if weights not in errors:
            rescored = ((key, rescorer.rescored(each, weights)) for key, each in expansions)
            sweep = sweep_lattices(rescored, present, symbols, options, ignore=ignore, source=source)
            errors[weights] = min(scores.total.errors for scores in sweep.values())
            log.info("weights %s: %d errors", ",".join(map(str, weights)), errors[weights])
        return errors[weights], sum(share**2 for share in shares)

    shares = tuple((STEPS + model) // count for model in range(count))
    while (better := min(_moves(shares), key=badness)) != shares:
        shares = better
    return Tuned(_weights(shares), errors)


def _weights(shares: _Shares) -> Weights:
    return tuple(share / STEPS for share in shares)


def _moves(shares: _Shares) -> Iterator[_Shares]:
    yield shares
    for giver, taker in itertools.permutations(range(len(shares)), 2):
        for amount in range(1, shares[giver] + 1):
            moved = list(shares)
            moved[giver] -= amount
            moved[taker] += amount
            yield tuple(moved)


def _without_ids(lattice: Lattice) -> Lattice:
    """Transition-ids are most of a lattice's memory, and tuning has no use for them."""
    return replace(
        lattice, id_start=np.zeros_like(lattice.id_start), transition_ids=lattice.transition_ids[:0]
    )
