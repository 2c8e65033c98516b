"""`loglin steps`, and the commands that the scripts of that directory hand over to."""

from pathlib import Path

import click

from loglin.cli.common import PATH, options_from, writes
from loglin.cli.kaldi_style import translated
from loglin.recipe import steps as run
from loglin.recipe.demo import STEPS
from loglin.recipe.step_options import (
    AlignStepOptions,
    DecodeStepOptions,
    RescoreStepOptions,
    TrainStepOptions,
)


class _Scripts(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, translated(command, rest) if command else rest


@click.group(cls=_Scripts, invoke_without_command=True, subcommand_metavar="")
@click.pass_context
def steps(context: click.Context) -> None:
    """Print the directory of the scripts that stand in for Kaldi's steps/ in your own run.sh.

    \b
    Example:
      ln -s "$(loglin steps)" loglin
    """
    if not context.invoked_subcommand:
        click.echo(STEPS)


@steps.command(hidden=True)
@click.argument("data", type=PATH)
@click.argument("lang", type=PATH)
@click.argument("ali_dir", type=PATH)
@click.argument("model_dir", type=PATH)
@options_from(TrainStepOptions)
@writes()
def train(data: Path, lang: Path, ali_dir: Path, model_dir: Path, options: TrainStepOptions) -> None:
    """train.sh: train a log-linear model, which keeps the tree, features and transforms of ALI_DIR.

    The same command resumes a run that was stopped. The script takes a switch as `--NAME true`.

    \b
    Example:
      loglin/train.sh --num-threads 8 data/train data/lang exp/tri2b_ali exp/loglin
    """
    run.train(data, lang, ali_dir, model_dir, options)


@steps.command(hidden=True)
@click.argument("data", type=PATH)
@click.argument("lang", type=PATH)
@click.argument("model_dir", type=PATH)
@click.argument("ali_dir", type=PATH)
@options_from(AlignStepOptions)
@writes()
def align(data: Path, lang: Path, model_dir: Path, ali_dir: Path, options: AlignStepOptions) -> None:
    """align.sh: align transcripts with a log-linear model. The script takes a switch as `--NAME true`.

    \b
    Example:
      loglin/align.sh --nj 4 data/train data/lang exp/loglin exp/loglin_ali
    """
    run.align(data, lang, model_dir, ali_dir, options)


@steps.command(hidden=True)
@click.argument("graph_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("decode_dir", type=PATH)
@options_from(DecodeStepOptions)
@writes()
def decode(graph_dir: Path, data: Path, decode_dir: Path, options: DecodeStepOptions) -> None:
    """decode.sh: decode with a log-linear model, and score. The script takes a switch as `--NAME true`.

    \b
    Example:
      loglin/decode.sh --nj 4 exp/tri2b/graph data/dev exp/loglin/decode_dev
    """
    run.decode(graph_dir, data, decode_dir, options)


@steps.command(hidden=True)
@click.argument("old_lang", type=PATH)
@click.argument("new_lang", type=PATH)
@click.argument("data", type=PATH)
@click.argument("input_dir", type=PATH)
@click.argument("output_dir", type=PATH)
@options_from(RescoreStepOptions)
@writes()
def lmrescore(
    old_lang: Path, new_lang: Path, data: Path, input_dir: Path, output_dir: Path, options: RescoreStepOptions
) -> None:
    """lmrescore.sh: rescore a decode directory, with a job for each archive, and score.

    Of OLD_LANG's G.fst and G.carpa, the one that the lattices hold is taken out. The script takes a switch
    as `--NAME true`.

    \b
    Example:
      loglin/lmrescore.sh --lm 'rnnme.lm 4gram.bin' --weights 0.6,0.4 data/lang_test data/lang_test \\
          data/dev exp/tri3/decode_dev exp/tri3/decode_dev_rnnme
    """
    run.lmrescore(old_lang, new_lang, data, input_dir, output_dir, options)
