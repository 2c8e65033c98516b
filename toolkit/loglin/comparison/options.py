"""The options of `am compare`."""

from dataclasses import dataclass

from loglin.acoustic.options import PRESETS, TrainOptions
from loglin.optim.methods import OPTIMIZERS
from loglin.runtime.options import Options, inherited, option, seed_option, threads_option

SINGLE_RPROP = "rprop-float32"


@dataclass(frozen=True)
class CompareOptions(Options):
    """Which optimisers to compare, for how long, and on how much of the data."""

    threads: int = threads_option()
    optimizers: tuple[str, ...] = option(
        (*OPTIMIZERS, SINGLE_RPROP), "The optimisers to compare.", choices=[*OPTIMIZERS, SINGLE_RPROP]
    )
    sweeps: float = option(
        PRESETS["paper"]["sweeps"], "The number of epochs of the stochastic optimisers.", above=0, maximum=1e6
    )
    iterations: int = option(100, "The number of iterations of rprop and lbfgs.", minimum=1)
    frames: int | None = option(None, "Train on this many frames, evenly spaced. [default: all]", minimum=1)
    utterances: int | None = option(
        None, "Decode this many utterances, evenly spaced. [default: all]", minimum=1
    )
    alpha: float = inherited(TrainOptions, "alpha")
    batch_size: int = inherited(TrainOptions, "batch_size", PRESETS["paper"]["batch_size"])
    lda_dim: int | None = inherited(TrainOptions, "lda_dim")
    seed: int = seed_option()
