"""From text, or from an ARPA file, to a model file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import COMPRESSED_SUFFIXES, PathLike, as_paths, atomic_file, atomic_path
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.corpus import TextCorpus, estimate_tokens
from loglin.lm.ngram.arpa import read_arpa, write_arpa
from loglin.lm.ngram.counting import NgramCounts
from loglin.lm.ngram.estimate import KneserNey
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.probing import write_probing
from loglin.lm.ngram.resources import require_counting_disk, require_model_disk
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, WordSource, as_word_list

log = logging.getLogger(__name__)
BLOCK_TOKENS = 1 << 17
BINARY_SUFFIXES = (".bin", ".binary", ".klm")


@dataclass(frozen=True)
class NgramSummary:
    tokens: int  # sentence ends included
    unknown: int
    ngrams: list[int]  # for each order
    discounts: list[list[float]] = field(repr=False)  # for each order: of counts 1, 2, and 3 or more
    fallback_orders: list[int] = field(repr=False)  # those whose discounts could not be estimated


def train_ngram(
    texts: PathLike | Sequence[PathLike],
    output: PathLike,
    options: NgramOptions | None = None,
    word_list: WordSource | None = None,
    unknown: str = DEFAULT_UNKNOWN,
) -> NgramSummary:
    """Estimate an interpolated modified Kneser-Ney model, the same as KenLM's `lmplz` does.

    Parameters
    ----------
    texts : path or list of paths
        Text with a sentence a line, plain or compressed.
    output : path
        KenLM's probing binary if the name ends in .bin, and otherwise an ARPA file.
    options : NgramOptions, optional
        The order, pruning, memory and threads.
    word_list : path or list of str, optional
        The words to model, or a file of them such as words.txt. By default, all of the text's.
    unknown : str, default "<unk>"
        The token that stands for all other words.

    Returns
    -------
    NgramSummary
        The numbers of `tokens` and of `unknown` ones, and each order's `ngrams` and `discounts`.

    Examples
    --------
    >>> import loglin
    >>> summary = loglin.train_ngram("lm/train.txt.gz", "3gram.arpa.gz", loglin.NgramOptions(order=3))
    >>> len(summary.ngrams)
    3
    """
    options, output, texts = options or NgramOptions(), Path(output), as_paths(texts)
    is_binary, words = _names_a_binary(output), as_word_list(word_list)
    check_file(
        output, [Format.KENLM if is_binary else Format.ARPA], [*texts, *(words.files if words else [])]
    )
    with atomic_path(output) as scratch:
        directory = options.temporary_directory(output)
        require_counting_disk(directory, estimate_tokens(texts), options.order, ids_written=False)
        with TextCorpus(texts, words, unknown, directory, check=options.check_vocabulary) as corpus:
            require_counting_disk(directory, len(corpus), options.order, ids_written=True)
            # Not whole sentences, since one line may be too long for the memory.
            blocks = (corpus.read(at, at + BLOCK_TOKENS) for at in range(0, len(corpus), BLOCK_TOKENS))
            counts = NgramCounts(blocks, corpus.vocabulary, options, directory, corpus.distinct_words)
        require_model_disk(directory, output, is_binary, counts.ngrams.tolist(), len(corpus))
        model = KneserNey(counts)
        if orders := ", ".join(map(str, model.fallback_orders)):
            log.warning(
                "too little or too repetitive text to estimate discounts at order %s: using 0.5, 1, 1.5",
                orders,
            )
        tables = model.estimate()
        if is_binary:
            write_probing(tables, scratch, counts.threads, directory)
        else:
            with atomic_file(scratch) as file:
                write_arpa(tables, file, counts.threads)
    unknown_tokens = int(corpus.vocabulary.counts[corpus.vocabulary.unknown_id])
    discounts = [[round(amount, 6) for amount in order[1:].tolist()] for order in model.discounts]
    return NgramSummary(len(corpus), unknown_tokens, tables.counts, discounts, model.fallback_orders)


def compile_arpa(arpa: PathLike, output: PathLike, threads: int = 1) -> list[int]:
    """Turn an ARPA file from any tool into KenLM's probing binary, which opens at once.

    Parameters
    ----------
    arpa : path
        The model, plain or compressed.
    output : path
        The binary, whose name ends in .bin, .binary or .klm.
    threads : int, default 1
        Threads that fill the hash tables.

    Returns
    -------
    list of int
        The number of n-grams of each order.

    Examples
    --------
    >>> import loglin
    >>> ngrams = loglin.compile_arpa("lm/first_pass.arpa.gz", "first_pass.bin")
    >>> loglin.load_model("first_pass.bin").order == len(ngrams)
    True
    """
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
