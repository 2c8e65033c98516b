"""The options of `ngram train`, and those that `lm select` shares."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from loglin.errors import LoglinError
from loglin.io.files import PathLike, is_stream
from loglin.lm.coverage import check_vocabulary_option
from loglin.lm.ngram.tables import MAX_ORDER
from loglin.runtime.memory import check_temp_dir, memory_budget, memory_limit, memory_option
from loglin.runtime.options import Options, option, threads_option


@dataclass(frozen=True, kw_only=True)
class CountingOptions(Options):
    """What a job on n-grams may use."""

    memory: str | None = memory_option()
    temp_dir: Path | None = option(None, "Put temporary files here. [default: beside the output]")
    check_vocabulary: bool = check_vocabulary_option()
    threads: int = threads_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_temp_dir(self.temp_dir)
        self.memory_bytes()

    def memory_bytes(self) -> int:
        return min(memory_budget(self.memory), memory_limit())

    def temporary_directory(self, output: PathLike) -> Path:
        return Path(
            self.temp_dir or (tempfile.gettempdir() if is_stream(output) else Path(output).resolve().parent)
        )


@dataclass(frozen=True)
class NgramOptions(CountingOptions):
    """The options of `train_ngram`.

    Examples
    --------
    >>> import loglin
    >>> loglin.NgramOptions(order=3, prune=(0, 1)).thresholds()
    [0, 1, 1]
    """

    order: int = option(4, "The n-gram order.", minimum=1, maximum=MAX_ORDER)
    prune: tuple[int, ...] | None = option(
        None,
        "For each order, drop the n-grams seen this often or less. Higher orders use the last count.",
        minimum=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        prune = list(self.prune or ())
        if len(prune) > self.order or prune != sorted(prune):
            raise LoglinError(f"`prune` takes at most {self.order} counts, none lower than the one before")

    def thresholds(self) -> list[int]:
        given = self.prune or (0,)
        return [given[min(index, len(given) - 1)] for index in range(self.order)]
