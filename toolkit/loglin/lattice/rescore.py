"""Replacing the language model's costs in lattices."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.kaldi.outputs import DECODING
from loglin.kaldi.record import Record, word_list
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.lattice.archive import Keyed
from loglin.lattice.expansion import Expansion, ExpansionError, GroupTooLargeError, Limits, expand
from loglin.lattice.lattice import Lattice, LatticeError, naming_utterance
from loglin.lattice.old_model import RecordedModel, check_paths, check_perplexity, with_old_share
from loglin.lattice.origin import check_word_list, check_words_option, look_ahead, recorded
from loglin.lattice.path_sample import ARCS, LATTICES, PathSample
from loglin.lattice.paths import nbest_lattice
from loglin.lattice.replacement import NOT_A_WORD, Replacement
from loglin.lattice.scale import find_scale, shown_scale
from loglin.lm.boost import MAX_WEIGHT, PhraseBoost
from loglin.lm.kaldi import ConstArpa, Grammar
from loglin.lm.load import ModelSource, ModelSources, as_model, as_sources, load_model
from loglin.lm.protocol import LanguageModel
from loglin.lm.shortlist import with_backoff
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.runtime.options import Options, option, threads_option
from loglin.runtime.parallel import ordered_map

log = logging.getLogger(__name__)

GROUP_LATTICES, GROUP_ARCS = 32, 5_000  # how much advances together
PRUNED_ARCS, EXACT_ARCS, EXACT_NGRAM_ARCS = 200_000, 1_000_000, 20_000_000
SEARCH_SCALE = 0.8  # of the lattices' own: a better language model earns a higher weight


@dataclass(frozen=True)
class RescoreOptions(Options):
    """How rescoring mixes the new models, and how widely it searches."""

    weights: tuple[float, ...] | None = option(
        None, "The interpolation weight of each `lm`. [default: equal]", minimum=0
    )
    mixing: str = option(
        "linear",
        "Interpolate the models' probabilities (linear) or their log probabilities (log-linear).",
        choices=("linear", "log-linear"),
    )
    lm_scale: float = option(
        1.0,
        "The weight of the new model against the old one, as in Kaldi's rescoring scripts.",
        minimum=0,
        maximum=100,
    )
    unknown_share: float | None = option(
        None,
        "Give each word that a model lacks this share of its unknown word's probability. [default: equal "
        "shares]",
        above=0,
        maximum=1,
    )
    boost: Path | None = option(None, "Favour the words and phrases in this file, which has one per line.")
    boost_weight: float = option(
        3.0,
        "Lower the graph cost by this for each word of a boosted phrase.",
        minimum=-MAX_WEIGHT,
        maximum=MAX_WEIGHT,
    )
    search: str = option(
        "auto",
        "The search method. auto is exact for n-grams and pruned for an RNNME. nbest rescores an n-best "
        "list.",
        choices=("auto", "pruned", "exact", "nbest"),
    )
    beam: float = option(7.0, "The beam of the pruned search.", minimum=0)
    merge_order: int | None = option(
        None,
        "The n-gram order at which the pruned search merges histories. [default: 16 for an LSTM, else 8]",
        minimum=2,
        maximum=32,
    )
    max_arcs: int | None = option(
        None,
        "The most arcs per lattice. At this limit a pruned search narrows its beam, and an exact search "
        f"fails. [default: {PRUNED_ARCS:,} if pruned; {EXACT_ARCS:,} if exact, or {EXACT_NGRAM_ARCS:,} for "
        "n-grams]",
        minimum=1,
        maximum=50_000_000,
    )
    nbest: int = option(
        100, "The length of the n-best list for `search='nbest'`.", minimum=1, maximum=1_000_000
    )
    acoustic_scale: float | None = option(
        None,
        f"The acoustic scale for pruning. The output stays unscaled. [default: {SEARCH_SCALE} of the "
        "lattices' own]",
        minimum=0,
        maximum=1000,
    )
    check_words: bool = check_words_option()
    check_old_lm: bool = option(True, "Stop if the lattices show that they do not hold `old_lm`.")
    threads: int = threads_option()


def load_models(
    symbols: SymbolTable,
    old: PathLike | None,
    new: ModelSources,
    unknown: str = DEFAULT_UNKNOWN,
    exact_backoff: bool = False,
    backoff: PathLike | None = None,
) -> tuple[LanguageModel | None, list[LanguageModel]]:
    """Opens the old model and the new ones, each file once.

    `exact_backoff` is for an old G.fst. `backoff` is an n-gram for the words that a new network lacks.
    """

    loaded: dict[PathLike, LanguageModel] = {}

    def opened(path: ModelSource) -> LanguageModel:
        if not isinstance(path, str | os.PathLike):
            return as_model(path, unknown)
        if path not in loaded:
            loaded[path] = load_model(path, unknown, symbols, exact_backoff and path == old)
        return loaded[path]

    removed = None if old is None else opened(old)
    if removed is not None and removed.order and not isinstance(removed, Grammar | ConstArpa):
        log.info(
            "%s is subtracted with exact backoff; for first-pass lattices their G.fst is the right model", old
        )
    models = [opened(path) for path in as_sources(new)]
    return removed, models if backoff is None else with_backoff(models, opened(backoff))


@dataclass(frozen=True)
class RescoringModels:
    """The files that rescoring needs.

    Parameters
    ----------
    words : str or Path
        The lattices' ``words.txt``.
    old_lm : str, Path or None
        The model whose costs the lattices hold; for first-pass lattices, their graph's ``G.fst``.
    lm : str, Path or model, or a sequence of them
        The new models: RNNMEs, ARPA files, KenLM binaries, ``G.carpa`` or ``G.fst``; or any
        that `Rescorer` takes.
    old_backoff : {"cheapest", "exact"}
        How an old ``G.fst`` backs off: as in a decoding graph, or as after phi composition.
    backoff : str or Path, optional
        An n-gram for the words that a new network lacks.
    unknown : str
        The token for unknown words, if the models do not show it.

    Examples
    --------
    >>> import loglin
    >>> symbols, old, new = loglin.RescoringModels("data/lang/words.txt", None, ["rnnme.lm"]).open()
    >>> old, len(new)
    (None, 1)
    """

    words: PathLike
    old_lm: PathLike | None
    lm: ModelSources
    old_backoff: str = "cheapest"
    backoff: PathLike | None = None
    unknown: str = DEFAULT_UNKNOWN

    def files(self) -> list[PathLike]:
        named = [self.words, self.old_lm, *as_sources(self.lm), self.backoff]
        return [each for each in named if isinstance(each, str | os.PathLike)]

    def open(self) -> tuple[SymbolTable, LanguageModel | None, list[LanguageModel]]:
        symbols, exact = read_symbols(self.words), self.old_backoff == "exact"
        old = None if self.old_lm == "none" else self.old_lm
        return symbols, *load_models(symbols, old, self.lm, self.unknown, exact, self.backoff)


class Rescorer:
    """Takes one language model's costs out of lattices in memory, and puts those of others in.

    Parameters
    ----------
    words : SymbolTable or sequence of str
        The spelling of the lattices' word ids.
    old : LanguageModel or None
        The model whose costs the lattices hold, if any.
    models : sequence of LanguageModel, kenlm.Model or function
        The new models, which are mixed. A function takes a list of sentences and returns their natural log
        probabilities. With `options.boost` and no `old`, there need be none.
    options : RescoreOptions, optional
        The weights and the search.

    Examples
    --------
    >>> import loglin
    >>> models = loglin.RescoringModels("data/lang/words.txt", "data/lang_test/G.fst", ["4gram.bin"])
    >>> rescorer = loglin.Rescorer(*models.open())
    >>> next(rescorer.rescore_all(loglin.read_lattices("exp/tri2b/decode_dev")))
    ('dev00-01', <Lattice: ...>)
    """

    def __init__(
        self,
        words: SymbolTable | Sequence[str],
        old: LanguageModel | None,
        models: Sequence[ModelSource],
        options: RescoreOptions | None = None,
    ) -> None:
        options, new = options or RescoreOptions(), list(map(as_model, models))
        self.symbols = words if isinstance(words, SymbolTable) else SymbolTable(list(words), {})
        boost = None
        if options.boost:
            on_arcs = {word for word in self.symbols.words if not NOT_A_WORD.fullmatch(word)}
            boost = PhraseBoost.read(options.boost, options.boost_weight, on_arcs)
        self._only_boosts = not new and old is None
        if boost and self._only_boosts:
            new, boost, options = [boost], None, replace(options, lm_scale=1, check_old_lm=False)
        if not all(model.scores_words for model in new):
            if options.search not in ("auto", "nbest"):
                raise LoglinError("a function scores only whole sentences, so it needs `search='nbest'`")
            options = replace(options, search="nbest", mixing="log-linear")
        self.options = options
        self.replacement = Replacement(
            self.symbols.words,
            old,
            new,
            weights=options.weights,
            log_linear=options.mixing == "log-linear",
            lm_scale=options.lm_scale,
            unknown_share=options.unknown_share,
            boost=boost,
        )
        finite = all(model.order is not None for model in self.replacement.models)
        pruned = options.search == "pruned" or (options.search == "auto" and not finite)
        max_arcs = options.max_arcs or (PRUNED_ARCS if pruned else EXACT_NGRAM_ARCS if finite else EXACT_ARCS)
        beam = options.beam if pruned else None
        merge_order = options.merge_order or max(model.merge_order for model in self.replacement.models)
        self._limits = Limits(0.0, beam, merge_order - 1, max_arcs)
        self.record: Record | None = None  # of the rescored lattices, once `for_lattices` has seen them

    def for_lattices(self, lattices: Iterable[Keyed], source: object = "") -> tuple[Self, Iterator[Keyed]]:
        """A rescorer for these lattices, and the lattices again. Their record and the first few are read.

        They show their scale and how the old model was charged, and are refused if they do not fit.
        """
        if self.record is not None:
            return self, iter(lattices)
        options, record = self.options, recorded(source)
        own_scale = record.acoustic_scale
        if options.acoustic_scale is None and own_scale is None:
            own_scale, lattices = find_scale(lattices, source)
        keyed, lattices = look_ahead(lattices, LATTICES, ARCS)
        first = list(keyed.values())
        if options.check_words:
            check_word_list(self.symbols, source, first)
        for key, lattice in keyed.items():
            with naming_utterance(source, key):
                self.replacement.check_spelling(lattice)

        if options.check_old_lm and record.kind == DECODING.name and self.replacement.old is None:
            raise InputError(
                source, "holds first-pass lattices, so `old_lm` is their graph's G.fst, not none"
            )
        held = RecordedModel.of(record)
        if held and not held.is_model(self.replacement.old):
            if options.check_old_lm:
                raise held.refusal(self.replacement, source)
            held = None
        prepared = self._with_first(first, own_scale, held)
        replacement, scale = prepared.replacement, prepared._limits.acoustic_scale
        sample = PathSample(first, replacement.words, scale)
        if options.check_words:
            check_perplexity(replacement, sample.best, source)
        if options.check_old_lm and not held:
            check_paths(replacement, sample, source)

        is_whole = options.lm_scale == 1 and options.check_old_lm and first
        models = [asdict(RecordedModel.put_in(replacement, sample.best))] if is_whole else None
        if self._only_boosts:
            models = record.language_models
        prepared.record = replace(
            record, words=word_list(self.symbols), acoustic_scale=own_scale, language_models=models
        )
        return prepared, lattices

    def _with_first(
        self, first: Sequence[Lattice], own_scale: float | None, held: RecordedModel | None
    ) -> Self:
        scale = self.options.acoustic_scale
        if scale is None:
            scale = round(SEARCH_SCALE * (own_scale or shown_scale(first)), 6)
        other = copy.copy(self)
        other._limits = replace(self._limits, acoustic_scale=scale)
        other.replacement = with_old_share(self.replacement, first, scale, held)
        return other

    def rescore(self, lattice: Lattice) -> Lattice:
        """One lattice, which is too little to show a wrong old model. `rescore_all` is faster on many."""
        self.replacement.check_spelling(lattice)
        prepared = self if self.record else self._with_first([lattice], None, None)
        return self.rescored(prepared._expand([lattice])[0])

    def rescore_all(self, lattices: Iterable[Keyed], source: object = "") -> Iterator[Keyed]:
        """Streams (key, lattice) pairs, on threads and in order. Errors name `source` and the key."""
        return ((key, self.rescored(expansion)) for key, expansion in self.expand_all(lattices, source))

    def rescored(self, expansion: Expansion, weights: Sequence[float] | None = None) -> Lattice:
        """The new costs for an expanded lattice, under any mixture weights."""
        change = self.replacement.change(expansion.scores, weights)
        return replace(expansion.lattice, graph=(expansion.lattice.graph + change).astype(np.float32))

    def expand_all(self, lattices: Iterable[Keyed], source: object = "") -> Iterator[tuple[str, Expansion]]:
        prepared, lattices = self.for_lattices(lattices, source)
        yield from prepared._expand_groups(_groups(lattices), source)

    def _expand_groups(
        self, groups: Iterable[list[Keyed]], source: object
    ) -> Iterator[tuple[str, Expansion]]:
        def attempt(group: list[Keyed]) -> Iterable[tuple[str, Expansion]]:
            keys, members = zip(*group, strict=True)
            try:
                return zip(keys, self._expand(members), strict=True)
            except GroupTooLargeError:
                # The generator runs only when its turn comes, so results do not pile up.
                return self._expand_groups(([member] for member in group), source)
            except ExpansionError as error:
                raise InputError(source, str(error), f"utterance {keys[error.index]}") from error

        for expansions in ordered_map(attempt, groups, self.options.threads):
            yield from expansions

    def _expand(self, lattices: Sequence[Lattice]) -> list[Expansion]:
        for index, lattice in enumerate(lattices):
            try:
                self.replacement.check_words(lattice)
            except LatticeError as error:
                raise ExpansionError(index, str(error)) from error
        if self.options.search == "nbest":
            lattices = [
                nbest_lattice(each, self.options.nbest, self._limits.acoustic_scale) for each in lattices
            ]
        return expand(lattices, self.replacement, self._limits)


def _groups(lattices: Iterable[Keyed]) -> Iterator[list[Keyed]]:
    group: list[Keyed] = []
    arcs = 0
    for key, lattice in lattices:
        if group and (len(group) == GROUP_LATTICES or arcs + lattice.num_arcs > GROUP_ARCS):
            yield group
            group, arcs = [], 0
        group.append((key, lattice))
        arcs += lattice.num_arcs
    if group:
        yield group
