"""What a recipe needs to know of a corpus. The defaults are the layout of `data/` and of the README."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from loglin.errors import LoglinError
from loglin.runtime.options import Options, option, threads_option

LAST_STAGE = 6


def shell_words(options: Options, name: str) -> list[str]:
    """An option that holds several words, split as a shell would."""
    try:
        return shlex.split(getattr(options, name))
    except ValueError as error:
        raise LoglinError(f"`{name}`: {str(error).lower()}") from error


@dataclass(frozen=True)
class RecipeOptions(Options):
    """The options of `run_recipe`. Paths are relative to the egs directory."""

    stage: int = option(1, "The first stage to run.", minimum=0, maximum=LAST_STAGE)
    stop_stage: int = option(LAST_STAGE, "The last stage to run.", minimum=1)
    title: str = option("", "The heading of the table. [default: the egs directory's name]")
    system: str = option(
        "tri2b", "The GMM system. Its graph is in exp/SYSTEM, and its alignments are in exp/SYSTEM_ali."
    )
    train: str = option("train", "The training set, under data/.")
    dev: str = option(
        "dev", "Tune the weights on this set. With '', tune each test speaker's on the other speakers."
    )
    test: str = option("test", "The test set, or '' for none.")
    lang: Path = option(Path("data/lang"), "The lang directory. It needs oov.txt, and L.fst to realign.")
    old_lm: Path = option(Path("data/lang_test/G.fst"), "The language model that the graph was made with.")
    lm_dir: str = option(
        "lm", "The directory of train.txt, dev.txt and any vocab.txt. With '', use the transcripts."
    )
    adapt: bool | None = option(
        None, "Adapt to the speakers by fMLLR. [default: if the typical speaker of each set has 15 seconds]"
    )
    encoder: str = option("", "Train on this pretrained encoder's features, from each set's wav.scp.")
    realign: int = option(
        0, "Realign with the acoustic model and train it again, this many times.", minimum=0
    )
    features_options: str = option("", "More options for `loglin features`, with --encoder.")
    am_options: str = option("", "More options for `loglin am train`.")
    decode_options: str = option("", "More options for `loglin decode`.")
    ngram_options: str = option("", "More options for `loglin ngram train`.")
    lm_options: str = option("", "More options for `loglin lm train`.")
    rescore_options: str = option("", "More options for `loglin lattice rescore`.")
    score_options: str = option("", "More options for `loglin score`.")
    launcher: str = option("", "Start both trainers on MPI ranks with this, such as 'mpiexec -n 4'.")
    threads: int = threads_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stage > self.stop_stage:
            raise LoglinError(f"`stage={self.stage}` comes after `stop_stage={self.stop_stage}`")
        if not self.dev and not self.test:
            raise LoglinError("`dev` and `test` are both empty, which leaves nothing to decode")
        for name in vars(self):
            if name.endswith("_options") or name == "launcher":
                shell_words(self, name)
