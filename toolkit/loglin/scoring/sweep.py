"""The errors of a set of lattices at every LM weight and word insertion penalty."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import word_set
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.lang import read_unknown_word, read_words
from loglin.kaldi.symbols import SymbolTable
from loglin.kernels.sweep import best_words
from loglin.lattice.archive import DirectoryLattices, Keyed
from loglin.lattice.lattice import Lattice, naming_utterance
from loglin.lattice.mbr import confusion_network
from loglin.lattice.origin import WORDS_ADVICE, check_word_list, check_words_option, look_ahead
from loglin.lattice.paths import DEFAULT_ACOUSTIC_SCALE, prune
from loglin.lattice.scale import known_scale
from loglin.lattice.spelling import check_words
from loglin.lattice.word_ids import UTTERANCES, check_word_ids
from loglin.lm.coverage import check_vocabulary_option, require_coverage
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.runtime.options import Options, option, threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress
from loglin.scoring import weights
from loglin.scoring.wer import (
    Counts,
    Scores,
    Transcripts,
    Words,
    check_utterances,
    count_errors,
    read_transcripts,
    sum_by_speaker,
    word_counts,
)

ENOUGH_WORDS, LEAST_RIGHT = 500, 0.005
SWEEP_CELLS = 1 << 22  # states times settings in one pass, which bounds the memory for a long lattice
log = logging.getLogger(__name__)


class Setting(NamedTuple):
    """A path costs graph + acoustic / lm_weight + penalty * words."""

    lm_weight: float
    penalty: float

    def __str__(self) -> str:
        return f"LM weight {self.lm_weight}, penalty {self.penalty}"


@dataclass(frozen=True)
class SweepOptions(Options):
    """The LM weights and word insertion penalties that scoring tries."""

    min_lmwt: float | None = option(
        None,
        "The lowest LM weight to try. By default the sweep widens until the best is inside it.",
        minimum=0.001,
        maximum=1000,
    )
    max_lmwt: float | None = option(
        None,
        "The highest LM weight to try. By default the sweep widens until the best is inside it.",
        minimum=0.001,
        maximum=1000,
    )
    word_ins_penalty: tuple[float, ...] = option(
        (0.0, 0.5, 1.0), "The word insertion penalties to try.", minimum=-1000, maximum=1000
    )
    decode_mbr: bool = option(False, "Score the words of least Bayes risk, not the best path.")
    beam: float = option(6.0, "With `decode_mbr`, prune the lattices to this beam first.", minimum=0)
    threads: int = threads_option()
    check_words: bool = check_words_option()
    check_vocabulary: bool = check_vocabulary_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.word_ins_penalty or (self.min_lmwt or 0) > (self.max_lmwt or np.inf):
            raise LoglinError("the sweep is empty: it needs a penalty, and `min_lmwt` at most `max_lmwt`")

    def settings_at(self, lm_weights: Sequence[float]) -> list[Setting]:
        penalties = dict.fromkeys(map(float, self.word_ins_penalty))
        return [Setting(weight, penalty) for penalty in penalties for weight in lm_weights]


DEFAULTS = SweepOptions()


class Sweep(dict[Setting, Scores]):
    """The scores at each setting. Choose on dev and read off test: `test[dev.best()]`.

    A setting that the sweep lacks is scored when it is asked for.
    """

    def __init__(self, measure: Callable[[list[Setting]], dict[Setting, Scores]]) -> None:
        self._measure = measure

    def __repr__(self) -> str:
        return (
            f"<Sweep: {len(self)} settings, lowest WER {min(each.total.wer for each in self.values()):.2f}>"
        )

    def __missing__(self, setting: Setting) -> Scores:
        self.add([Setting(weights.plain(setting[0]), float(setting[1]))])
        return self[Setting(weights.plain(setting[0]), setting[1])]

    def add(self, settings: list[Setting]) -> None:
        self.update(self._measure(settings))

    def widen(self, options: SweepOptions, upwards: bool) -> None:
        """Adds further weights on one side while none does better than the last one there."""
        before = np.inf
        while 0 < (least := min(scores.total.errors for scores in self.values())) < before:
            edge = (max if upwards else min)(setting.lm_weight for setting in self)
            further = weights.beyond(edge, upwards)
            if not further or all(self[each].total.errors > least for each in options.settings_at([edge])):
                break
            self.add(options.settings_at(further))
            before = least

    def best(self) -> Setting:
        """The first setting with the lowest WER as printed. Logs it if a wider sweep might do better."""
        best = min(self, key=lambda setting: round(self[setting].total.wer, 2))
        tried, penalties = map(set, zip(*self, strict=True))
        if len(tried) > 1 and best.lm_weight in (min(tried), max(tried)) and self[best].total.errors:
            option_name = "`min_lmwt`" if best.lm_weight == min(tried) else "`max_lmwt`"
            log.warning(
                "the best LM weight, %s, is at the edge of the sweep; widen it with %s", best[0], option_name
            )
        if len(penalties) > 1 and best.penalty in (min(penalties), max(penalties)):
            log.info(
                "the best penalty, %s, is at the edge of the sweep; widen it with `word_ins_penalty`", best[1]
            )
        return best

    def held_out(self, speakers: Mapping[str, str]) -> tuple[Scores, dict[str, Setting]]:
        """For data with no dev set: each speaker's setting is the best for the others. Gives those too."""
        own = {setting: sum_by_speaker(scores.utterances, speakers) for setting, scores in self.items()}
        first = next(iter(self))
        if len(own[first]) < 2:
            raise LoglinError("holding out speakers needs at least two of them")
        settings = {
            speaker: min(self, key=lambda setting: self[setting].total.errors - own[setting][speaker].errors)
            for speaker in own[first]
        }
        references, heard = self[first].references, self[first].hypotheses
        hypotheses = {key: self[settings[speakers[key]]].hypotheses[key] for key in heard}
        counts = {key: self[settings[speakers[key]]].utterances[key] for key in references}
        return Scores(references, hypotheses, counts), settings


@dataclass
class _UtteranceScorer:
    references: Transcripts
    symbols: SymbolTable
    ignore: Collection[str]
    options: SweepOptions
    source: object
    settings: list[Setting]

    def __post_init__(self) -> None:
        self.scales = np.array([1 / setting.lm_weight for setting in self.settings], np.float32)
        self.penalties = np.array([setting.penalty for setting in self.settings], np.float32)

    def mbr_words(self, lattice: Lattice) -> Iterator[bytes]:
        for weight, penalty in self.settings:
            pruned = prune(lattice, self.options.beam, 1 / weight, penalty)
            yield confusion_network(pruned, 1 / weight, penalty).words.tobytes()

    def best_words(self, lattice: Lattice) -> Iterator[bytes]:
        step = max(1, SWEEP_CELLS // len(lattice.arc_start))
        for first in range(0, len(self.settings), step):
            yield from best_words(
                lattice, self.scales[first : first + step], self.penalties[first : first + step]
            )

    def __call__(self, item: tuple[str, Lattice]) -> tuple[str, Sequence[tuple[Words, Counts]] | None]:
        """The hypothesis and its counts at each setting; few of them differ, and each is scored once."""
        key, lattice = item
        if lattice.word.size == 0:
            return key, None
        if key not in self.references:
            return key, ()
        with naming_utterance(self.source, key):
            check_words(lattice, self.symbols.words)
            paths = list(self.mbr_words(lattice) if self.options.decode_mbr else self.best_words(lattice))
        scored = {}
        for path in set(paths):
            spelled = map(self.symbols.words.__getitem__, memoryview(path).cast("i"))
            words = [word for word in spelled if word not in self.ignore]
            scored[path] = words, count_errors(self.references[key], words)
        return key, [scored[path] for path in paths]


def _scores_at(scorer: _UtteranceScorer, lattices: Iterable[Keyed], is_first: bool) -> dict[Setting, Scores]:
    references, results = scorer.references, {}
    scored = ordered_map(scorer, lattices, scorer.options.threads)
    for key, result in progress(scored, total=len(references), desc="scoring", unit="lattices"):
        if key in results:
            raise InputError(scorer.source, "has two lattices", f"utterance {key}")
        if result is not None:
            results[key] = result
    if is_first:
        check_utterances(references, results, scorer.source)
    missing = {key: count_errors(words, None) for key, words in references.items() if key not in results}
    swept = {}
    for k, setting in enumerate(scorer.settings):
        hypotheses = {key: result[k][0] for key, result in results.items() if result}
        counts = {key: missing[key] if key in missing else results[key][k][1] for key in references}
        swept[setting] = Scores(references, hypotheses, counts)
    return swept


def sweep_lattices(
    lattices: Iterable[Keyed],
    references: Transcripts,
    symbols: SymbolTable,
    options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] = (),
    source: object = "lattices",
) -> Sweep:
    """Drops `ignore` from the hypotheses. An utterance whose lattice is absent or empty is all deletions.

    The sweep widens until its best LM weight is inside it, or at a bound that the options give. That takes
    further passes, so the lattices of an iterator, which can be read only once, are kept in memory.
    """
    if options.check_vocabulary:
        require_coverage("the references", word_counts(references.values()), symbols.ids, symbols.source)
    first, stream = look_ahead(lattices)
    if options.check_words:
        check_word_list(symbols, source, first.values())
    if isinstance(lattices, Iterator):  # MBR aligns by time, so it needs the transition-ids
        lattices = [(key, each if options.decode_mbr else each.without_ids()) for key, each in stream]
        stream = iter(lattices)

    def measure(settings: list[Setting], first_pass: Iterator[Keyed] | None = None) -> dict[Setting, Scores]:
        scorer = _UtteranceScorer(references, symbols, word_set(ignore), options, source, settings)
        return _scores_at(scorer, first_pass or lattices, first_pass is not None)

    sweep = Sweep(measure)
    scale = known_scale(first.values(), source) or DEFAULT_ACOUSTIC_SCALE
    is_range = options.min_lmwt != options.max_lmwt  # one weight is meant; a range may be a stock recipe's
    if is_range and scale > DEFAULT_ACOUSTIC_SCALE and (options.min_lmwt or 0) * scale >= weights.LOWEST:
        cause = (
            f"has lattices whose LM weight is about {1 / scale:g}, far below `min_lmwt={options.min_lmwt:g}`"
        )
        raise InputError(source, f"{cause}; leave the range out, and the sweep finds it")
    start = options.settings_at(weights.first_weights(options.min_lmwt, options.max_lmwt, scale))
    sweep.update(measure(start, stream))
    if options.check_words:
        _check_spelling(min(sweep.values(), key=lambda scores: scores.total.errors), symbols, source)
    for bound, upwards in (options.min_lmwt, False), (options.max_lmwt, True):
        if bound is None:
            sweep.widen(options, upwards)
    return sweep


def _check_spelling(best: Scores, symbols: SymbolTable, source: object) -> None:
    heard = islice(best.hypotheses.items(), UTTERANCES)
    ids = {key: [symbols.ids[word] for word in words if word in symbols.ids] for key, words in heard}
    check_word_ids(ids, best.references, symbols)
    # Even a useless recogniser gets some common words right, unless they are spelled as other words.
    wrong = best.total.substitutions
    right = best.total.words - best.total.deletions - wrong
    if wrong >= ENOUGH_WORDS and right < LEAST_RIGHT * wrong:
        cause = f"spells {right} words of {source} right and {wrong:,} wrong"
        raise InputError(symbols.source, f"{cause}, so it is not the lattices' words.txt: {WORDS_ADVICE}")


def unknown_words(graph_dir: PathLike) -> set[str]:
    """A lang directory's unknown word; for a graph directory, which has no record, the usual spellings."""
    recorded = read_unknown_word(graph_dir)
    return {recorded} if recorded else set(USUAL_UNKNOWNS)


def sweep_directory(
    data: PathLike,
    graph_dir: PathLike,
    decode_dir: PathLike,
    options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] | None = None,
) -> Sweep:
    """Scores `lat.*.gz` against DATA/text, dropping `ignore` (by default the unknown word) from both."""
    ignore = unknown_words(graph_dir) if ignore is None else ignore
    references = read_transcripts(maybe_gzipped(existing_directory(data) / "text"), ignore)
    symbols, lattices = read_words(graph_dir), DirectoryLattices(Path(decode_dir))
    return sweep_lattices(lattices, references, symbols, options, ignore=ignore, source=Path(decode_dir))
