"""`loglin lm train`, `import`, `export` and `info`."""

from pathlib import Path

import click

from loglin.cli.common import PATH, json_option, options_from, report, restart_option, unknown_option, writes
from loglin.kaldi.formats import Format
from loglin.lm.rnnme import Rnnme, mikolov, training
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions
from loglin.lm.vocabulary import read_word_list
from loglin.runtime.ranks import mpi_ranks

output_option = click.option("--output", type=PATH, required=True, help="The file to write.")


@click.command()
@click.argument("texts", metavar="TEXT...", type=PATH, nargs=-1, required=True)
@click.option("--valid", type=PATH, required=True, help="Held-out text, which picks the best model.")
@output_option
@click.option("--vocab", type=PATH, help="The words to keep, one a line; by default all of the text's.")
@click.option("--in-domain", type=PATH, multiple=True, help="More text, which --subsample leaves whole.")
@click.option("--initial", type=PATH, help="Fine-tune this model, keeping its words and sizes.")
@restart_option
@unknown_option
@options_from(ModelOptions, "model_options")
@options_from(TrainingOptions)
@json_option
@writes(output=Format.RNNME)
def train(
    texts: tuple[Path, ...],
    valid: Path,
    output: Path,
    vocab: Path | None,
    in_domain: tuple[Path, ...],
    initial: Path | None,
    restart_if_changed: bool,
    unknown: str,
    model_options: ModelOptions,
    options: TrainingOptions,
    as_json: bool,
) -> None:
    """Train an RNNME on text with a sentence a line.

    Sizes, epochs and rates that are not given follow the amount of text. If a run is interrupted, the same
    command resumes it. Under mpiexec, the ranks share the work.

    \b
    Example:
      loglin lm train lm/train.txt.gz --valid lm/dev.txt --hidden 64 --epochs 1 --output small.lm
    """
    with mpi_ranks(command=True) as ranks:
        word_list = read_word_list(vocab) if vocab else None
        model = training.train(
            texts,
            valid,
            output,
            model_options,
            options,
            word_list=word_list,
            unknown=unknown,
            in_domain=in_domain,
            initial=initial,
            restart_if_changed=restart_if_changed,
        )
        if ranks.first:
            report(model.describe(), as_json)


@click.command()
@click.argument("rnnlm_file", type=PATH)
@output_option
@unknown_option
@writes(output=Format.RNNME)
def import_(rnnlm_file: Path, output: Path, unknown: str) -> None:
    """Read a model of Mikolov's rnnlm, in its text or binary form.

    \b
    Example:
      loglin lm import rnnlm.bin --output imported.lm
    """
    mikolov.read_rnnlm(rnnlm_file, unknown).save(output)


@click.command()
@click.argument("model", type=PATH)
@output_option
@writes(output=Format.RNNLM)
def export(model: Path, output: Path) -> None:
    """Write a model for rnnlm and Kaldi's lattice-lmrescore-rnnlm.

    Their format holds imported models, and those trained with `--cell sigmoid`.

    \b
    Example:
      loglin lm train lm/train.txt.gz --valid lm/dev.txt --cell sigmoid --epochs 1 --output sigmoid.lm
      loglin lm export sigmoid.lm --output rnnlm.bin
    """
    mikolov.write_rnnlm(Rnnme.load(model), output)


@click.command()
@click.argument("model", type=PATH)
@json_option
def info(model: Path, as_json: bool) -> None:
    """Describe a model of `lm train` or `lm import`.

    \b
    Example:
      loglin lm info rnnme.lm
    """
    report(Rnnme.load(model).describe(), as_json)
