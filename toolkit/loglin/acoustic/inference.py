"""Running a trained model on a data directory: its log-likelihoods, and its frame errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.acoustic.alignments import Alignments
from loglin.acoustic.model import AcousticModel
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.table import check_output
from loglin.linear.classifier import BLOCK, FrameMetrics
from loglin.runtime.arrays import Floats, Ints
from loglin.runtime.options import Options, option, threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress


@dataclass(frozen=True)
class EvaluateOptions(Options):
    """The options of `evaluate`."""

    threads: int = threads_option()


@dataclass(frozen=True)
class ForwardOptions(EvaluateOptions):
    """The options of `forward`."""

    quick: bool = option(False, "Use 8-bit products, which are faster. A score is then typically off by 0.1.")


def evaluate(
    model: AcousticModel | PathLike,
    data: PathLike,
    ali_dir: PathLike,
    options: EvaluateOptions | None = None,
    transform_dir: PathLike | None = None,
) -> FrameMetrics:
    """Measure a model against alignments, as `loglin am evaluate` does.

    The features are streamed. The labels are in memory, at two bytes per frame.

    Parameters
    ----------
    model : AcousticModel or path
        The model, or its directory.
    data : path
        A Kaldi data directory.
    ali_dir : path
        Its alignments, from the model's tree.
    options : EvaluateOptions, optional
        The number of threads.
    transform_dir : path, optional
        The speakers' fMLLR transforms. By default the model estimates them or, if it was trained on Kaldi's,
        takes those in `ali_dir`.

    Returns
    -------
    FrameMetrics
        `cross_entropy` in nats per frame, `frame_error` from 0 to 1, and the number of `frames`.

    Examples
    --------
    >>> import loglin
    >>> loglin.evaluate("exp/loglin", "data/dev", "exp/tri2b_ali_dev").frame_error < 0.9
    True
    """
    model = AcousticModel.of(model)
    alignments = Alignments(DataDir(data), ali_dir, model.transitions)
    small = np.min_scalar_type(model.classifier.classes)
    labels = {key: pdfs.astype(small) for key, pdfs in alignments.labels()}
    aligned, threads = DataDir(data, only=alignments.keys), (options or EvaluateOptions()).threads
    # Another system's transforms would not suit a model that was trained on its own.
    if model.pipeline.fmllr and not model.training.get("adapt") and Path(ali_dir, "trans.1").exists():
        transform_dir = transform_dir or ali_dir
    utterances = model.pipeline.read(aligned, model.pipeline.transforms(aligned, transform_dir, threads))
    lengths: dict[str, int] = {}

    def blocks() -> Iterator[tuple[Floats, Ints]]:
        inputs, pdfs = np.empty((0, model.classifier.feature_map.dim), np.float32), np.empty(0, np.int32)
        ratio = model.pipeline.frame_ratio
        for key, features, length in alignments.matching(utterances, len(alignments.keys), ratio):
            lengths[key] = length
            model.check_dimension(features.shape[1], data)
            inputs = np.concatenate([inputs, features[:length]])
            pdfs = np.concatenate([pdfs, labels[key][:length]])
            while len(pdfs) >= BLOCK:
                yield inputs[:BLOCK], pdfs[:BLOCK]
                inputs, pdfs = inputs[BLOCK:], pdfs[BLOCK:]
        yield inputs, pdfs

    totals = sum(
        ordered_map(lambda block: model.classifier.metric_sums(*block), blocks(), threads), np.zeros(3)
    )
    alignments.report(lengths)
    return FrameMetrics.of(totals)


def forward(
    model: AcousticModel | PathLike,
    data: PathLike,
    wspec: PathLike,
    options: ForwardOptions | None = None,
    transform_dir: PathLike | None = None,
) -> None:
    """Write each utterance's unscaled log-likelihoods, as `loglin am forward` does.

    Parameters
    ----------
    model : AcousticModel or path
        The model, or its directory.
    data : path
        A Kaldi data directory.
    wspec : str or path
        The table of matrices to write, with a column for each pdf.
    options : ForwardOptions, optional
        The precision and the number of threads.
    transform_dir : path, optional
        The speakers' fMLLR transforms, in place of those that the model would estimate.

    Examples
    --------
    >>> import loglin
    >>> loglin.forward("exp/loglin", "data/dev", "ark:likelihoods.ark")
    """
    model = AcousticModel.of(model)
    directory, options = DataDir(data), options or ForwardOptions()
    inputs = [*model.files(), directory.file("feats.scp"), directory.file("cmvn.scp")]
    inputs += Path(transform_dir).glob("trans.*") if transform_dir else ()
    check_output(wspec, [Format.MATRICES], inputs)

    def score(utterance: tuple[str, Floats]) -> tuple[str, Floats]:
        key, features = utterance
        if len(features):
            model.check_dimension(features.shape[1], data)
        return key, model.log_likelihoods(features, options.quick)

    transforms = model.pipeline.transforms(directory, transform_dir, options.threads)
    scored = ordered_map(score, model.pipeline.read(directory, transforms), options.threads)
    with matrix_writer(wspec) as write:
        for key, scores in progress(
            scored, total=len(directory.utterances), desc="scoring", unit="utterances"
        ):
            write(key, scores)
