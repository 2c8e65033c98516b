"""The options of `am compare`."""

from dataclasses import dataclass

from loglin.acoustic.options import PRESETS, TrainOptions
from loglin.decode.corpus import USUAL_SEARCH, DecodeOptions
from loglin.decode.decoder import SearchOptions
from loglin.optim.methods import OPTIMIZERS
from loglin.runtime.options import Options, inherited, option, seed_option, threads_option

# Each of these runs on normalised features alone, with the rates that were tuned in the usual precision.
OTHER_PRECISIONS = "sgd-float64", "slm-float64", "olbfgs-float64", "rprop-float32"
METHODS = *OPTIMIZERS, *OTHER_PRECISIONS


@dataclass(frozen=True)
class CompareOptions(Options):
    """Which optimisers to compare, for how long, and on how much of the data."""

    threads: int = threads_option()
    optimizers: tuple[str, ...] = option(METHODS, "The optimisers to compare.", choices=list(METHODS))
    sweeps: float = option(
        PRESETS["paper"]["sweeps"], "The number of epochs of the stochastic optimisers.", above=0, maximum=1e6
    )
    iterations: int = option(100, "The number of iterations of rprop and lbfgs.", minimum=1)
    frames: int | None = option(None, "Train on this many frames, evenly spaced. [default: all]", minimum=1)
    utterances: int | None = option(
        None, "Decode this many utterances, evenly spaced. [default: all]", minimum=1
    )
    beam: float = inherited(SearchOptions, "beam", USUAL_SEARCH.beam)
    lattice_beam: float = inherited(DecodeOptions, "lattice_beam")
    max_active: int = inherited(SearchOptions, "max_active", USUAL_SEARCH.max_active)
    alpha: float = inherited(TrainOptions, "alpha")
    batch_size: int = inherited(TrainOptions, "batch_size", PRESETS["paper"]["batch_size"])
    lda_dim: int | None = inherited(TrainOptions, "lda_dim")
    seed: int = seed_option()
