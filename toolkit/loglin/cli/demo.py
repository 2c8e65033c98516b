"""`loglin demo`."""

import logging
from dataclasses import replace
from pathlib import Path

import click

from loglin.cli.common import PATH, options_from, writes
from loglin.recipe.demo import run_demo
from loglin.recipe.options import RecipeOptions

log = logging.getLogger(__name__)


@click.command()
@click.argument("directory", type=PATH, default="loglin-demo")
@options_from(RecipeOptions, without=vars(RecipeOptions()).keys() - {"threads"})
@writes()
def demo(directory: Path, options: RecipeOptions) -> None:
    """Run the whole job on a small synthetic corpus, and print a table of WERs and times.

    DIRECTORY, by default loglin-demo, becomes a Kaldi egs directory. The models are left in it as
    exp/loglin, 4gram.bin and rnnme.lm, so that the examples of every command can be tried there.

    \b
    Example:
      loglin demo
    """
    # Simulated speakers vary as real ones do, and only blur these synthetic voices.
    options = replace(options, title="Demo (synthetic speech)", am_options="--no-warps")
    click.echo(run_demo(directory, options), nl=False)
    log.info("\nThe examples in the manual and in each --help run in %s.", directory)
