"""The options of the step scripts, under the names that Kaldi's scripts give them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loglin.errors import LoglinError
from loglin.recipe.options import shell_words
from loglin.runtime.options import Options, flag, inherited, option


def _passed_on(command: str) -> Any:
    return option(None, f"This goes to `loglin {command}`, whose help gives the default.")


def _unused(reason: str, default: object = "") -> Any:
    return option(default, f"This has no effect, as {reason}.")


@dataclass(frozen=True)
class StepOptions(Options):
    cmd: str = option("run.pl", "Run jobs with this: run.pl, slurm.pl or queue.pl, with its options.")
    num_threads: int = option(1, "The number of threads per job.", minimum=1, maximum=1024)
    stage: int = option(0, "With 1, the script does nothing.")

    def words(self, name: str) -> list[str]:
        return shell_words(self, name)

    def given(self, *names: str) -> list[str]:
        """Those of these options that were given, as a command's."""
        return [f"{flag(name)}={value}" for name in names if (value := getattr(self, name)) is not None]


@dataclass(frozen=True)
class SplitStepOptions(StepOptions):
    nj: int = option(4, "The number of jobs, at most one per speaker.", minimum=1)
    transform_dir: Path | None = option(None, "Read the fMLLR transforms from here. [default: estimated]")


@dataclass(frozen=True)
class EncodeStepOptions(StepOptions):
    nj: int = inherited(SplitStepOptions, "nj")
    encoder: str = option("", "The encoder's folder or Hugging Face name. It is required.")
    layer: str | None = option(None, "The layers to store, such as 4,6; as for `loglin features`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.encoder:
            raise LoglinError("give an `encoder`, such as openai/whisper-base")


@dataclass(frozen=True)
class TrainStepOptions(StepOptions):
    train_opts: str = option("", "More options for `loglin am train`, such as '--sweeps 2'.")
    launcher: str = option(
        "", "Start MPI ranks with this, such as 'mpiexec -n 4'. --cmd asks for their machines."
    )
    cmvn_opts: str = option("", "This must be as it was for the alignments.")
    delta_opts: str = option("", "This must be as it was for the alignments.")
    context_opts: str = option("", "This must be as it was for the alignments.")
    boost_silence: str = _unused("training does not realign")
    beam: str = _unused("training does not realign")
    retry_beam: str = _unused("training does not realign")
    power: str = _unused("the model has no mixtures")
    cluster_thresh: str = _unused("no tree is built")


@dataclass(frozen=True)
class AlignStepOptions(SplitStepOptions):
    beam: float | None = _passed_on("am align")
    retry_beam: float | None = _passed_on("am align")
    boost_silence: float | None = _passed_on("am align")
    scale_opts: str = option("", "More options for `loglin am align`, such as '--self-loop-scale=0.1'.")
    use_graphs: bool = _unused("the graphs are compiled from the transcripts", False)
    careful: bool = option(False, "This must be false.", choices=[False])


@dataclass(frozen=True)
class ScoredStepOptions(StepOptions):
    skip_scoring: bool = option(False, "Leave the lattices unscored.")
    scoring_opts: str = option("", "More options for local/score.sh or, without one, for `loglin score`.")


@dataclass(frozen=True)
class DecodeStepOptions(SplitStepOptions, ScoredStepOptions):
    stage: int = option(0, "With 1, the script only scores.")
    srcdir: Path | None = option(None, "The model's directory. [default: the one above DECODE_DIR]")
    model: Path | None = option(None, "The model's final.loglin or final.mdl, in place of --srcdir.")
    iter: str = option("final", "Training keeps only the final model.", choices=["final"])
    acwt: float | None = option(None, "The --acoustic-scale of `loglin decode`.")
    beam: float | None = _passed_on("decode")
    lattice_beam: float | None = _passed_on("decode")
    max_active: int | None = _passed_on("decode")
    min_active: int | None = _passed_on("decode")
    decode_extra_opts: str = option("", "More options for `loglin decode`.")
    skip_diagnostics: bool = _unused("there are none", False)
    parallel_opts: str = _unused("in Kaldi")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and (self.srcdir or self.model.name not in ("final.loglin", "final.mdl")):
            raise LoglinError("`model` must be a final.loglin or the final.mdl beside one, without `srcdir`")


@dataclass(frozen=True)
class RescoreStepOptions(ScoredStepOptions):
    stage: int = option(1, "With 2, the script only scores.")
    lm: str = option("", "The new models, separated by spaces. [default: NEW_LANG/G.carpa]")
    weights: str | None = option(None, "The interpolation weights, such as 0.6,0.4. [default: equal]")
    rescore_opts: str = option("", "More options for `loglin lattice rescore`.")
