"""The commands of the acoustic model."""

from pathlib import Path
from typing import Any

import click

from loglin.acoustic import inference, training
from loglin.acoustic.nnet3 import export_nnet3
from loglin.acoustic.options import PRESETS, TrainOptions
from loglin.cli.common import (
    NAME,
    PATH,
    json_option,
    options_from,
    report,
    restart_option,
    transform_dir_option,
    writes,
)
from loglin.comparison.options import CompareOptions
from loglin.runtime.ranks import mpi_ranks


def _use_preset(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name:
        context.default_map = PRESETS[name]


@click.command()
@click.argument("data", type=PATH)
@click.argument("ali", metavar="ALI_DIR", type=PATH)
@click.argument("model_dir", type=PATH)
@click.option("--dev-data", type=PATH, help="The validation data. [default: some of DATA's speakers]")
@click.option("--dev-ali", type=PATH, help="The alignments of --dev-data.")
@click.option("--transform-dir", type=PATH, help="The fMLLR transforms of --dev-data. [default: --dev-ali]")
@click.option("--initial", type=PATH, help="Fine-tune this model, keeping its features and tree.")
@restart_option
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    is_eager=True,
    expose_value=False,
    callback=_use_preset,
    help="Take the defaults from the set-up of Wiesler et al. (2013).",
)
@options_from(TrainOptions, without=["terms"])  # a user's own classes are known only in Python
@json_option
@writes()
def train(
    model_dir: Path,
    initial: Path | None,
    restart_if_changed: bool,
    options: TrainOptions,
    as_json: bool,
    **sources: Any,
) -> None:
    """Train a log-linear acoustic model on the features of DATA and the alignments of ALI_DIR.

    If a run is interrupted, the same command resumes it. Under mpiexec, the ranks share the work.

    \b
    Example:
      loglin am train data/train exp/tri2b_ali exp/loglin
    """
    with mpi_ranks(command=True) as ranks:
        model, history = training.train(
            training.Sources(**sources), model_dir, options, initial, restart_if_changed
        )
    if ranks.first:
        states, features = model.classifier.parameters.shape
        sizes = {"frames": model.training["frames"], "states": states, "features": features - 1}
        report(sizes | history[-1], as_json)


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("ali_dir", type=PATH)
@transform_dir_option
@options_from(inference.EvaluateOptions)
@json_option
def evaluate(model_dir: Path, as_json: bool, **arguments: Any) -> None:
    """Measure the cross-entropy (nats per frame) and the frame error rate (0 to 1) against alignments.

    \b
    Example:
      loglin am evaluate exp/loglin data/dev exp/tri2b_ali_dev
    """
    report(inference.evaluate(model_dir, **arguments)._asdict(), as_json)


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("wspec", type=NAME)
@transform_dir_option
@options_from(inference.ForwardOptions)
@writes()
def forward(model_dir: Path, **arguments: Any) -> None:
    """Write unscaled log-likelihoods, one column for each pdf.

    \b
    Example:
      loglin am forward exp/loglin data/dev ark:- |
        latgen-faster-mapped exp/loglin/final.mdl exp/tri2b/graph/HCLG.fst ark:- ark:lat.1
    """
    inference.forward(model_dir, **arguments)


@click.command()
@click.argument("model_dir", type=PATH)
@click.option("--output", type=PATH, required=True, help="The nnet3 model to write.")
@writes()
def export(model_dir: Path, output: Path) -> None:
    """Write an nnet3 model that gives the same log-likelihoods.

    It takes the features that the GMM took: after CMVN, deltas or LDA, and fMLLR.

    \b
    Example:
      loglin am export exp/loglin --output exp/loglin/nnet3.mdl
    """
    export_nnet3(model_dir, output)


@click.command()
@click.argument("data", type=PATH)
@click.argument("ali_dir", type=PATH)
@click.argument("output_dir", type=PATH)
@click.option("--dev-data", type=PATH, help="Decode this data for the WER columns.")
@click.option("--graph-dir", type=PATH, help="Decode --dev-data with this graph directory.")
@click.option("--transform-dir", type=PATH, help="The fMLLR transforms of --dev-data.")
@options_from(CompareOptions)
@writes()
def compare(**arguments: Any) -> None:
    """Run every optimiser as in Wiesler et al. (2013), with and without normalisation.

    It prints each optimiser's objective and WER, and plots the objective against sweeps and time.
    The default lengths come to about 750 exact sweeps, so begin with a subset.

    \b
    Example:
      loglin am compare data/train exp/tri2b_ali exp/compare --frames 200000 --lda-dim 20 \\
        --dev-data data/dev --graph-dir exp/tri2b/graph --utterances 100
    """
    from loglin.comparison.experiment import compare_optimizers  # the other commands need no decoder

    click.echo(compare_optimizers(**arguments), nl=False)
