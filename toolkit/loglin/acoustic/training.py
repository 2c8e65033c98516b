"""Training, evaluating and running an acoustic model on Kaldi's directories."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from loglin.acoustic.alignments import Alignments, Join
from loglin.acoustic.checkpoints import Checkpoints
from loglin.acoustic.classifier import BLOCK, Assessment
from loglin.acoustic.fitting import Record, fit
from loglin.acoustic.material import Material, Sources
from loglin.acoustic.model import MODEL_FILE, AcousticModel, system_files
from loglin.acoustic.options import MACHINE_OPTIONS, ForwardOptions, TrainOptions
from loglin.acoustic.start import feature_settings
from loglin.io.checkpoint import Identity, checkpoint_directory, claimed, identity
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.outputs import MODEL, check_directory
from loglin.kaldi.table import check_output
from loglin.optim.base import StochasticOptimizer
from loglin.optim.methods import OPTIMIZERS
from loglin.optim.run import DivergenceError
from loglin.runtime.arrays import Floats, Ints
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress
from loglin.runtime.ranks import Ranks, mpi_ranks

__all__ = ["Sources", "evaluate", "forward", "train", "write_log_likelihoods"]

log = logging.getLogger(__name__)

HISTORY_FILE = "history.jsonl"


def train(
    sources: Sources,
    model_dir: PathLike,
    options: TrainOptions | None = None,
    initial_dir: PathLike | None = None,
    restart_if_changed: bool = False,
) -> tuple[AcousticModel, list[Record]]:
    """Trains a model, or continues the one in `initial_dir`, and saves it with its history.

    An unfinished run in `model_dir` is resumed. If it had other data or options that is an error, unless
    `restart_if_changed`. Under mpiexec all ranks must make this call; they train one model, and all get it.
    """
    model_dir, options = Path(model_dir), options or TrainOptions()
    with mpi_ranks() as ranks, ExitStack() as claim:
        options = replace(options, threads=ranks.threads(options.threads))
        if ranks.first:
            claim.enter_context(_claimed(model_dir, sources))
        directory = checkpoint_directory(model_dir / MODEL_FILE)
        checkpoints = Checkpoints(directory, options.checkpoint_minutes, restart_if_changed, ranks)
        checkpoints.identify(_identity(options, ranks, {}))
        ranks.wait()
        initial = None if initial_dir is None else AcousticModel.load(initial_dir)
        system_dir = initial.system_dir if initial else Path(sources.ali)
        # Read now: in some hours it may be gone, or another.
        system = initial.system_files() if initial else system_files(system_dir, with_gmm=not options.lda_dim)
        material = Material.read(sources, options, initial, ranks, model_dir)
        checkpoints.identify(_identity(options, ranks, material.digests))
        try:
            start = initial.classifier if initial else None
            classifier, history = fit(
                material.train, material.held_out, options, start, checkpoints, options.sync_steps
            )
        except DivergenceError:
            checkpoints.discard()  # it would only diverge again
            raise
        if unseen := np.count_nonzero(classifier.counts == 0):
            message = "%d of %d states have no training frames, and get a very low score"
            log.warning(message, unseen, classifier.classes)
        settings = {name: value for name, value in asdict(options).items() if name not in MACHINE_OPTIONS}
        settings = json.loads(json.dumps(settings, default=str)) | feature_settings(classifier.feature_map)
        settings["frames"] = material.train.total
        pipeline = material.pipeline
        model = AcousticModel(
            classifier, pipeline, material.transitions, system_dir, settings, pipeline.front_end
        )
        if ranks.first:
            lines = "".join(json.dumps(record) + "\n" for record in history)
            model.save(model_dir, {HISTORY_FILE: lines.encode(), **system, **material.front_end_files})
            checkpoints.discard()
    return replace(model, system_dir=model_dir), history


def _identity(options: TrainOptions, ranks: Ranks, digests: dict[str, object]) -> Identity:
    found = identity([options], digests, MACHINE_OPTIONS)
    if issubclass(OPTIMIZERS[options.optimizer], StochasticOptimizer):  # its order and its rate depend on it
        found["options"]["the number of ranks"] = ranks.size
    return found


@contextmanager
def _claimed(model_dir: Path, sources: Sources) -> Iterator[None]:
    """Keeps other runs out. A directory that was made only for this goes again."""
    check_directory(model_dir, MODEL, sources.directories())
    existed = model_dir.exists()
    try:
        with claimed(model_dir / MODEL_FILE):
            yield
    finally:
        if not existed:
            with suppress(OSError):  # it holds the model, or a checkpoint
                model_dir.rmdir()


def evaluate(
    model: AcousticModel,
    data: PathLike,
    ali_dir: PathLike,
    threads: int,
    transform_dir: PathLike | None = None,
) -> Assessment:
    """Streams the features. The labels are in memory, at two bytes a frame."""
    alignments = Alignments(ali_dir, model.transitions)
    join, small = Join(DataDir(data), alignments), np.min_scalar_type(model.classifier.classes)
    labels = {key: pdfs.astype(small) for key, pdfs in alignments.labels()}
    transforms = transform_dir or (ali_dir if model.pipeline.fmllr else None)
    utterances = model.pipeline.read(DataDir(data, only=join.keys), transforms)
    lengths: dict[str, int] = {}

    def blocks() -> Iterator[tuple[Floats, Ints]]:
        inputs, pdfs = np.empty((0, model.classifier.feature_map.dim), np.float32), np.empty(0, np.int32)
        for key, features, lengths[key] in join.fitting(utterances, len(join.keys)):
            model.check_dimension(features.shape[1], data)
            inputs = np.concatenate([inputs, features[: lengths[key]]])
            pdfs = np.concatenate([pdfs, labels[key][: lengths[key]]])
            while len(pdfs) >= BLOCK:
                yield inputs[:BLOCK], pdfs[:BLOCK]
                inputs, pdfs = inputs[BLOCK:], pdfs[BLOCK:]
        yield inputs, pdfs

    tally = sum(ordered_map(lambda block: model.classifier.tally(*block), blocks(), threads), np.zeros(3))
    join.conclude(lengths)
    return Assessment.of(tally)


def forward(
    model: AcousticModel, data: DataDir, options: ForwardOptions, transform_dir: PathLike | None = None
) -> Iterator[tuple[str, Floats]]:
    """The log-likelihoods of each utterance, in order."""

    def score(utterance: tuple[str, Floats]) -> tuple[str, Floats]:
        key, features = utterance
        if len(features):
            model.check_dimension(features.shape[1], data.path)
        return key, model.log_likelihoods(features, options.quick)

    return ordered_map(score, model.pipeline.read(data, transform_dir), options.threads)


def write_log_likelihoods(
    model: AcousticModel,
    data: DataDir,
    wspec: PathLike,
    options: ForwardOptions,
    transform_dir: PathLike | None = None,
) -> None:
    """Writes what `forward` gives as a table of matrices."""
    inputs = [*model.files(), data.file("feats.scp"), data.file("cmvn.scp")]
    inputs += Path(transform_dir).glob("trans.*") if transform_dir else ()
    check_output(wspec, [Format.MATRICES], inputs)
    scored = forward(model, data, options, transform_dir)
    with matrix_writer(wspec) as write:
        for key, scores in progress(scored, total=len(data.utterances), desc="scoring", unit="utterances"):
            write(key, scores)
