"""The acoustic scale that suits a set of lattices: 0.1 as a rule, and 1 for a chain model's unscaled costs.

A decoder prunes to a beam at its own scale. So the excess cost of a lattice's worst arc is about that beam
at any scale up to the decoder's, and grows in proportion above it.
"""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kernels.lattice_paths import excess_costs
from loglin.lattice.archive import Keyed, read_lattices
from loglin.lattice.lattice import Lattice
from loglin.lattice.origin import look_ahead, recorded
from loglin.lattice.paths import DEFAULT_ACOUSTIC_SCALE, CostOptions

CHAIN_SCALE = 1.0
USUAL_SCALES = 0.05, 0.2  # decoders search at anything in between, and their lattices are read at 0.1
LEAST_RIVALS = 20  # arcs off the best path; fewer are no evidence
MOST_GROWTH = 2.5  # of the excess from 0.1 to 1: under 1.5 for unscaled chain lattices, and over 5 for others
WIDEST_BEAM = 12.0  # of a chain decoding; at 0.1 it would be a beam that nobody decodes with
GMM_FRAME_COST = 15.0  # a GMM charges 30 or more for a frame, and a network about 0
log = logging.getLogger(__name__)


def shown_scale(lattices: Iterable[Lattice]) -> float:
    """The scale that the lattices' own costs show, or the usual one if they show none."""
    return _scale_of_pruning(lattices) or DEFAULT_ACOUSTIC_SCALE


def _scale_of_pruning(lattices: Iterable[Lattice]) -> float | None:
    lattices = [each for each in lattices if each.num_states and each.acoustic.any()]
    frames = sum(len(each.transition_ids) for each in lattices)
    if 0 < GMM_FRAME_COST * frames < sum(float(each.acoustic.sum()) for each in lattices):
        return DEFAULT_ACOUSTIC_SCALE
    low, high = (
        [excess_costs(each, each.costs(scale), False) for each in lattices]
        for scale in (DEFAULT_ACOUSTIC_SCALE, CHAIN_SCALE)
    )
    if sum(np.count_nonzero(excess > 1e-3) for excess in high) < LEAST_RIVALS:
        return None
    worst_low, worst_high = ([float(excess.max()) for excess in each] for each in (low, high))
    # Under a flat grammar rivals differ in acoustic cost alone, and only the size of the excess tells.
    narrow = np.count_nonzero(np.greater(worst_high, 1e-3)) >= 10 and max(worst_high) < WIDEST_BEAM
    return CHAIN_SCALE if narrow or sum(worst_high) < MOST_GROWTH * sum(worst_low) else DEFAULT_ACOUSTIC_SCALE


def known_scale(first: Iterable[Lattice], source: object) -> float | None:
    """By the record of the source's directory, or else by its first lattices, if they show one."""
    scale = recorded(source).acoustic_scale
    if scale is None:
        return _scale_of_pruning(first)
    return DEFAULT_ACOUSTIC_SCALE if USUAL_SCALES[0] <= scale <= USUAL_SCALES[1] else scale


def find_scale(lattices: Iterable[Keyed], source: object = "lattices") -> tuple[float, Iterator[Keyed]]:
    """The lattices' scale, and all of them again: a stream is read once, so a pipe will do.

    `source` is the specifier, archive or decode directory that they come from.
    """
    first, lattices = look_ahead(lattices)
    scale = known_scale(first.values(), source) or DEFAULT_ACOUSTIC_SCALE
    if scale != DEFAULT_ACOUSTIC_SCALE:
        log.info("%s: the lattices were made at an acoustic scale of about %g", source, scale)
    return scale, lattices


def check_same_scale(dev: PathLike, test: PathLike) -> None:
    """Refuses two decode directories that no one LM weight suits."""
    archives = [Path(directory, "lat.1.gz") for directory in (dev, test)]
    if all(map(Path.is_file, archives)):
        theirs, own = (known_scale(look_ahead(read_lattices(each))[0].values(), each) for each in archives)
        if theirs and own and theirs != own:
            cause = f"has lattices at an acoustic scale of {own:g} and {dev} at {theirs:g}"
            raise InputError(test, f"{cause}, so no LM weight suits both; decode them at the same scale")


def scale_for(lattice: Lattice, options: CostOptions) -> float:
    """For one lattice alone, which shows less than an archive does."""
    return options.scale if options.has_scale else shown_scale([lattice])
