"""The options of the classifier and its training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loglin.errors import LoglinError
from loglin.features.maps import Clusters, FeatureMap, Linear, Quadratic, Term, term_class
from loglin.optim.methods import OPTIMIZERS
from loglin.runtime.options import Options, option, seed_option, threads_option

STOCHASTIC_SWEEPS = 3
BATCH_SWEEPS = 50
SYNC_STEPS = 32
BUILT_IN_TERMS = Linear.name, Quadratic.name, Clusters.name


@dataclass(frozen=True)
class FitOptions(Options):
    """The model and its optimisation, on any labelled frames.

    Examples
    --------
    >>> import loglin
    >>> loglin.FitOptions(optimizer="lbfgs", order=1).order
    1
    """

    optimizer: str = option("sgd", "The optimiser.", choices=list(OPTIMIZERS))
    sweeps: float | None = option(
        None,
        "The number of epochs, which may be a fraction. "
        f"[default: {STOCHASTIC_SWEEPS}; {BATCH_SWEEPS} for rprop and lbfgs]",
        minimum=0,
        maximum=1e6,
    )
    alpha: float = option(
        1e-5, "The L2 regularisation, which pulls towards the initial weights.", minimum=0, maximum=1e6
    )
    order: int = option(2, "The order of the polynomial features.", minimum=1, maximum=2)
    clusters: int = option(
        0, "Add soft assignments to this many clusters as features.", minimum=0, maximum=8192
    )
    terms: tuple[str, ...] | None = option(None, "Add the features of these Term classes of your own.")
    normalise: bool = option(True, "Give each feature zero mean and unit variance.")
    start: str = option(
        "gaussians", "Initialise from a Gaussian per state, or with zeros.", choices=["gaussians", "zero"]
    )
    batch_size: int = option(2048, "The number of frames per mini-batch.", minimum=1, maximum=2**20)
    schedule: str = option(
        "linear", "The learning rate falls linearly, or as tau / (tau + t).", choices=["linear", "inverse"]
    )
    rate: float | None = option(
        None, "The initial learning rate. [default: tuned on a subsample]", above=0, maximum=1e30
    )
    exact: bool = option(False, "Give sgd exact float32 gradients in place of 8-bit sampled ones.")
    early_stopping: bool = option(
        True, "Keep the weights with the lowest validation loss, and shrink them towards the initial ones."
    )
    threads: int = threads_option()
    seed: int = seed_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.terms is not None:  # stored settings give a list
            object.__setattr__(self, "terms", tuple(dict.fromkeys(self.terms)) or None)

    def feature_terms(self) -> list[Term]:
        """Not yet fitted. The polynomials come first, where the Gaussian start expects them."""
        terms: list[Term] = [Linear(), Quadratic()] if self.order == 2 else [Linear()]
        if self.clusters:
            terms.append(Clusters(np.empty((self.clusters, 0), np.float32)))
        if built_in := set(self.terms or ()).intersection(BUILT_IN_TERMS):
            raise LoglinError(f"the term '{min(built_in)}' is set by `order` or `clusters`, not by `terms`")
        return terms + [term_class(name)() for name in self.terms or ()]


def feature_settings(feature_map: FeatureMap) -> dict[str, Any]:
    """The options that made this map."""
    widths = {term.name: term.width(feature_map.dim) for term in feature_map.terms}
    return {
        "order": 2 if Quadratic.name in widths else 1,
        "clusters": widths.get(Clusters.name, 0),
        "terms": tuple(name for name in widths if name not in BUILT_IN_TERMS) or None,
        "normalise": feature_map.normalised,
    }
