"""One path for each word sequence."""

import logging

from loglin.errors import LoglinError
from loglin.kernels.determinize import Determinizer
from loglin.lattice.lattice import Lattice, LatticeError

MAX_PENDING = 4000
SPARE_WORK = 30_000_000  # about half a second
log = logging.getLogger(__name__)


def determinize(
    lattice: Lattice,
    beam: float = float("inf"),
    acoustic_scale: float = 0.1,
    *,
    max_pending: int = MAX_PENDING,
    spare_work: int = SPARE_WORK,
    name: str = "lattice",
) -> Lattice:
    """Keep every word sequence within `beam` of the best once, with the costs and alignment of its best path.

    Paths are compared by graph cost plus `acoustic_scale` times acoustic cost. In the result only final
    weights have word 0. The beam narrows for a stretch where more than `max_pending` states are open at once,
    or where the work outruns the input by `spare_work` steps. A warning then gives `name`. The best path
    always stays.
    """
    result, narrowest_beam = determinize_quietly(lattice, beam, acoustic_scale, max_pending, spare_work)
    if narrowest_beam < beam:
        warn_of_narrowing(name, narrowest_beam)
    return result


def warn_of_narrowing(name: str, beam: float) -> None:
    log.warning(
        "%s: the lattice is too dense to determinize in full, so its beam was narrowed to %.1f in places",
        name,
        beam,
    )


def determinize_quietly(
    lattice: Lattice,
    beam: float,
    acoustic_scale: float,
    max_pending: int = MAX_PENDING,
    spare_work: int = SPARE_WORK,
) -> tuple[Lattice, float]:
    """Also returns the narrowest beam that was used."""
    if not (beam >= 0 and 0 <= acoustic_scale < float("inf") and max_pending >= 1):
        raise LoglinError(
            "determinization needs a beam and an acoustic scale of at least 0, and a limit of at least one "
            "state"
        )
    if not lattice.num_states:
        return lattice, beam
    kernel = Determinizer()
    result = Lattice(*kernel.run(lattice, beam, acoustic_scale, max_pending, spare_work))
    if not result.num_states:
        raise LatticeError("the costs of the best path are so large that rounding hides the beam")
    return result, kernel.narrowest_beam
