"""`loglin lattice rescore`, and the options that it shares with `tune`."""

import functools
from dataclasses import fields
from typing import Any

import click

from loglin.cli.common import NAME, Command, backoff_option, options_from, unknown_option, writes
from loglin.cli.lattice import words_option
from loglin.lattice.directory import rescore_lattices
from loglin.lattice.rescore import RescoreOptions, RescoringModels


def model_options(command: Command) -> Command:
    """The options that `rescore` and `tune` share, as the argument `models`."""

    @functools.wraps(command)
    def collect(**values: Any) -> None:
        if values["lm"] and values["old_lm"] is None:
            raise click.UsageError("Missing option '--old-lm'.")
        models = RescoringModels(**{field.name: values.pop(field.name) for field in fields(RescoringModels)})
        command(models=models, **values)

    shared = [
        words_option,
        click.option(
            "--old-lm",
            type=NAME,
            metavar="FILE",
            help="The language model that is in the lattices now: G.fst, any --lm, or `none`.",
        ),
        click.option(
            "--old-backoff",
            type=click.Choice(["cheapest", "exact"]),
            default="cheapest",
            help="How an old G.fst backs off. Use exact for lattices rescored by phi composition.",
        ),
        click.option(
            "--lm",
            multiple=True,
            type=NAME,
            metavar="FILE",
            help="A new model: an RNNME, ARPA, a KenLM binary, G.carpa or G.fst. Repeat it to mix.",
        ),
        backoff_option,
        unknown_option,
    ]
    decorated: Command = collect
    for decorate in reversed(shared):
        decorated = decorate(decorated)
    return decorated


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME)
@model_options
@options_from(RescoreOptions)
@writes()
def rescore(rspec: str, wspec: str, models: RescoringModels, options: RescoreOptions) -> None:
    """Take the old language model's costs out of lattices, and put those of new models in.

    RSPEC and WSPEC may also be two decode directories. With --boost, the models may be left out.

    \b
    Example:
      loglin lattice rescore ark:exp/tri2b/decode_dev/lat.1.gz ark:new.gz --words data/lang/words.txt \\
          --old-lm data/lang_test/G.fst --lm 4gram.bin
      loglin lattice rescore exp/tri2b/decode_test exp/tri2b/decode_test_mix --words data/lang/words.txt \\
          --old-lm data/lang_test/G.fst --lm rnnme.lm --lm 4gram.bin --weights 0.6,0.4
    """
    rescore_lattices(rspec, wspec, models, options)
