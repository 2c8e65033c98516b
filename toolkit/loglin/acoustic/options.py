"""The options of `am train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loglin.io.checkpoint import checkpoint_option
from loglin.linear.options import SYNC_STEPS, FitOptions
from loglin.runtime.memory import check_temp_dir, memory_budget, memory_option
from loglin.runtime.options import option


@dataclass(frozen=True)
class TrainOptions(FitOptions):
    """The options of `train`: those of any classifier, and what is particular to speech and to long runs.

    Examples
    --------
    >>> import loglin
    >>> loglin.TrainOptions(sweeps=0.5, lda_dim=20, memory="2G").sweeps
    0.5
    """

    adapt: bool | None = option(
        None, "Estimate an fMLLR transform for each speaker. [default: only if the --initial model did]"
    )
    warps: bool = option(
        True, "Augment the data with simulated speakers. This needs fMLLR, or MFCCs of a known configuration."
    )
    mfcc_config: Path | None = option(
        None, "The configuration of DATA's MFCCs. [default: conf/mfcc.conf in DATA or its egs directory]"
    )
    lda_dim: int | None = option(
        None, "Estimate an LDA to this dimension, in place of ALI_DIR's features.", minimum=1
    )
    lda_context: int = option(4, "Splice this many frames on each side for `lda_dim`.", minimum=0, maximum=50)
    memory: str | None = memory_option()
    temp_dir: Path | None = option(
        None, "Cache the frames here if they do not fit in memory. [default: MODEL_DIR]"
    )
    checkpoint_minutes: float = checkpoint_option()
    sync_steps: int = option(
        SYNC_STEPS, "MPI ranks average their weights after this many sgd steps.", minimum=1, maximum=2**20
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        memory_budget(self.memory)
        check_temp_dir(self.temp_dir)


# These belong to the machine, so a run may resume with others.
MACHINE_OPTIONS = ("threads", "memory", "temp_dir", "checkpoint_minutes")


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
