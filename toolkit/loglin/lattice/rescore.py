"""Replacing the language model's costs in lattices."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loglin.errors import InputError
from loglin.files import PathLike
from loglin.kaldi.symbols import SymbolTable
from loglin.lattice.archive import Keyed
from loglin.lattice.expansion import CrowdedError, Expansion, ExpansionError, Limits, expand
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.paths import best_path, nbest_lattice
from loglin.lattice.replacement import Replacement
from loglin.lm.kaldi import Grammar, load_any_model
from loglin.lm.protocol import LanguageModel
from loglin.lm.shortlist import with_backoff
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.options import Options, option, threads_option
from loglin.parallel import ordered_map

log = logging.getLogger(__name__)

GROUP_LATTICES, GROUP_ARCS = 32, 5_000  # how much advances together
PRUNED_ARCS, EXACT_ARCS, EXACT_NGRAM_ARCS = 200_000, 1_000_000, 20_000_000
WORDS_TO_JUDGE = 100


@dataclass(frozen=True)
class RescoreOptions(Options):
    weights: tuple[float, ...] | None = option(None, "The weight of each --lm; equal by default.", minimum=0)
    mixing: str = option(
        "linear",
        "Mix the models' probabilities, word by word, or their costs.",
        choices=("linear", "log-linear"),
    )
    lm_scale: float = option(
        1.0, "Add this times (new cost - old cost): Kaldi's interpolation weight.", minimum=0, maximum=100
    )
    unknown_share: float | None = option(
        None,
        "The share of a model's unknown-word probability that each word it lacks gets; equal by default.",
        above=0,
        maximum=1,
    )
    search: str = option(
        "auto",
        "auto is exact for n-grams and pruned for an RNNME; nbest rescores only the best sentences, exactly.",
        choices=("auto", "pruned", "exact", "nbest"),
    )
    beam: float = option(7.0, "The beam of the pruned search.", minimum=0)
    merge_order: int | None = option(
        None,
        "The pruned search merges histories as an n-gram of this order does (12 for an LSTM, else 8).",
        minimum=2,
        maximum=32,
    )
    max_arcs: int | None = option(
        None,
        f"Arcs in one lattice, past which the pruned search narrows (default {PRUNED_ARCS:,}) "
        f"and the exact one fails ({EXACT_ARCS:,}; {EXACT_NGRAM_ARCS:,} for n-grams).",
        minimum=1,
        maximum=50_000_000,
    )
    nbest: int = option(100, "Sentences to keep under --search nbest.", minimum=1, maximum=1_000_000)
    acoustic_scale: float = option(
        0.08,
        "Scale of acoustic costs, for the search only: about 1 / the LM weight.",
        minimum=0,
        maximum=1000,
    )
    check_words: bool = option(
        True, "Stop if the best paths read as random words, as under a wrong words.txt."
    )
    threads: int = threads_option()


def load_models(
    symbols: SymbolTable,
    old: PathLike | None,
    new: Sequence[PathLike],
    unknown: str = DEFAULT_UNKNOWN,
    exact_backoff: bool = False,
    backoff: PathLike | None = None,
) -> tuple[LanguageModel | None, list[LanguageModel]]:
    """Opens the old model and the new ones, each file once.

    `exact_backoff` is for an old G.fst. `backoff` is an n-gram for the words that a new network lacks.
    """

    loaded: dict[PathLike, LanguageModel] = {}

    def opened(path: PathLike) -> LanguageModel:
        if path not in loaded:
            loaded[path] = load_any_model(path, symbols, unknown, exact_backoff and path == old)
        return loaded[path]

    removed = None if old is None else opened(old)
    if removed is not None and removed.order and not isinstance(removed, Grammar):
        log.info(
            "%s is taken out by exact backoff; for first-pass lattices their G.fst is the right model", old
        )
    models = [opened(path) for path in new]
    return removed, models if backoff is None else with_backoff(models, opened(backoff))


class Rescorer:
    """Takes the costs of `old` out of lattices, and puts those of `models` in.

    `words` spells the lattices' word ids. `old` is None if the lattices hold no language model costs.
    """

    def __init__(
        self,
        words: Sequence[str],
        old: LanguageModel | None,
        models: Sequence[LanguageModel],
        options: RescoreOptions | None = None,
    ) -> None:
        self.options = options = options or RescoreOptions()
        self.replacement = Replacement(
            words,
            old,
            models,
            weights=options.weights,
            log_linear=options.mixing == "log-linear",
            lm_scale=options.lm_scale,
            unknown_share=options.unknown_share,
        )
        finite = all(model.order is not None for model in self.replacement.models)
        pruned = options.search == "pruned" or (options.search == "auto" and not finite)
        max_arcs = options.max_arcs or (PRUNED_ARCS if pruned else EXACT_NGRAM_ARCS if finite else EXACT_ARCS)
        beam = options.beam if pruned else None
        merge_order = options.merge_order or max(model.merge_order for model in self.replacement.models)
        self._limits = Limits(options.acoustic_scale, beam, merge_order - 1, max_arcs)

    def rescore(self, lattice: Lattice) -> Lattice:
        """One lattice. `rescore_all` is faster on many."""
        return self.rescored(self._expand([lattice])[0])

    def rescore_all(self, lattices: Iterable[Keyed], source: object = "") -> Iterator[Keyed]:
        """Streams (key, lattice) pairs, on threads and in order. Errors name `source` and the key."""
        return ((key, self.rescored(expansion)) for key, expansion in self.expand_all(lattices, source))

    def rescored(self, expansion: Expansion, weights: Sequence[float] | None = None) -> Lattice:
        """The new costs for an expanded lattice, under any mixture weights."""
        change = self.replacement.change(expansion.scores, weights)
        return replace(expansion.lattice, graph=(expansion.lattice.graph + change).astype(np.float32))

    def expand_all(self, lattices: Iterable[Keyed], source: object = "") -> Iterator[tuple[str, Expansion]]:
        check = _SenseCheck(self.replacement, self.options.acoustic_scale, source)
        for key, expansion in self._expand_groups(_groups(lattices), source):
            if self.options.check_words:
                check.add(key, expansion)
            yield key, expansion

    def _expand_groups(
        self, groups: Iterable[list[Keyed]], source: object
    ) -> Iterator[tuple[str, Expansion]]:
        def attempt(group: list[Keyed]) -> Iterable[tuple[str, Expansion]]:
            keys, members = zip(*group, strict=True)
            try:
                return zip(keys, self._expand(members), strict=True)
            except CrowdedError:  # The generator runs only when its turn comes, so results do not pile up.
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
                nbest_lattice(each, self.options.nbest, self.options.acoustic_scale) for each in lattices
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


class _SenseCheck:
    """Another system's words.txt spells every id, but as random words. No other sign of it is left."""

    def __init__(self, replacement: Replacement, acoustic_scale: float, source: object) -> None:
        self.replacement, self.acoustic_scale, self.source = replacement, acoustic_scale, source
        self.tokens, self.cost = 0, 0.0

    def add(self, key: str, expansion: Expansion) -> None:
        if self.tokens >= WORDS_TO_JUDGE or not expansion.lattice.num_states:
            return
        path = best_path(expansion.lattice, self.acoustic_scale)
        self.tokens += len(path.words) + 1
        self.cost -= float(self.replacement.mixed(expansion.scores[:, path.arcs]).sum())
        if self.tokens >= WORDS_TO_JUDGE and self._worse_than_guessing():
            words = " ".join(self.replacement.words[word] for word in path.words[:8])
            raise InputError(
                self.source,
                f"the best paths so far read as random words ({words!r}), with a perplexity of "
                f"{math.exp(min(self.cost / self.tokens, 99)):,.0f}; is this the lattices' words.txt? "
                "If it is, use --no-check-words",
                f"utterance {key}",
            )

    def _worse_than_guessing(self) -> bool:
        excess = self.cost / self.tokens - 1  # A margin of one nat a word lets an untrained model pass.
        return excess > math.log(len(self.replacement.words)) and all(
            excess > math.log1p(len(model.words)) for model in self.replacement.new
        )
