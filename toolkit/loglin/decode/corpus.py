"""Decoding many utterances on threads: from log-likelihoods, or from a data directory and a model."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loglin.decode.decoder import (
    CHUNK_FRAMES,
    USUAL_SCALE,
    DeadEndError,
    Decoder,
    Hypothesis,
    Result,
    SearchOptions,
)
from loglin.decode.graph import Graph
from loglin.decode.resume import Pieces, identity_of
from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_value
from loglin.kaldi.counting import counter
from loglin.kaldi.data import DataDir
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import read_matrices
from loglin.kaldi.outputs import DECODING, new_directory
from loglin.kaldi.record import word_list
from loglin.kaldi.table import check_output
from loglin.lattice import archive
from loglin.runtime.arrays import Floats
from loglin.runtime.options import inherited, option, threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import Total, progress

if TYPE_CHECKING:
    from loglin.acoustic.model import AcousticModel

Score = Callable[[Floats], Floats]
CHAIN_POST_DECODE_ACWT = 10.0  # brings the best LM weight to where scoring scripts look for it
log = logging.getLogger(__name__)


def quick_option() -> Any:
    return option(True, "Score with 8-bit products where they are faster; they err by about 0.1.")


@dataclass(frozen=True)
class GenerateOptions(SearchOptions):
    post_decode_acwt: float | None = option(
        None,
        "Multiply the lattices' acoustic costs by this. [default: 10 for a chain model without "
        "--acoustic-scale, else 1]",
        minimum=1e-4,
        maximum=1e4,
    )
    threads: int = threads_option()


@dataclass(frozen=True)
class DecodeOptions(SearchOptions):
    """Defaults for the log-linear model; docs/decoding.md says how they were chosen."""

    beam: float = inherited(SearchOptions, "beam", 15.0)
    lattice_beam: float = inherited(SearchOptions, "lattice_beam", 8.0)
    max_active: int = inherited(SearchOptions, "max_active", 6000)
    acoustic_scale: float = option(USUAL_SCALE, "Weight of the log-likelihoods.", minimum=1e-4, maximum=1e4)
    threads: int = threads_option()
    quick: bool = quick_option()


@dataclass
class Totals:
    """`partial` utterances reached no final state, and `skipped` ones have no result."""

    utterances: int = 0
    partial: int = 0
    skipped: int = 0
    frames: int = 0
    cost: float = 0.0

    def count(self, best: Hypothesis | None) -> None:
        if best is None:
            self.skipped += 1
            return
        self.utterances += 1
        self.partial += not best.complete
        self.frames += len(best.alignment)
        self.cost += best.cost

    def summary(self) -> dict[str, float]:
        counts = {name: value for name, value in vars(self).items() if name != "cost"}
        return {**counts, "cost_per_frame": self.cost / max(self.frames, 1)}


def feed(decoder: Decoder, features: Floats, score: Score) -> None:
    """Score and search a chunk at a time, so that a long utterance's log-likelihoods never exist at once."""
    for first in range(0, len(features), CHUNK_FRAMES):
        decoder.accept(score(features[first : first + CHUNK_FRAMES]))


def decode_utterances(
    graph: Graph,
    utterances: Iterable[tuple[str, Floats]],
    options: GenerateOptions | DecodeOptions,
    score: Score = lambda log_likelihoods: log_likelihoods,
    source: object = "input",
) -> Iterator[tuple[str, Result | None]]:
    """Results in the order given. An utterance with no frames or no path gets a warning and None."""
    local = threading.local()

    def decode(utterance: tuple[str, Floats]) -> tuple[str, Result | None]:
        key, features = utterance
        if not len(features):
            log.warning("%s: skipped: it has no frames", key)
            return key, None
        if not hasattr(local, "decoder"):
            local.decoder = Decoder(graph, options)
        try:
            feed(local.decoder, features, score)
            result = local.decoder.finish(key)
        except DeadEndError as error:
            log.warning("%s: skipped: %s", key, error)
            return key, None
        except LoglinError as error:
            raise InputError(source, str(error), f"key {key}") from error
        if not result.best.complete:
            log.warning("%s: no final state was in reach, so the result is partial", key)
        return key, result

    return ordered_map(decode, utterances, options.threads)


def _lattices(
    results: Iterable[tuple[str, Result | None]], totals: Totals, expected: Total
) -> Iterator[archive.Keyed]:
    for key, result in progress(results, total=expected, desc="decoding", unit="utterances"):
        totals.count(None if result is None else result.best)
        if result is not None:
            yield key, result.lattice
    if not totals.utterances + totals.skipped:
        raise LoglinError("there are no utterances to decode")
    if not totals.utterances:
        raise LoglinError(f"none of the {totals.skipped} utterances could be decoded")


def generate_lattices(
    graph: Graph, rspec: PathLike, wspec: PathLike, options: GenerateOptions | None = None
) -> Totals:
    """Decode a table of log-likelihoods into a table of lattices."""
    options, totals = options or GenerateOptions(), Totals()
    check_output(wspec, [Format.LATTICES], [rspec])
    results = decode_utterances(graph, read_matrices(rspec), options, source=rspec)
    lattices = _lattices(results, totals, counter(rspec, read_matrices))
    # Whoever gives the scale runs this as latgen-faster-mapped, and may scale the lattices afterwards.
    as_recipes = graph.is_chain and options.acoustic_scale is None
    if (factor := options.post_decode_acwt or (CHAIN_POST_DECODE_ACWT if as_recipes else 1)) != 1:
        lattices = ((key, replace(each, acoustic=each.acoustic * factor)) for key, each in lattices)
    archive.write_lattices(wspec, lattices)
    return totals


def _stated_frame_shift(data: DataDir) -> float | None:
    """Kaldi's scripts leave it beside features of any kind."""
    if not (path := data.file("frame_shift")).exists():
        return None
    with suppress(ValueError):
        if 0 < (seconds := float(read_value(path))) <= 1:
            return seconds
    raise InputError(path, "should hold the seconds in a frame")


def decode_directory(
    model: "AcousticModel",
    graph: Graph,
    data: DataDir,
    decode_dir: PathLike,
    options: DecodeOptions | None = None,
    transform_dir: PathLike | None = None,
    restart_if_changed: bool = False,
) -> Totals:
    """Write `lat.1.gz`, `num_jobs` and the record, going on from a run that was stopped.

    If that had other inputs or options it is an error, unless `restart_if_changed`.
    `DataDir(path, only=keys)` decodes a subset.
    """
    options, decode_dir = options or DecodeOptions(), Path(decode_dir)
    graph.check_model(model.transitions)
    words = graph.read_words()
    record = replace(
        model.record(), words=word_list(words) if words else None, acoustic_scale=options.acoustic_scale
    )
    record = replace(record, frame_shift=record.frame_shift or _stated_frame_shift(data))
    inputs = filter(None, [model.system_dir, graph.directory, data.path, transform_dir])
    score = partial(model.log_likelihoods, quick=options.quick)
    pieces = Pieces(decode_dir, identity_of(model, graph, options))
    with new_directory(decode_dir, DECODING, record, inputs) as scratch:
        read = partial(model.pipeline.read, data, transform_dir)
        utterances, earlier = pieces.resume(read, restart_if_changed)
        totals = Totals(**earlier)
        results = decode_utterances(graph, utterances, options, score, data.path)
        lattices = _lattices(results, totals, len(data.utterances) - totals.utterances - totals.skipped)
        pieces.write(lattices, scratch / DECODING.key_file, partial(asdict, totals))
        (scratch / "num_jobs").write_text("1\n")
    pieces.remove()
    return totals
