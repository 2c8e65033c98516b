"""The errors of a set of lattices at every LM weight and word insertion penalty."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.files import PathLike
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.lang import read_unknown_word, read_words
from loglin.kaldi.symbols import SymbolTable
from loglin.kernels.sweep import best_words
from loglin.lattice.directory import read_directory
from loglin.lattice.lattice import Lattice, naming_utterance
from loglin.lattice.mbr import confusion_network
from loglin.lattice.paths import prune
from loglin.lattice.spelling import check_words
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.options import Options, option, threads_option
from loglin.parallel import ordered_map
from loglin.progress import progress
from loglin.scoring.wer import (
    Counts,
    Scores,
    Transcripts,
    Words,
    check_coverage,
    count_errors,
    read_transcripts,
    sum_by_speaker,
)

WORDS_TO_JUDGE, LEAST_RIGHT = 500, 0.005
SWEEP_CELLS = 1 << 22  # states times settings in one pass, which bounds the memory for a long lattice
log = logging.getLogger(__name__)


class Setting(NamedTuple):
    """A path costs graph + acoustic / lm_weight + penalty * words."""

    lm_weight: int
    penalty: float

    def __str__(self) -> str:
        return f"LM weight {self.lm_weight}, penalty {self.penalty}"


@dataclass(frozen=True)
class SweepOptions(Options):
    # Kaldi's 7 to 17 cuts off the best weight of small GMM systems above, and of hybrid models below.
    min_lmwt: int = option(4, "The lowest LM weight, by which acoustic costs are divided.", minimum=1)
    max_lmwt: int = option(30, "The highest LM weight.", minimum=1, maximum=1000)
    word_ins_penalty: tuple[float, ...] = option(
        (0.0, 0.5, 1.0), "The word insertion penalties.", minimum=-1000, maximum=1000
    )
    decode_mbr: bool = option(False, "Score the words of least Bayes risk, not the best path.")
    beam: float = option(6.0, "With --decode-mbr, prune the lattices to this beam first.", minimum=0)
    threads: int = threads_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.settings:
            raise LoglinError("the sweep is empty: it needs a penalty, and --min-lmwt at most --max-lmwt")

    @property
    def settings(self) -> list[Setting]:
        penalties = dict.fromkeys(map(float, self.word_ins_penalty))
        weights = range(self.min_lmwt, self.max_lmwt + 1)
        return [Setting(weight, penalty) for penalty in penalties for weight in weights]


DEFAULTS = SweepOptions()


class Sweep(dict[Setting, Scores]):
    """The scores at each setting. Choose on dev and read off test: `test[dev.best()]`."""

    def best(self) -> Setting:
        """The first setting with the lowest WER as printed. Logs it if a wider sweep might do better."""
        best = min(self, key=lambda setting: round(self[setting].total.wer, 2))
        weights, penalties = map(set, zip(*self, strict=True))
        if len(weights) > 1 and best.lm_weight in (min(weights), max(weights)):
            option_name = "--min-lmwt" if best.lm_weight == min(weights) else "--max-lmwt"
            log.warning("the best LM weight, %s, is at the edge of the sweep: see %s", best[0], option_name)
        if len(penalties) > 1 and best.penalty in (min(penalties), max(penalties)):
            log.info("the best penalty, %s, is at the edge of the sweep: see --word-ins-penalty", best[1])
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

    def __post_init__(self) -> None:
        self.settings = self.options.settings
        self.scales = np.array([1 / setting.lm_weight for setting in self.settings], np.float32)
        self.penalties = np.array([setting.penalty for setting in self.settings], np.float32)

    def mbr_words(self, lattice: Lattice) -> Iterator[bytes]:
        for weight, penalty in self.settings:
            pruned = prune(lattice, self.options.beam, 1 / weight, penalty)
            yield confusion_network(pruned, 1 / weight, penalty).words.tobytes()

    def best_words(self, lattice: Lattice) -> Iterator[bytes]:
        arcs = lattice.arc_start, lattice.word, lattice.target, lattice.graph, lattice.acoustic
        step = max(1, SWEEP_CELLS // len(lattice.arc_start))
        for first in range(0, len(self.settings), step):
            yield from best_words(
                *arcs, self.scales[first : first + step], self.penalties[first : first + step]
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


def sweep_lattices(
    lattices: Iterable[tuple[str, Lattice]],
    references: Transcripts,
    symbols: SymbolTable,
    options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] = (),
    source: object = "lattices",
) -> Sweep:
    """Drops `ignore` from the hypotheses. An utterance whose lattice is absent or empty is all deletions."""
    scorer = _UtteranceScorer(references, symbols, ignore, options, source)
    results = {}
    scored = ordered_map(scorer, lattices, options.threads)
    for key, result in progress(scored, total=len(references), desc="scoring", unit="lattices"):
        if key in results:
            raise InputError(source, "has two lattices", f"utterance {key}")
        if result is not None:
            results[key] = result
    check_coverage(references, results, source)
    missing = {key: count_errors(words, None) for key, words in references.items() if key not in results}
    sweep = Sweep()
    for k, setting in enumerate(options.settings):
        hypotheses = {key: result[k][0] for key, result in results.items() if result}
        counts = {key: missing[key] if key in missing else results[key][k][1] for key in references}
        sweep[setting] = Scores(references, hypotheses, counts)
    _check_spelling(sweep, symbols, source)
    return sweep


def _check_spelling(sweep: Sweep, symbols: SymbolTable, source: object) -> None:
    """Even a useless recogniser gets some common words right, unless they are spelled as other words."""
    totals = [scores.total for scores in sweep.values()]
    right = max(total.words - total.deletions - total.substitutions for total in totals)
    wrong = max(total.substitutions for total in totals)
    if wrong >= WORDS_TO_JUDGE and right < LEAST_RIGHT * wrong:
        raise InputError(
            source,
            f"{right} words are right and {wrong:,} wrong; is {symbols.source} the lattices' words.txt, "
            "and do the references have its case?",
        )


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
    symbols, lattices = read_words(graph_dir), read_directory(decode_dir)
    return sweep_lattices(lattices, references, symbols, options, ignore=ignore, source=decode_dir)
