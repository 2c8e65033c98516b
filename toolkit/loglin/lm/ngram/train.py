"""From text, or from an ARPA file, to a model file."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import COMPRESSED_SUFFIXES, PathLike, atomic_file, atomic_path
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.corpus import Corpus, foreseen_tokens
from loglin.lm.ngram.arpa import read_arpa, write_arpa
from loglin.lm.ngram.disk import Disk
from loglin.lm.ngram.estimate import Estimator
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.probing import write_probing
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, as_word_list

log = logging.getLogger(__name__)
BLOCK_TOKENS = 1 << 17
BINARY_SUFFIXES = (".bin", ".binary", ".klm")


@dataclass(frozen=True)
class NgramSummary:
    tokens: int  # sentence ends included
    unknown: int
    ngrams: list[int]  # for each order
    discounts: list[list[float]]  # for each order: of counts 1, 2, and 3 or more
    fallback_orders: list[int]  # those whose discounts could not be estimated


def train_ngram(
    texts: Sequence[PathLike],
    output: PathLike,
    options: NgramOptions | None = None,
    word_list: Iterable[str] | None = None,
    unknown: str = DEFAULT_UNKNOWN,
) -> NgramSummary:
    """Writes a modified Kneser-Ney model: KenLM's probing binary if the name ends in .bin, else ARPA."""
    options, output = options or NgramOptions(), Path(output)
    is_binary, word_list = _names_a_binary(output), as_word_list(word_list)
    check_file(
        output,
        [Format.KENLM if is_binary else Format.ARPA],
        [*texts, *(word_list.files if word_list else [])],
    )
    with atomic_path(output) as scratch:
        directory = options.temporary_directory(output)
        disk = Disk(directory, output, is_binary)
        disk.require_for_counting(foreseen_tokens(texts), options.order, ids_written=False)
        with Corpus(texts, word_list, unknown, directory, check=options.check_vocabulary) as corpus:
            disk.require_for_counting(len(corpus), options.order, ids_written=True)
            # Not whole sentences, since one line may be too long for the memory.
            blocks = (corpus.read(at, at + BLOCK_TOKENS) for at in range(0, len(corpus), BLOCK_TOKENS))
            estimator = Estimator(blocks, corpus.vocabulary, options, directory, corpus.distinct_words)
        disk.require_for_model(estimator.ngrams.tolist(), freed=4 * (options.order + 2) * len(corpus))
        if estimator.fallback_orders:
            log.warning(
                "too little or too repetitive text to estimate discounts at order %s: using 0.5, 1, 1.5",
                ", ".join(map(str, estimator.fallback_orders)),
            )
        tables = estimator.tables()
        if is_binary:
            write_probing(tables, scratch, estimator.threads, directory)
        else:
            with atomic_file(scratch) as file:
                write_arpa(tables, file, estimator.threads)
    return NgramSummary(
        len(corpus),
        int(corpus.vocabulary.counts[corpus.vocabulary.unknown_id]),
        tables.counts,
        [[round(amount, 6) for amount in discount[1:].tolist()] for discount in estimator.discounts],
        estimator.fallback_orders,
    )


def compile_arpa(arpa: PathLike, output: PathLike, threads: int = 1) -> list[int]:
    """Writes an ARPA model as KenLM's probing binary, and returns the number of n-grams of each order."""
    check_file(output, [Format.KENLM], [arpa])
    if not _names_a_binary(Path(output)):
        raise InputError(output, f"the name of a binary must end in {' or '.join(BINARY_SUFFIXES)}")
    tables = read_arpa(arpa)
    with atomic_path(output) as scratch:
        write_probing(tables, scratch, threads, scratch.parent)
    return tables.counts


def _names_a_binary(path: Path) -> bool:
    if path.suffix in COMPRESSED_SUFFIXES and Path(path.stem).suffix in BINARY_SUFFIXES:
        raise InputError(path, f"KenLM cannot open a compressed binary; leave out {path.suffix}")
    return path.suffix in BINARY_SUFFIXES
