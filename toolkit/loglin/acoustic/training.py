"""Training an acoustic model on Kaldi's directories."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from loglin.acoustic.model import GMM_FILE, MODEL_FILE, AcousticModel, system_files
from loglin.acoustic.options import MACHINE_OPTIONS, TrainOptions
from loglin.acoustic.training_data import MFCC_CONFIG, Sources, TrainingData, estimates_transforms
from loglin.acoustic.wide import fit_options, wide_start
from loglin.io.checkpoint import Identity, checkpoint_directory, claimed, identity
from loglin.io.files import PathLike
from loglin.kaldi.outputs import MODEL, check_directory
from loglin.linear.checkpointer import Checkpointer
from loglin.linear.frames import FrameSet
from loglin.linear.options import feature_settings
from loglin.linear.training import History, fit
from loglin.optim.base import StochasticOptimizer
from loglin.optim.descent import DivergenceError
from loglin.optim.methods import OPTIMIZERS
from loglin.runtime.ranks import Ranks, mpi_ranks

__all__ = ["Sources", "train"]

log = logging.getLogger(__name__)

HISTORY_FILE = "history.jsonl"


def train(
    sources: Sources,
    model_dir: PathLike,
    options: TrainOptions | None = None,
    initial_dir: PathLike | None = None,
    restart_if_changed: bool = False,
) -> tuple[AcousticModel, History]:
    """Train an acoustic model on Kaldi's alignments and save it, as `loglin am train` does.

    An unfinished run in `model_dir` is resumed. Under mpiexec all ranks must make this call; they train one
    model, and all get it.

    Parameters
    ----------
    sources : Sources
        The data and alignment directories.
    model_dir : path
        Where the model and its history go.
    options : TrainOptions, optional
        The features, the optimiser and the limits on memory.
    initial_dir : path, optional
        A model to continue from, with its features and its tree.
    restart_if_changed : bool, default False
        Discard an unfinished run that had other data or options. Otherwise that is an error.

    Returns
    -------
    model : AcousticModel
    history : list of dict
        The figures of each check, as in history.jsonl. The last are the model's.

    Examples
    --------
    >>> import loglin
    >>> sources = loglin.Sources("data/train", "exp/tri2b_ali")
    >>> model, history = loglin.train(sources, "exp/short", loglin.TrainOptions(sweeps=0.1))
    >>> history[-1]["sweep"]
    0.1
    """
    model_dir, options = Path(model_dir), options or TrainOptions()
    with mpi_ranks() as ranks, ExitStack() as claim:
        options = replace(options, threads=ranks.threads(options.threads))
        if ranks.first:
            claim.enter_context(_claimed(model_dir, sources))
        directory = checkpoint_directory(model_dir / MODEL_FILE)
        checkpointer = Checkpointer(directory, options.checkpoint_minutes, restart_if_changed, ranks)
        checkpointer.identify(_identity(options, ranks, {}))
        ranks.wait()
        initial = None if initial_dir is None else AcousticModel.load(initial_dir)
        system_dir = initial.system_dir if initial else Path(sources.ali)
        # Read now: in some hours it may be gone, or another.
        system = initial.system_files() if initial else system_files(system_dir, with_gmm=not options.lda_dim)
        data = TrainingData.read(sources, options, initial, ranks, model_dir)
        frames = _frames_of_this_run(data, options, checkpointer, ranks)
        start, options = initial.classifier if initial else None, fit_options(options, data.pipeline)
        if data.pipeline.is_wide:
            start, options = wide_start(frames, options, start)
        if data.has_own_pipeline:
            system.pop(GMM_FILE, None)  # it takes other features
        try:
            classifier, history = fit(frames, data.held_out, options, start, checkpointer, options.sync_steps)
        except DivergenceError:
            checkpointer.discard()  # it would only diverge again
            raise
        if unseen := np.count_nonzero(classifier.counts == 0):
            message = "%d of %d states have no training frames, and get a very low score"
            log.warning(message, unseen, classifier.classes)
        settings = {name: value for name, value in asdict(options).items() if name not in MACHINE_OPTIONS}
        settings = json.loads(json.dumps(settings, default=str)) | feature_settings(classifier.feature_map)
        settings["frames"] = frames.total
        settings["adapt"] = estimates_transforms(options, initial)
        del settings["terms"]  # the classifier stores them
        pipeline = data.pipeline
        model = AcousticModel(
            classifier,
            pipeline,
            data.transitions,
            system_dir,
            settings,
            pipeline.front_end,
            data.fmllr.adapter,
        )
        if ranks.first:
            lines = "".join(json.dumps(record) + "\n" for record in history)
            model.save(model_dir, {HISTORY_FILE: lines.encode(), **system, **data.front_end_files})
            checkpointer.discard()
    return replace(model, system_dir=model_dir), history


def _frames_of_this_run(
    data: TrainingData, options: TrainOptions, checkpointer: Checkpointer, ranks: Ranks
) -> FrameSet:
    """Settles whether the checkpoint is this run's, and with that whether the frames are warped.

    A run that began when no MFCC configuration was found for its data goes on as it began, without warps.
    """
    unwarped = _identity(options, ranks, data.digests | {MFCC_CONFIG: 0})
    if data.digests[MFCC_CONFIG] and checkpointer.holds(unwarped):
        log.info("the unfinished run began without an MFCC configuration, and goes on without it")
        checkpointer.identify(unwarped)
        data = replace(data, pipeline=replace(data.pipeline, front_end=None))
    else:
        checkpointer.identify(_identity(options, ranks, data.digests))
    return data.warped(options) if options.warps else data.train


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
