"""The options of `ngram train`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from loglin.errors import LoglinError
from loglin.lm.memory import memory_limit
from loglin.lm.ngram.tables import MAX_ORDER
from loglin.options import Options, option, threads_option


@dataclass(frozen=True)
class NgramOptions(Options):
    order: int = option(4, "The length of the longest n-grams.", minimum=1, maximum=MAX_ORDER)
    prune: tuple[int, ...] | None = option(
        None,
        "For each order, drop n-grams seen this often or less; the last number serves the higher orders.",
        minimum=0,
    )
    memory: str | None = option(None, "The most memory to use, such as 500M or 4G; by default half of all.")
    temp_dir: Path | None = option(None, "Where temporary files go; by default beside the output.")
    threads: int = threads_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        prune = list(self.prune or ())
        if len(prune) > self.order or prune != sorted(prune):
            raise LoglinError(f"--prune takes at most {self.order} counts, none lower than the one before")
        if self.temp_dir and not os.path.isdir(self.temp_dir):
            raise LoglinError(f"--temp-dir {self.temp_dir} is not a directory")
        self.memory_bytes()

    def thresholds(self) -> list[int]:
        given = self.prune or (0,)
        return [given[min(index, len(given) - 1)] for index in range(self.order)]

    def memory_bytes(self) -> int:
        if self.memory is None:
            return memory_limit() // 2
        size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])B?", self.memory.upper())
        if not size:
            raise LoglinError(f"--memory must be a size such as 500M or 4G, not {self.memory}")
        return int(float(size[1]) * 2 ** {"M": 20, "G": 30, "T": 40}[size[2]])
