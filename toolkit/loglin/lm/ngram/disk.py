"""The disk that estimation takes, so that what cannot fit is refused before the work is done."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loglin.io.files import COMPRESSED_SUFFIXES, is_stream
from loglin.lm.corpus import ID_BYTES
from loglin.lm.ngram.probing import tables_bytes
from loglin.runtime.memory import require_disk

REMEDY = "; --temp-dir chooses another place"
ARPA_NUMBER_BYTES = 10
ARPA_WORD_BYTES = 4  # with its space; most words of most n-grams are frequent, and so short
COMPRESSION = 5


@dataclass(frozen=True)
class Disk:
    temporary: Path
    output: Path
    is_binary: bool

    def require_for_counting(self, tokens: int, order: int, ids_written: bool) -> None:
        """Each token's id, and its window twice: as it was read, and sorted with two more columns."""
        columns = (2 * order + 2 if order > 1 else 0) + (not ids_written)
        require_disk(self.temporary, ID_BYTES * columns * tokens, "counting", REMEDY)

    def require_for_model(self, ngrams: Sequence[int], freed: int) -> None:
        """`freed` is what the sorted windows take now. They go before the output is written."""
        longer = list(enumerate(ngrams, 1))[1:]
        shelves = sum(4 * (order + 1) * count for order, count in longer)
        require_disk(self.temporary, shelves, "estimating", REMEDY)
        if is_stream(self.output):
            return
        if self.is_binary:
            size = tables_bytes(ngrams)
        else:
            size = sum((ARPA_NUMBER_BYTES + ARPA_WORD_BYTES * order) * count for order, count in longer)
            size //= COMPRESSION if self.output.suffix in COMPRESSED_SUFFIXES else 1
        directory = self.output.resolve().parent
        together = directory.stat().st_dev == self.temporary.stat().st_dev
        require_disk(directory, size + together * (shelves - freed), "the model")
