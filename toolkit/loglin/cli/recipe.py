"""`loglin recipe`."""

from pathlib import Path

import click

from loglin.cli.common import PATH, options_from, writes
from loglin.recipe.options import RecipeOptions
from loglin.recipe.run import run_recipe


@click.command()
@click.option("--egs", type=PATH, required=True, help="The Kaldi egs directory. It is only read.")
@click.option("--work", type=PATH, required=True, help="Write the models, lattices and logs here.")
@options_from(RecipeOptions)
@writes()
def recipe(egs: Path, work: Path, options: RecipeOptions) -> None:
    """Run the whole job on a Kaldi egs directory, and print a table of WERs and times.

    The stages are 1 acoustic model, 2 decoding, 3 n-gram, 4 RNNME, 5 rescoring and 6 scoring. A step that has
    finished runs again only if its options or the contents of its files change. Each has a log in WORK/log
    that starts with its command. Paths in the other options are relative to the egs directory.

    \b
    Example:
      loglin recipe --egs . --work exp/mine --system tri2b --am-options '--sweeps 2'
    """
    if table := run_recipe(egs, work, options):
        click.echo(table, nl=False)
