"""`loglin lm train`. It stands apart so that the other `lm` commands need not import the trainer."""

from typing import Any

import click

from loglin.cli.common import PATH, json_option, options_from, report, restart_option, unknown_option, writes
from loglin.kaldi.formats import Format
from loglin.lm.rnnme import training
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions
from loglin.runtime.ranks import mpi_ranks


@click.command()
@click.argument("texts", metavar="TEXT...", type=PATH, nargs=-1, required=True)
@click.option(
    "--valid",
    type=PATH,
    required=True,
    help="The validation text. The model with the lowest perplexity on it is kept.",
)
@click.option("--output", type=PATH, required=True, help="The file to write.")
@click.option(
    "--vocab",
    "word_list",
    type=PATH,
    help="The vocabulary, as one word per line or a words.txt. [default: all words]",
)
@click.option(
    "--in-domain",
    type=PATH,
    multiple=True,
    help="Train on this text too, and use all of it whatever --subsample is.",
)
@click.option("--initial", type=PATH, help="Fine-tune this model, keeping its words and sizes.")
@restart_option
@unknown_option
@options_from(ModelOptions, "model_options")
@options_from(TrainingOptions)
@json_option
@writes(output=Format.RNNME)
def train(as_json: bool, **arguments: Any) -> None:
    """Train an RNNME on text with one sentence per line.

    The default sizes, epochs and learning rates depend on the amount of text. If a run is interrupted, the
    same command resumes it. Under mpiexec, the ranks share the work.

    \b
    Example:
      loglin lm train lm/train.txt.gz --valid lm/dev.txt --hidden 64 --epochs 1 --output small.lm
    """
    with mpi_ranks(command=True) as ranks:
        model = training.train(**arguments)
        if ranks.first:
            report(model.describe(), as_json)
