"""Choosing and ordering training text by how well each chunk of it predicts in-domain text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loglin.arrays import Doubles, Ints, Longs
from loglin.errors import LoglinError
from loglin.files import PathLike, atomic_file, refuse_overwriting
from loglin.lm.corpus import Corpus
from loglin.lm.ngram.bigram import BigramCounts, bigram_perplexity
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, END_WORD, Vocabulary
from loglin.options import Options, option, threads_option
from loglin.parallel import ordered_map
from loglin.progress import progress
from loglin.text import encode

USUAL_CHUNKS = 560  # as in Mikolov et al. (2011)
SMALLEST_CHUNK = 20_000  # tokens, unless that leaves fewer than FEWEST_CHUNKS
FEWEST_CHUNKS = 10
SHARES_TRIED = 20


@dataclass(frozen=True)
class SelectOptions(Options):
    chunks: int | None = option(None, "How many equal chunks; by default up to 560, by size.", minimum=1)
    threshold: float | None = option(
        None, "Drop chunks whose perplexity is above this; by default it is chosen from the data.", above=0
    )
    threads: int = threads_option()


@dataclass(frozen=True)
class Selection:
    perplexities: Doubles  # of each chunk's bigram on the in-domain text, in the order of the input
    sizes: Longs  # tokens in each chunk
    threshold: float
    order: Longs  # the chunks that were written, the best last
    trials: dict[int, float]  # the perplexity of one bigram on the best chunks, by their number


def select_text(
    texts: Sequence[PathLike],
    in_domain: PathLike,
    output: PathLike,
    options: SelectOptions | None = None,
    word_list: Iterable[str] | None = None,
    unknown: str = DEFAULT_UNKNOWN,
) -> Selection:
    """Writes the chunks that are worth training on, the best last. Their words are not changed."""
    options = options or SelectOptions()
    refuse_overwriting(output, [*texts, in_domain])
    with Corpus([in_domain], unknown=unknown) as domain, Corpus(texts, unknown=unknown) as corpus:
        # One vocabulary throughout: a chunk with fewer words would otherwise look better.
        words = [*corpus.vocabulary.words, *domain.vocabulary.words] if word_list is None else word_list
        vocabulary = Vocabulary(list(dict.fromkeys([END_WORD, *words, unknown])), unknown)
        domain.use(vocabulary)
        target = BigramCounts.of(domain.read())
        ids = vocabulary.encode(corpus.vocabulary.words)
        spans = list(pairwise(_cut(corpus, options.chunks)))

        def count(chunk: int) -> BigramCounts:
            return BigramCounts.of(ids.take(corpus.read(*spans[chunk])))

        def measure(counts: BigramCounts) -> float:
            return bigram_perplexity(counts, target, len(vocabulary))

        measured = ordered_map(lambda chunk: measure(count(chunk)), range(len(spans)), options.threads)
        perplexities = np.array(list(progress(measured, total=len(spans), desc="scoring", unit="chunks")))
        ranked = np.argsort(perplexities, kind="stable")
        threshold, trials = options.threshold, {}
        if threshold is None:
            total, taken = BigramCounts.merge([]), 0
            for group in np.array_split(ranked, min(SHARES_TRIED, len(ranked))):
                total = BigramCounts.merge([total, *ordered_map(count, group.tolist(), options.threads)])
                taken += len(group)
                trials[taken] = measure(total)
            threshold = float(perplexities[ranked[min(trials, key=trials.__getitem__) - 1]])
        order = ranked[perplexities[ranked] <= threshold][::-1]
        if not len(order):
            raise LoglinError(
                f"--threshold {threshold:g} leaves nothing: the best chunk has {perplexities.min():.1f}"
            )
        _write((corpus.read(*spans[chunk]) for chunk in order), corpus.vocabulary, output)
    return Selection(perplexities, np.diff(spans).ravel(), threshold, order, trials)


def _cut(corpus: Corpus, chunks: int | None) -> list[int]:
    """Bounds at sentence ends. Equal sizes matter, since more text gives a lower perplexity."""
    chunks = min(chunks or min(max(len(corpus) // SMALLEST_CHUNK, FEWEST_CHUNKS), USUAL_CHUNKS), len(corpus))
    size, bounds, start = len(corpus) / chunks, [0], 0
    for block in corpus.blocks():
        ends = start + 1 + np.flatnonzero(block == 0)
        wanted = np.arange(math.floor(start / size) + 1, min(math.floor(ends[-1] / size) + 1, chunks)) * size
        bounds += ends[np.searchsorted(ends, wanted).clip(max=len(ends) - 1)].tolist()
        start += len(block)
    return sorted({*bounds, len(corpus)})


def _write(chunks: Iterable[Ints], vocabulary: Vocabulary, path: PathLike) -> None:
    spellings = np.array([b"\n", *(encode(word) + b" " for word in vocabulary.words[1:])], object)
    with atomic_file(path) as file:
        for ids in chunks:
            file.write(b"".join(spellings.take(ids).tolist()).replace(b" \n", b"\n"))
