"""From n-gram files to others: merged or pruned."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from loglin.errors import LoglinError
from loglin.io.files import PathLike, atomic_path
from loglin.kaldi.outputs import check_file
from loglin.lm.coverage import require_coverage
from loglin.lm.evaluate import tune_mixture
from loglin.lm.mixture import checked_weights
from loglin.lm.ngram.backoff import BackoffModel
from loglin.lm.ngram.merge import merged
from loglin.lm.ngram.model import NgramModel
from loglin.lm.ngram.options import CountingOptions
from loglin.lm.ngram.output import format_of, write_tables
from loglin.lm.ngram.prune import pruned
from loglin.lm.ngram.recover import read_tables
from loglin.lm.ngram.resources import ReadingBudget
from loglin.lm.ngram.tables import Tables, expected_counts
from loglin.runtime.options import option

DEFAULT_THRESHOLD = 1e-8


@dataclass(frozen=True)
class MergeOptions(CountingOptions):
    """The options of `merge_ngrams`.

    Examples
    --------
    >>> import loglin
    >>> loglin.MergeOptions(weights=(0.8, 0.2)).weights
    (0.8, 0.2)
    """

    weights: tuple[float, ...] | None = option(
        None, "The interpolation weight of each model. [default: equal]", minimum=0
    )
    tune: Path | None = option(None, "Use the weights that give this text the lowest perplexity.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights and self.tune:
            raise LoglinError("give `weights` or `tune`, not both")


@dataclass(frozen=True)
class PruneOptions(CountingOptions):
    """The options of `prune_ngram`.

    Examples
    --------
    >>> import loglin
    >>> loglin.PruneOptions(size=200_000).size
    200000
    """

    threshold: float | None = option(
        None,
        "Drop the n-grams that lower the perplexity by less than this share. [default: "
        f"{DEFAULT_THRESHOLD:g}]",
        minimum=0,
    )
    size: int | None = option(None, "Keep this many n-grams, the unigrams included.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and self.size:
            raise LoglinError("give `threshold` or `size`, not both")


class Merged(NamedTuple):
    ngrams: list[int]  # for each order
    weights: tuple[float, ...]


def merge_ngrams(models: Sequence[PathLike], output: PathLike, options: MergeOptions | None = None) -> Merged:
    """Interpolate n-gram models into one backoff model, as SRILM's `ngram -mix-lm` does.

    Parameters
    ----------
    models : list of paths
        ARPA files or probing binaries. Their orders and their words may differ.
    output : path
        KenLM's probing binary if the name ends in .bin, and otherwise an ARPA file.
    options : MergeOptions, optional
        The weights, or a text to tune them on; memory and threads.

    Returns
    -------
    Merged
        The number of `ngrams` of each order, and the `weights`.

    Examples
    --------
    >>> import loglin
    >>> _ = loglin.train_ngram("lm/dev.txt", "domain.arpa", loglin.NgramOptions(order=3))
    >>> loglin.merge_ngrams(["lm/first_pass.arpa.gz", "domain.arpa"], "merged.arpa").weights
    (0.5, 0.5)
    """
    options, form = options or MergeOptions(), format_of(output)
    check_file(output, [form], [*models, *([options.tune] if options.tune else [])])
    weights, budget = (
        checked_weights(options.weights, len(models)),
        ReadingBudget("merge", options.memory_bytes()),
    )
    with atomic_path(output) as scratch:
        parts = [read_tables(path, budget.admit) for path in models]
        if options.check_vocabulary:
            _require_one_spelling(models, parts)
        if options.tune:
            opened = [NgramModel(path, tables=tables) for path, tables in zip(models, parts, strict=True)]
            weights = tune_mixture(opened, options.tune, check_vocabulary=options.check_vocabulary).weights
            del opened
        model = merged([BackoffModel.from_tables(parts.pop(0)) for _ in models], weights)
        tables = model.tables()
        write_tables(tables, scratch, form, options.threads, options.temporary_directory(output))
    return Merged(tables.counts, weights)


def _require_one_spelling(paths: Sequence[PathLike], models: Sequence[Tables]) -> None:
    """A model in another case would share no word with the rest, and only take probability from them."""
    for (path, model), (name, other) in permutations(zip(paths, models, strict=True), 2):
        require_coverage(path, expected_counts(model), set(other.words), name, model.unknown, partial=True)


def prune_ngram(model: PathLike, output: PathLike, options: PruneOptions | None = None) -> list[int]:
    """Drop the n-grams that matter least, and estimate the others again. It suits Kneser-Ney models.

    Parameters
    ----------
    model : path
        An ARPA file or a probing binary.
    output : path
        KenLM's probing binary if the name ends in .bin, and otherwise an ARPA file.
    options : PruneOptions, optional
        The threshold or the size; memory and threads.

    Returns
    -------
    list of int
        The number of n-grams of each order that are kept.

    Examples
    --------
    >>> import loglin
    >>> sum(loglin.prune_ngram("lm/first_pass.arpa.gz", "pruned.arpa", loglin.PruneOptions(size=1000)))
    1000
    """
    options, form = options or PruneOptions(), format_of(output)
    check_file(output, [form], [model])
    with atomic_path(output) as scratch:
        whole = BackoffModel.from_tables(
            read_tables(model, ReadingBudget("prune", options.memory_bytes()).admit)
        )
        if options.size and options.size < len(whole.words):
            raise LoglinError(
                f"`size` must be at least {len(whole.words)}, since all the unigrams of {model} are kept"
            )
        threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
        tables = pruned(whole, threshold, options.size).tables()
        write_tables(tables, scratch, form, options.threads, options.temporary_directory(output))
    return tables.counts
