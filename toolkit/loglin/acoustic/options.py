"""The options of the acoustic model's commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loglin.io.checkpoint import checkpoint_option
from loglin.optim.methods import OPTIMIZERS
from loglin.runtime.memory import check_temp_dir, memory_budget, memory_option
from loglin.runtime.options import Options, inherited, option, seed_option, threads_option

STOCHASTIC_SWEEPS = 3
BATCH_SWEEPS = 50
SYNC_STEPS = 32
SINGLE_RPROP = "rprop-float32"


@dataclass(frozen=True)
class FitOptions(Options):
    """The model and its optimisation, on any labelled frames."""

    optimizer: str = option("sgd", "The optimiser.", choices=list(OPTIMIZERS))
    sweeps: float | None = option(
        None,
        f"Passes over the data; may be a fraction. "
        f"[default: {STOCHASTIC_SWEEPS}; {BATCH_SWEEPS} for rprop and lbfgs]",
        minimum=0,
        maximum=1e6,
    )
    alpha: float = option(
        1e-5, "Weight of the squared distance of the weights from the start.", minimum=0, maximum=1e6
    )
    order: int = option(2, "Order of the polynomial features.", minimum=1, maximum=2)
    clusters: int = option(
        0, "Add soft assignments to this many clusters as features.", minimum=0, maximum=8192
    )
    normalise: bool = option(True, "Give each feature zero mean and unit variance.")
    start: str = option(
        "gaussians", "Start from a Gaussian for each state, or from zero.", choices=["gaussians", "zero"]
    )
    batch_size: int = option(2048, "Frames in a mini-batch.", minimum=1, maximum=2**20)
    schedule: str = option(
        "linear", "The rate falls linearly, or as tau / (tau + t).", choices=["linear", "inverse"]
    )
    rate: float | None = option(
        None, "The first rate. [default: tuned on a subsample]", above=0, maximum=1e30
    )
    exact: bool = option(False, "Give sgd exact float32 gradients in place of 8-bit sampled ones.")
    early_stopping: bool = option(True, "Keep, and shrink towards the start, what is best on held-out data.")
    threads: int = threads_option()
    seed: int = seed_option()


@dataclass(frozen=True)
class TrainOptions(FitOptions):
    """Adds what is particular to speech, and to long runs."""

    warps: bool = option(
        True, "Simulate more speakers, where the features are MFCCs of a known configuration."
    )
    mfcc_config: Path | None = option(
        None, "That configuration. [default: conf/mfcc.conf in DATA or its egs directory]"
    )
    lda_dim: int | None = option(
        None, "Estimate an LDA to this dimension, in place of ALI_DIR's features.", minimum=1
    )
    lda_context: int = option(4, "Frames spliced on either side for that LDA.", minimum=0, maximum=50)
    memory: str | None = memory_option()
    temp_dir: Path | None = option(None, "Where frames that do not fit in memory go. [default: MODEL_DIR]")
    checkpoint_minutes: float = checkpoint_option()
    sync_steps: int = option(
        SYNC_STEPS, "Steps of default sgd between the averagings of MPI ranks.", minimum=1, maximum=2**20
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        memory_budget(self.memory)
        check_temp_dir(self.temp_dir)


# These belong to the machine, so a run may resume with others.
MACHINE_OPTIONS = ("threads", "memory", "temp_dir", "checkpoint_minutes")


@dataclass(frozen=True)
class ThreadOptions(Options):
    threads: int = threads_option()


@dataclass(frozen=True)
class ForwardOptions(ThreadOptions):
    quick: bool = option(
        False, "Use 8-bit products: three times as fast, and within about 0.1 of the exact scores."
    )


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "start": "zero",
        "sweeps": 10,
        "batch_size": 4500,
        "schedule": "inverse",
        "exact": True,
        "early_stopping": False,
        "warps": False,
    }
}


@dataclass(frozen=True)
class CompareOptions(ThreadOptions):
    optimizers: tuple[str, ...] = option(
        (*OPTIMIZERS, SINGLE_RPROP), "The optimisers to compare.", choices=[*OPTIMIZERS, SINGLE_RPROP]
    )
    sweeps: float = option(PRESETS["paper"]["sweeps"], "Sweeps of the stochastic ones.", above=0, maximum=1e6)
    iterations: int = option(100, "Iterations of the batch ones.", minimum=1)
    frames: int | None = option(None, "Train on so many frames, evenly spaced. [default: all]", minimum=1)
    utterances: int | None = option(
        None, "Decode so many utterances, evenly spaced. [default: all]", minimum=1
    )
    alpha: float = inherited(TrainOptions, "alpha")
    batch_size: int = inherited(TrainOptions, "batch_size", PRESETS["paper"]["batch_size"])
    lda_dim: int | None = inherited(TrainOptions, "lda_dim")
    seed: int = seed_option()
