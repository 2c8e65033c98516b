"""Choosing and ordering training text by how well each chunk of it predicts in-domain text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from loglin.errors import LoglinError
from loglin.io.files import PathLike, as_paths, atomic_file
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.corpus import ID_BYTES, WORD_BYTES, TextCorpus, estimate_tokens
from loglin.lm.coverage import require_coverage
from loglin.lm.ngram.bigram import BigramCounts, BigramStatistics
from loglin.lm.ngram.options import CountingOptions
from loglin.lm.ngram.resources import BASE_BYTES, DISK_REMEDY, require_budget, word_ranges
from loglin.lm.vocabulary import BOUNDARY, DEFAULT_UNKNOWN, END_WORD, Vocabulary, WordSource, as_word_list
from loglin.runtime.arrays import Doubles, Longs
from loglin.runtime.memory import require_disk
from loglin.runtime.options import option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

USUAL_CHUNKS = 560  # as in Mikolov et al. (2011)
SMALLEST_CHUNK = 20_000  # tokens, unless that leaves fewer than FEWEST_CHUNKS
FEWEST_CHUNKS = 10
SHARES_TRIED = 20
BIGRAM_BYTES = 72  # a key and a count, and their copies while they are merged


@dataclass(frozen=True)
class SelectOptions(CountingOptions):
    """The options of `select_text`.

    Examples
    --------
    >>> import loglin
    >>> loglin.SelectOptions(chunks=20).chunks
    20
    """

    chunks: int | None = option(
        None, "Cut the text into this many equal chunks. [default: up to 560, by size]", minimum=1
    )
    threshold: float | None = option(
        None, "Drop the chunks whose perplexity is above this. [default: chosen from the data]", above=0
    )


@dataclass(frozen=True)
class Selection:
    perplexities: Doubles  # of each chunk's bigram on the in-domain text, in the order of the input
    sizes: Longs  # tokens in each chunk
    threshold: float
    order: Longs  # the chunks that were written, the best last
    trials: dict[int, float]  # the perplexity of one bigram on the best chunks, by their number

    def __repr__(self) -> str:
        return f"Selection({len(self.order)} of {len(self.sizes)} chunks, threshold={self.threshold:.1f})"


def select_text(
    texts: PathLike | Sequence[PathLike],
    in_domain: PathLike,
    output: PathLike,
    options: SelectOptions | None = None,
    word_list: WordSource | None = None,
    unknown: str = DEFAULT_UNKNOWN,
    plot: PathLike | None = None,
) -> Selection:
    """Cut text into chunks, drop those that predict in-domain text worst, and write the rest, the best last.

    Parameters
    ----------
    texts : path or list of paths
        Text with one sentence per line, plain or compressed. Its words are not changed.
    in_domain : path
        The text on which each chunk's bigram is scored.
    output : path
        The chosen text.
    options : SelectOptions, optional
        The number of chunks, the threshold, memory and threads.
    word_list : path or list of str, optional
        The vocabulary of the bigrams. By default, all words.
    unknown : str, default "<unk>"
        The token that stands for all other words.
    plot : path, optional
        A .png, .svg or .pdf to draw the chunks' perplexities in.

    Returns
    -------
    Selection
        The `perplexities` and `sizes` of all chunks, the `threshold`, and the `order` of those written.

    Examples
    --------
    >>> import loglin
    >>> selection = loglin.select_text("lm/train.txt.gz", "lm/dev.txt", "chosen.txt.gz")
    >>> len(selection.sizes)
    10
    """
    options, texts, words = options or SelectOptions(), as_paths(texts), as_word_list(word_list)
    inputs = [*texts, in_domain, *(words.files if words else [])]
    check_file(output, [Format.SENTENCES], inputs)
    if plot:
        from loglin.lm.select_plot import check_plot, plot_selection

        check_plot(plot, inputs)
    directory, check = options.temporary_directory(output), options.check_vocabulary
    require_disk(directory, ID_BYTES * estimate_tokens(texts), "selection", DISK_REMEDY)
    with (
        atomic_file(output) as file,
        TextCorpus([in_domain], None, unknown, directory, check=check) as domain,
        TextCorpus(texts, None, unknown, directory, check=check) as corpus,
    ):
        if check and words is None:
            domain.require_coverage(corpus.vocabulary.ids, "the text to select from", unknown)
        elif check and words is not None:
            domain.require_coverage(listed := set(words), words.source, unknown)
            # As a whole, since the job is to drop the parts that do not fit.
            require_coverage(", ".join(map(str, texts)), corpus.word_counts(), listed, words.source, unknown)
        chunks = _Chunks(corpus, domain, words, options)
        perplexities = chunks.perplexities()
        ranked = np.argsort(perplexities, kind="stable")
        threshold, trials = options.threshold, {}
        if threshold is None:
            trials = chunks.trials(ranked)
            threshold = float(perplexities[ranked[min(trials, key=trials.__getitem__) - 1]])
        order = ranked[perplexities[ranked] <= threshold][::-1]
        if not len(order):
            raise LoglinError(
                f"`threshold` {threshold:g} leaves nothing: the best chunk has {perplexities.min():.1f}"
            )
        _write(corpus, [chunks.spans[chunk] for chunk in order], file)
    selection = Selection(perplexities, np.diff(chunks.spans).ravel(), threshold, order, trials)
    if plot:
        plot_selection(selection, plot)
    return selection


class _Chunks:
    """Scores chunks of a corpus by the in-domain perplexity of their bigram, within the memory allowed."""

    def __init__(
        self, corpus: TextCorpus, domain: TextCorpus, word_list: Iterable[str] | None, options: SelectOptions
    ) -> None:
        # One vocabulary throughout: a chunk with fewer words would otherwise look better.
        own = corpus.vocabulary
        words = [*own.words, *domain.vocabulary.words] if word_list is None else word_list
        vocabulary = Vocabulary(list(dict.fromkeys([END_WORD, *words, own.unknown])), own.unknown)
        domain.use(vocabulary)
        self._corpus, self._ids, self._words = corpus, vocabulary.encode(own.words), len(vocabulary)
        self.spans = list(pairwise(_cut(corpus, options.chunks)))

        # The most rows of a first word: its distinct bigrams, and those of a share that wait to be merged.
        counts = np.bincount(self._ids, own.counts, self._words).astype(np.int64)
        rows = np.minimum(counts, self._words + 2 * counts // SHARES_TRIED)
        statistics = 8 * self._words + 48 * len(domain)
        fixed = (
            BASE_BYTES + WORD_BYTES * (len(own) + len(domain.vocabulary)) + (SHARES_TRIED + 3) * statistics
        )
        thread = BIGRAM_BYTES * int(np.diff(self.spans).max()) + 6 * statistics
        least = fixed + BIGRAM_BYTES * int(rows.max())
        memory = options.memory_bytes()
        require_budget(least + thread, memory, ", or more `chunks`" if thread > least else "")
        self._threads = max(1, min(options.threads, (memory - least) // (2 * thread)))
        self._ranges = word_ranges(rows, (memory - fixed - self._threads * thread) // BIGRAM_BYTES)
        self._target = BigramCounts.of(domain.read())

    def _count(self, first_words: range | None, chunk: int) -> BigramCounts:
        return BigramCounts.of(self._ids.take(self._corpus.read(*self.spans[chunk])), first_words)

    def _statistics(self, counts: BigramCounts) -> BigramStatistics:
        return BigramStatistics.of(counts, self._target, self._words)

    def perplexities(self) -> Doubles:
        def measure(chunk: int) -> float:
            return self._statistics(self._count(None, chunk)).perplexity(self._target)

        measured = ordered_map(measure, range(len(self.spans)), self._threads)
        return np.array(list(progress(measured, total=len(self.spans), desc="scoring", unit="chunks")))

    def trials(self, ranked: Longs) -> dict[int, float]:
        """One bigram on ever more of the best chunks. The text is read once for each range of first words."""
        shares = np.array_split(ranked, min(SHARES_TRIED, len(ranked)))
        ranges = [range(*bounds) for bounds in pairwise(self._ranges.tolist())]
        statistics: dict[int, BigramStatistics] = {}
        with progress(total=len(ranges) * len(shares), desc="choosing", unit="shares") as bar:
            for first_words in ranges:
                count = partial(self._count, first_words if len(ranges) > 1 else None)
                total, taken = BigramCounts.of(np.empty(0, np.int32)), 0
                for share in shares:
                    total = BigramCounts.merge([total, *ordered_map(count, share.tolist(), self._threads)])
                    taken += len(share)
                    found = self._statistics(total)
                    statistics[taken] = statistics[taken] + found if taken in statistics else found
                    bar.update()
        return {taken: found.perplexity(self._target) for taken, found in statistics.items()}


def _cut(corpus: TextCorpus, chunks: int | None) -> list[int]:
    """Bounds at sentence ends. Equal sizes matter, since more text gives a lower perplexity."""
    chunks = min(chunks or min(max(len(corpus) // SMALLEST_CHUNK, FEWEST_CHUNKS), USUAL_CHUNKS), len(corpus))
    size, bounds, start = len(corpus) / chunks, [0], 0
    for block in corpus.blocks():
        ends = start + 1 + np.flatnonzero(block == BOUNDARY)
        wanted = np.arange(math.floor(start / size) + 1, min(math.floor(ends[-1] / size) + 1, chunks)) * size
        bounds += ends[np.searchsorted(ends, wanted).clip(max=len(ends) - 1)].tolist()
        start += len(block)
    return sorted({*bounds, len(corpus)})


def _write(corpus: TextCorpus, spans: Iterable[tuple[int, int]], file: BinaryIO) -> None:
    spellings = np.array([b"\n", *(encode(word) + b" " for word in corpus.vocabulary.words[1:])], object)
    for start, stop in spans:
        for ids in corpus.blocks(start=start, stop=stop):
            file.write(b"".join(spellings.take(ids).tolist()).replace(b" \n", b"\n"))
