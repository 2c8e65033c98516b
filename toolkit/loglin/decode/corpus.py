"""Decoding many utterances on threads: from log-likelihoods, or from a data directory and a model."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

from loglin.decode.decoder import (
    USUAL_SCALE,
    DeadEndError,
    Decoder,
    Result,
    SearchOptions,
)
from loglin.decode.graph import Graph
from loglin.decode.protocol import AcousticScorer, HybridModel, StoredLikelihoods
from loglin.decode.resume import DecodingCheckpoint, identity_of
from loglin.errors import LoglinError, naming_input
from loglin.features.pipeline import write_fmllr
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import read_matrices
from loglin.kaldi.outputs import DECODING, new_directory
from loglin.kaldi.record import word_list
from loglin.kaldi.table import check_output, counter
from loglin.lattice import archive
from loglin.lattice.paths import BestPath
from loglin.runtime.arrays import Floats
from loglin.runtime.options import inherited, option, threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import Total, progress

CHAIN_POST_DECODE_ACWT = 10.0  # brings the best LM weight to where scoring scripts look for it
log = logging.getLogger(__name__)


def int8_option() -> Any:
    return option(True, "Use 8-bit products where they are faster. Log-likelihoods then differ by about 0.1.")


@dataclass(frozen=True)
class GenerateOptions(SearchOptions):
    """The options of `generate_lattices`, with the defaults of Kaldi's `latgen-faster-mapped`."""

    post_decode_acwt: float | None = option(
        None,
        "Multiply the lattices' acoustic costs by this. [default: 10 for a chain model without "
        "`acoustic_scale`, else 1]",
        minimum=1e-4,
        maximum=1e4,
    )
    threads: int = threads_option()


USUAL_SEARCH = SearchOptions(beam=15.0, max_active=6000, acoustic_scale=USUAL_SCALE)
# The scores of a model of wide features deserve more trust, and so need less search.
WIDE_SEARCH = SearchOptions(beam=13.0, max_active=3000, acoustic_scale=0.14)
_BY_MODEL = "beam", "max_active", "acoustic_scale"


def _by_model(name: str) -> Any:
    metadata = SearchOptions.__dataclass_fields__[name].metadata
    usual, wide = getattr(USUAL_SEARCH, name), getattr(WIDE_SEARCH, name)
    text = f"{metadata['help'].partition(' [')[0]} [default: {usual:g}; {wide:g} on an encoder's features]"
    return field(default=None, metadata=metadata | {"help": text})


@dataclass(frozen=True)
class DecodeOptions(SearchOptions):
    """The options of decoding, with defaults that suit the log-linear model."""

    beam: float | None = _by_model("beam")  # type: ignore[assignment]
    lattice_beam: float = inherited(SearchOptions, "lattice_beam", 8.0)
    max_active: int | None = _by_model("max_active")  # type: ignore[assignment]
    acoustic_scale: float | None = _by_model("acoustic_scale")
    threads: int = threads_option()
    quick: bool = int8_option()

    def resolved(self, wide: bool = False) -> Self:
        defaults = WIDE_SEARCH if wide else USUAL_SEARCH
        return replace(
            self, **{name: getattr(defaults, name) for name in _BY_MODEL if getattr(self, name) is None}
        )


@dataclass
class Totals:
    """`partial` utterances reached no final state, and `skipped` ones have no result."""

    utterances: int = 0
    partial: int = 0
    skipped: int = 0
    frames: int = 0
    cost: float = 0.0

    def count(self, best: BestPath | None) -> None:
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


class ThreadDecoders(threading.local):
    """Decodes whole utterances on any thread, with a `Decoder` for each."""

    def __init__(self, graph: Graph, options: SearchOptions, scorer: AcousticScorer) -> None:
        self._graph, self._options, self.scorer = graph, options, scorer

    @cached_property
    def _decoder(self) -> Decoder:
        return self.new_decoder()

    def new_decoder(self) -> Decoder:
        return Decoder(self._graph, self._options)

    def decode(self, name: str, features: Floats) -> Result:
        self._decoder.restart()
        self._decoder.accept_features(features, self.scorer)
        result = self._decoder.finish(name)
        if not result.best.complete:
            log.warning("%s: no final state was reached, so the result is partial", name)
        return result


def decode_utterances(
    graph: Graph,
    utterances: Iterable[tuple[str, Floats]],
    options: GenerateOptions | DecodeOptions,
    scorer: AcousticScorer,
    source: object = "input",
) -> Iterator[tuple[str, Result | None]]:
    """Results in the order given. An utterance with no frames or no path gets a warning and None."""
    decoders = ThreadDecoders(graph, options, scorer)

    def decode(utterance: tuple[str, Floats]) -> tuple[str, Result | None]:
        key, features = utterance
        with naming_input(source, f"key {key}"):
            try:
                if not len(features):
                    raise DeadEndError("it has no frames")
                return key, decoders.decode(key, features)
            except DeadEndError as error:
                log.warning("%s: skipped: %s", key, error)
                return key, None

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
    final_mdl: PathLike,
    hclg: PathLike,
    rspec: PathLike,
    wspec: PathLike,
    options: GenerateOptions | None = None,
) -> Totals:
    """Decode any model's log-likelihoods into lattices, as `loglin lattice generate` does.

    Parameters
    ----------
    final_mdl, hclg : path
        The model that the graph was made with, and the graph.
    rspec : path or rspecifier
        The unscaled log-likelihoods: a matrix for each utterance, with a column for each pdf.
    wspec : path or wspecifier
        Where the lattices go.
    options : GenerateOptions, optional
        The beams and the scales.

    Returns
    -------
    Totals
        The numbers of utterances that were decoded, partly decoded and skipped.

    Examples
    --------
    >>> import loglin
    >>> model = loglin.AcousticModel.load("exp/loglin")
    >>> key, features = next(model.pipeline.read(loglin.DataDir("data/dev")))
    >>> with loglin.matrix_writer("ark:one.ark") as write:
    ...     write(key, model.log_likelihoods(features))
    >>> graph = "exp/tri2b/graph/HCLG.fst.gz"
    >>> loglin.generate_lattices("exp/tri2b/final.mdl", graph, "ark:one.ark", "ark:one.lat").utterances
    1
    """
    options, totals = options or GenerateOptions(), Totals()
    check_output(wspec, [Format.LATTICES], [final_mdl, hclg, rspec])
    graph = Graph.read(hclg, final_mdl)
    results = decode_utterances(graph, read_matrices(rspec), options, StoredLikelihoods(), rspec)
    lattices = _lattices(results, totals, counter(rspec, read_matrices))
    # Whoever gives the scale runs this as latgen-faster-mapped, and may scale the lattices afterwards.
    default = CHAIN_POST_DECODE_ACWT if graph.is_chain and options.acoustic_scale is None else 1
    if (factor := options.post_decode_acwt or default) != 1:
        lattices = ((key, replace(each, acoustic=each.acoustic * factor)) for key, each in lattices)
    archive.write_lattices(wspec, lattices)
    return totals


def decode_directory(
    model: HybridModel,
    graph: Graph,
    data: DataDir,
    decode_dir: PathLike,
    options: DecodeOptions | None = None,
    transform_dir: PathLike | None = None,
    restart_if_changed: bool = False,
) -> Totals:
    """Write `lat.1.gz`, the record and any `trans.1` that was used, going on from a run that was stopped.

    If that had other inputs or options it is an error, unless `restart_if_changed`.
    `DataDir(path, only=keys)` decodes a subset.
    """
    options = (options or DecodeOptions()).resolved(model.pipeline.is_wide)
    graph.check_model(model.transitions)
    words, record = graph.read_words(), model.record()
    record = replace(
        record,
        words=word_list(words) if words else None,
        model_dir=os.path.realpath(model.system_dir),
        graph_dir=os.path.realpath(graph.directory) if graph.directory else None,
        acoustic_scale=options.acoustic_scale,
        frame_shift=record.frame_shift or model.pipeline.graph_shift(data.frame_shift()),
    )
    inputs = filter(None, [model.system_dir, graph.directory, data.path])
    checkpoint = DecodingCheckpoint(decode_dir, identity_of(model, graph, options))
    with new_directory(decode_dir, DECODING, record, inputs) as scratch:
        transforms = model.pipeline.transforms(data, transform_dir, options.threads)
        read = partial(model.pipeline.read, data, transforms)
        utterances, earlier = checkpoint.resume(read, restart_if_changed)
        totals = Totals(**earlier)
        results = decode_utterances(graph, utterances, options, model.scorer(options.quick), data.path)
        lattices = _lattices(results, totals, len(data.utterances) - totals.utterances - totals.skipped)
        checkpoint.write(lattices, scratch / DECODING.key_file, partial(asdict, totals))
        write_fmllr(scratch, model.pipeline.read_transforms(data, transforms))
        (scratch / "num_jobs").write_text("1\n")
    checkpoint.remove()
    return totals
