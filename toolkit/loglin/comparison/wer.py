"""The comparison's WER columns."""

from collections.abc import Callable
from pathlib import Path

from loglin.acoustic.model import AcousticModel
from loglin.comparison.options import CompareOptions
from loglin.decode.corpus import DecodeOptions, decode_utterances
from loglin.decode.graph import Graph
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.lang import read_words
from loglin.kaldi.transitions import read_transition_model
from loglin.optim.objective import Batch
from loglin.scoring.sweep import SweepOptions, sweep_lattices, unknown_words

WordErrorRate = Callable[[AcousticModel], float]


def word_error_rate(
    data_dir: PathLike,
    graph_dir: PathLike,
    ali_dir: PathLike,
    transform_dir: PathLike | None,
    options: CompareOptions,
) -> WordErrorRate:
    """Decodes, and scores at the best LM weight and penalty."""
    keys = DataDir(data_dir).utterances
    chosen = Batch.evenly_spaced(len(keys), options.utterances or len(keys)).indices
    data = DataDir(data_dir, [keys[index] for index in chosen])
    graph = Graph.from_directory(graph_dir, read_transition_model(Path(ali_dir, "final.mdl")))
    words, ignore = read_words(graph_dir), unknown_words(graph_dir)
    references = {key: [w for w in said if w not in ignore] for key, said in data.transcripts().items()}
    shared = {name: getattr(options, name) for name in ("beam", "lattice_beam", "max_active", "threads")}
    decoding, sweeping = DecodeOptions(**shared), SweepOptions(threads=options.threads)

    def measure(model: AcousticModel) -> float:
        features = model.pipeline.read(data, transform_dir)
        results = decode_utterances(graph, features, decoding, model.scorer(int8=True))
        lattices = ((key, result.lattice) for key, result in results if result)
        sweep = sweep_lattices(lattices, references, words, sweeping, ignore=ignore)
        return min(scores.total.wer for scores in sweep.values())

    return measure
