"""From text, or from an ARPA file, to a model file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike, as_paths, atomic_file, atomic_path
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.corpus import TextCorpus, estimate_tokens
from loglin.lm.ngram.arpa import read_arpa
from loglin.lm.ngram.counting import NgramCounts
from loglin.lm.ngram.estimate import KneserNey
from loglin.lm.ngram.options import NgramOptions
from loglin.lm.ngram.output import format_of, write_tables
from loglin.lm.ngram.recover import read_tables
from loglin.lm.ngram.resources import ReadingBudget, require_counting_disk, require_model_disk
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, WordSource, as_word_list
from loglin.runtime.memory import memory_budget, memory_limit

log = logging.getLogger(__name__)
BLOCK_TOKENS = 1 << 17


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
        Text with one sentence per line, plain or compressed.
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
    form, words = format_of(output), as_word_list(word_list)
    check_file(output, [form], [*texts, *(words.files if words else [])])
    with atomic_path(output) as scratch:
        directory = options.temporary_directory(output)
        require_counting_disk(directory, estimate_tokens(texts), options.order, ids_written=False)
        with TextCorpus(texts, words, unknown, directory, check=options.check_vocabulary) as corpus:
            require_counting_disk(directory, len(corpus), options.order, ids_written=True)
            # Not whole sentences, since one line may be too long for the memory.
            blocks = (corpus.read(at, at + BLOCK_TOKENS) for at in range(0, len(corpus), BLOCK_TOKENS))
            counts = NgramCounts(blocks, corpus.vocabulary, options, directory, corpus.distinct_words)
        require_model_disk(directory, output, form is Format.KENLM, counts.ngrams.tolist(), len(corpus))
        model = KneserNey(counts)
        if orders := ", ".join(map(str, model.fallback_orders)):
            log.warning(
                "the text is too small or too repetitive to estimate discounts at order %s, so they are "
                "0.5, 1 and 1.5",
                orders,
            )
        tables = model.estimate()
        write_tables(tables, scratch, form, counts.threads, directory)
    unknown_tokens = int(corpus.vocabulary.counts[corpus.vocabulary.unknown_id])
    discounts = [[round(amount, 6) for amount in order[1:].tolist()] for order in model.discounts]
    return NgramSummary(len(corpus), unknown_tokens, tables.counts, discounts, model.fallback_orders)


def compile_arpa(
    arpa: PathLike,
    output: PathLike,
    threads: int = 1,
    *,
    words: PathLike | None = None,
    memory: str | None = None,
    check_vocabulary: bool = True,
) -> list[int]:
    """Turn an ARPA file from any tool into KenLM's probing binary, or into Kaldi's G.fst or G.carpa.

    Parameters
    ----------
    arpa : path
        The model, plain or compressed. For Kaldi's formats it may be a probing binary too.
    output : path
        Its name ends in .bin (or .binary or .klm), .fst or .carpa.
    threads : int, default 1
        Threads that fill a binary's hash tables.
    words : path, optional
        The words.txt whose ids G.fst and G.carpa hold. N-grams with other words are left out. A G.carpa's
        unknown word is that of the oov.txt beside it.
    memory : str, optional
        Refuse a model that needs more than this, such as "4G"; by default, more than the machine has.
    check_vocabulary : bool, default True
        Refuse a model that does not fit `words`, such as one in another case.

    Returns
    -------
    list of int
        The number of n-grams of each order that were read.

    Examples
    --------
    >>> import loglin
    >>> ngrams = loglin.compile_arpa("lm/first_pass.arpa.gz", "G.carpa", words="data/lang/words.txt")
    >>> ngrams == loglin.compile_arpa("lm/first_pass.arpa.gz", "first_pass.bin")
    True
    """
    form = format_of(output, for_kaldi=True)
    check_file(output, [form], [arpa, *([words] if words else [])])
    if form is Format.ARPA:
        raise InputError(output, "the name of a binary must end in .bin, .binary, .klm, .fst or .carpa")
    if (form is Format.KENLM) == bool(words):
        raise LoglinError(
            "`words` is needed for a G.fst or a G.carpa, and must be left out for a KenLM binary"
        )
    budget = ReadingBudget(form.name, memory_budget(memory) if memory else memory_limit())
    if words:
        from loglin.lm.ngram.kaldi_formats import KaldiWriter

        writer = KaldiWriter(form, words)
        with atomic_file(output) as file:
            writer.write(tables := read_tables(arpa, budget.admit), arpa, file, check_vocabulary)
    else:
        with atomic_path(output) as scratch:
            write_tables(tables := read_arpa(arpa, budget.admit), scratch, form, threads, scratch.parent)
    return tables.counts
