"""`loglin steps`, and the commands that the scripts of that directory hand over to."""

import inspect
from collections.abc import Callable

import click

from loglin.cli.common import PATH, options_from, writes
from loglin.cli.kaldi_style import translated
from loglin.recipe import steps as scripts
from loglin.recipe.demo import STEPS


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


def _add_command(script: Callable[..., None]) -> None:
    *paths, options = inspect.signature(script).parameters.values()
    command = options_from(options.annotation)(writes()(script))
    for path in reversed(paths):
        command = click.argument(path.name, type=PATH)(command)
    steps.command(hidden=True)(command)


for each in scripts.features, scripts.train, scripts.align, scripts.decode, scripts.lmrescore:
    _add_command(each)
