"""Choosing the weights of a mixture of language models by the word errors on dev lattices."""

import itertools
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from loglin.io.files import PathLike
from loglin.io.text import word_set
from loglin.kaldi.data import job_files, maybe_gzipped
from loglin.kaldi.outputs import RESCORING, check_directory
from loglin.kaldi.symbols import SymbolTable
from loglin.lattice.archive import DirectoryLattices, Keyed, read_lattices
from loglin.lattice.directory import rescore_directory
from loglin.lattice.rescore import RescoreOptions, Rescorer, RescoringModels
from loglin.lattice.scale import check_same_scale
from loglin.lm.protocol import LanguageModel
from loglin.scoring.sweep import DEFAULTS, Setting, Sweep, SweepOptions, sweep_lattices, unknown_words
from loglin.scoring.wer import Counts, Transcripts, read_transcripts

log = logging.getLogger(__name__)

STEPS = 10  # Weights are multiples of 1 / STEPS. A dev set of the usual size cannot tell finer ones apart.

Weights = tuple[float, ...]
_Shares = tuple[int, ...]


class Tuned(NamedTuple):
    weights: Weights
    errors: dict[Weights, int]  # of each mixture tried, at its own best LM weight and penalty


def tune_weights(
    rescorer: Rescorer,
    lattices: Iterable[Keyed],
    references: Transcripts,
    symbols: SymbolTable,
    options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] = (),
    source: object = "lattices",
) -> Tuned:
    """Expands the lattices once, under the rescorer's own weights, and tries other weights on those arcs.

    Weight moves between two models at a time, for as long as that removes errors; with two models, that is
    every mixture. Of equally good mixtures the most even wins.
    """
    count = len(rescorer.replacement.new)
    if count == 1:
        return Tuned((1.0,), {})
    rescorer, lattices = rescorer.for_lattices(lattices, source)
    expansions = list(rescorer.expand_all(((key, each.without_ids()) for key, each in lattices), source))
    # Whoever scores the result names the utterances that only one side has; here it would be once a mixture.
    expansions = [(key, each) for key, each in expansions if key in references and each.lattice.num_states]
    present = {key: references[key] for key, _ in expansions} or references
    errors: dict[Weights, int] = {}

    def objective(shares: _Shares) -> tuple[int, int]:
        weights = _weights(shares)
        if weights not in errors:
            rescored = ((key, rescorer.rescored(each, weights)) for key, each in expansions)
            sweep = sweep_lattices(rescored, present, symbols, options, ignore=ignore, source=source)
            errors[weights] = min(scores.total.errors for scores in sweep.values())
            log.info("weights %s: %d errors", ",".join(map(str, weights)), errors[weights])
        return errors[weights], sum(share**2 for share in shares)

    shares = tuple((STEPS + model) // count for model in range(count))
    while (better := min(_moves(shares), key=objective)) != shares:
        shares = better
    return Tuned(_weights(shares), errors)


class DecodedSet(NamedTuple):
    references: Transcripts
    decode_dir: PathLike

    @classmethod
    def read(cls, data: PathLike, decode_dir: PathLike, ignore: Collection[str] = ()) -> DecodedSet:
        references = read_transcripts(maybe_gzipped(Path(data, "text")), ignore)
        job_files(decode_dir, "lat", ".gz")  # A missing file is better found before the tuning than after.
        return cls(references, decode_dir)


def tune_and_sweep(
    sets: Mapping[str, DecodedSet],
    symbols: SymbolTable,
    old: LanguageModel | None,
    models: Sequence[LanguageModel],
    options: RescoreOptions,
    sweep_options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] = (),
    output_dir: PathLike | None = None,
) -> tuple[Weights, dict[str, Sweep]]:
    """Tunes the weights on the set named "dev", unless `options` has some, then rescores and sweeps each set.

    The lattices of each go to `output_dir`/NAME.
    """
    sweep_options = replace(sweep_options, check_words=options.check_words)
    rescorer = Rescorer(symbols, old, models, options)
    for name, (_, decode_dir) in sets.items():  # A refusal is better had before the tuning than after.
        if output_dir:
            check_directory(Path(output_dir, name), RESCORING, [each.decode_dir for each in sets.values()])
        if name != "dev":
            check_same_scale(sets.get("dev", sets[name]).decode_dir, decode_dir)
            rescorer.for_lattices(read_lattices(decode_dir), decode_dir)
    weights = options.weights
    if weights is None:
        references, decode_dir = sets["dev"]
        lattices: Iterable[Keyed] = read_lattices(decode_dir)
        weights = tune_weights(
            rescorer, lattices, references, symbols, sweep_options, ignore=ignore, source=decode_dir
        ).weights
    rescorer = Rescorer(symbols, old, models, replace(options, weights=weights))
    sweeps = {}
    for name, (references, decode_dir) in sets.items():
        if output_dir:
            rescore_directory(rescorer, decode_dir, Path(output_dir, name))
            lattices = DirectoryLattices(Path(output_dir, name))
        else:
            lattices = rescorer.rescore_all(read_lattices(decode_dir), decode_dir)
        sweeps[name] = sweep_lattices(
            lattices, references, symbols, sweep_options, ignore=ignore, source=decode_dir
        )
    return weights, sweeps


class TunedRescoring(NamedTuple):
    weights: Weights  # of the new models
    setting: Setting  # the best on dev
    totals: dict[str, Counts]  # of "dev" and "test" at that setting


def tune_rescoring(
    dev: tuple[PathLike, PathLike],
    test: tuple[PathLike, PathLike] | None,
    models: RescoringModels,
    options: RescoreOptions | None = None,
    sweep_options: SweepOptions = DEFAULTS,
    *,
    ignore: Collection[str] = (),
    output_dir: PathLike | None = None,
) -> TunedRescoring:
    """Choose the mixture weights, the LM weight and the penalty on dev, as `loglin lattice tune` does.

    Parameters
    ----------
    dev : (str or Path, str or Path)
        A data directory and its decode directory.
    test : (str or Path, str or Path) or None
        The same for a set to which the choice is applied.
    models : RescoringModels
        The word list, the old model and the new ones.
    options : RescoreOptions, optional
        The search. Weights that it gives are kept.
    sweep_options : SweepOptions, optional
        The LM weights and penalties to try.
    ignore : collection of str
        Words to leave out of the WER, besides the unknown word.
    output_dir : str or Path, optional
        Where the rescored lattices go, in ``dev`` and ``test``.

    Returns
    -------
    TunedRescoring
        The `weights`, the `setting`, and each set's error counts in `totals`.

    Examples
    --------
    >>> import loglin
    >>> new = ["rnnme.lm", "4gram.bin"]
    >>> models = loglin.RescoringModels("data/lang/words.txt", "data/lang_test/G.fst", new)
    >>> round(sum(loglin.tune_rescoring(("data/dev", "exp/tri2b/decode_dev"), None, models).weights), 6)
    1.0
    """
    options = options or RescoreOptions()
    dropped = {models.unknown, *word_set(ignore), *unknown_words(Path(models.words).parent)}
    sets = {name: DecodedSet.read(*each, dropped) for name, each in (("dev", dev), ("test", test)) if each}
    sweep_options = replace(sweep_options, threads=options.threads)
    weights, sweeps = tune_and_sweep(
        sets, *models.open(), options, sweep_options, ignore=dropped, output_dir=output_dir
    )
    setting = sweeps["dev"].best()
    return TunedRescoring(weights, setting, {name: sweep[setting].total for name, sweep in sweeps.items()})


def _weights(shares: _Shares) -> Weights:
    return tuple(share / STEPS for share in shares)


def _moves(shares: _Shares) -> Iterator[_Shares]:
    yield shares
    for giver, taker in itertools.permutations(range(len(shares)), 2):
        for amount in range(1, shares[giver] + 1):
            moved = list(shares)
            moved[giver] -= amount
            moved[taker] += amount
            yield tuple(moved)
