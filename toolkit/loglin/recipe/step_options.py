"""The options of the step scripts, under the names that Kaldi's scripts give them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loglin.errors import LoglinError
from loglin.recipe.options import shell_words
from loglin.runtime.options import Options, flag, inherited, option


def _passed_on(command: str) -> Any:
    return option(None, f"For `loglin {command}`, whose help gives the default.")


def _unused(reason: str, default: object = "") -> Any:
    return option(default, f"Has no effect, as {reason}.")


@dataclass(frozen=True)
class StepOptions(Options):
    cmd: str = option("run.pl", "How to run jobs: run.pl, slurm.pl or queue.pl, with its options.")
    num_threads: int = option(1, "Threads of each job.", minimum=1, maximum=1024)
    stage: int = option(0, "1 does nothing.")

    def words(self, name: str) -> list[str]:
        return shell_words(self, name)

    def given(self, *names: str) -> list[str]:
        """Those of these options that were given, as a command's."""
        return [f"{flag(name)}={value}" for name in names if (value := getattr(self, name)) is not None]


@dataclass(frozen=True)
class SplitStepOptions(StepOptions):
    nj: int = option(4, "Jobs; at most the number of speakers.", minimum=1)
    transform_dir: Path | None = option(None, "The fMLLR transforms. [default: estimated]")


@dataclass(frozen=True)
class EncodeStepOptions(StepOptions):
    nj: int = inherited(SplitStepOptions, "nj")
    encoder: str = option("", "A folder, or a Hugging Face name to download. It must be given.")
    layer: str | None = option(None, "The layers to store, such as 4,6; as for `loglin features`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.encoder:
            raise LoglinError("give an `encoder`, such as openai/whisper-base")


@dataclass(frozen=True)
class TrainStepOptions(StepOptions):
    train_opts: str = option("", "For `loglin am train`, such as '--sweeps 2'.")
    launcher: str = option("", "Trains on MPI ranks, such as 'mpiexec -n 4'; --cmd asks for their machines.")
    cmvn_opts: str = option("", "Must be as it was for the alignments.")
    delta_opts: str = option("", "Must be as it was for the alignments.")
    context_opts: str = option("", "Must be as it was for the alignments.")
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
    scale_opts: str = option("", "For `loglin am align`, such as '--self-loop-scale=0.1'.")
    use_graphs: bool = _unused("the graphs are compiled from the transcripts", False)
    careful: bool = option(False, "Must be false.", choices=[False])


@dataclass(frozen=True)
class ScoredStepOptions(StepOptions):
    skip_scoring: bool = option(False, "Leave the lattices unscored.")
    scoring_opts: str = option("", "For local/score.sh or, where there is none, for `loglin score`.")


@dataclass(frozen=True)
class DecodeStepOptions(SplitStepOptions, ScoredStepOptions):
    stage: int = option(0, "1 only scores.")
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
    stage: int = option(1, "2 only scores.")
    lm: str = option("", "RNNMEs or n-grams, parted by spaces, in place of NEW_LANG/G.carpa.")
    weights: str | None = option(None, "Their weights, such as 0.6,0.4. [default: equal]")
    rescore_opts: str = option("", "More options for `loglin lattice rescore`.")
