"""`loglin demo`."""

import logging
from dataclasses import dataclass
from pathlib import Path

import click

from loglin.cli.common import PATH, options_from, writes
from loglin.recipe.demo import run_demo
from loglin.recipe.options import RecipeOptions
from loglin.runtime.options import Options, threads_option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoOptions(Options):
    threads: int = threads_option()


@click.command()
@click.argument("directory", type=PATH, default="loglin-demo")
@options_from(DemoOptions)
@writes()
def demo(directory: Path, options: DemoOptions) -> None:
    """Run the whole job on a small synthetic corpus, and print a table of WERs and times.

    DIRECTORY, by default loglin-demo, becomes a Kaldi egs directory. The models are left in it as
    exp/loglin, 4gram.bin and rnnme.lm, so that the examples of every command can be tried there.

    \b
    Example:
      loglin demo
    """
    recipe = RecipeOptions(title="Demo (synthetic speech)", threads=options.threads)
    click.echo(run_demo(directory, recipe), nl=False)
    log.info("\nThe examples in the manual and in each --help run in %s.", directory)
