"""`loglin lattice rescore`, and the options that it shares with `tune`."""

import functools
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from loglin.cli.common import NAME, Command, backoff_option, options_from, unknown_option, writes
from loglin.cli.lattice import words_option
from loglin.errors import InputError, LoglinError
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import RESCORING, check_directory
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.table import check_output
from loglin.lattice.directory import rescore_archive, rescore_directory
from loglin.lattice.rescore import RescoreOptions, Rescorer, load_models
from loglin.lm.protocol import LanguageModel


@dataclass(frozen=True)
class ModelFiles:
    words: Path
    old_lm: str
    old_backoff: str
    models: tuple[str, ...]
    backoff: str | None
    unknown: str

    @property
    def paths(self) -> list[str | Path]:
        return [self.words, self.old_lm, *self.models, *filter(None, [self.backoff])]

    def open(self) -> tuple[SymbolTable, LanguageModel | None, list[LanguageModel]]:
        symbols = read_symbols(self.words)
        old, exact = None if self.old_lm == "none" else self.old_lm, self.old_backoff == "exact"
        return symbols, *load_models(symbols, old, self.models, self.unknown, exact, self.backoff)


def model_options(command: Command) -> Command:
    """The options that `rescore` and `tune` share, as the argument `files`."""

    @functools.wraps(command)
    def collect(**values: Any) -> None:
        files = ModelFiles(**{field.name: values.pop(field.name) for field in fields(ModelFiles)})
        command(files=files, **values)

    shared = [
        words_option,
        click.option(
            "--old-lm",
            required=True,
            type=NAME,
            metavar="FILE",
            help="The model whose costs the lattices hold: G.fst, any --lm, or `none`.",
        ),
        click.option(
            "--old-backoff",
            type=click.Choice(["cheapest", "exact"]),
            default="cheapest",
            help="How an old G.fst backs off: cheapest for first-pass lattices, exact for phi-rescored.",
        ),
        click.option(
            "--lm",
            "models",
            multiple=True,
            required=True,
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
def rescore(rspec: str, wspec: str, files: ModelFiles, options: RescoreOptions) -> None:
    """Take the old language model's costs out of lattices, and put those of new models in.

    RSPEC and WSPEC may also be two decode directories, of lat.N.gz and num_jobs.

    \b
    Example:
      loglin lattice rescore ark:exp/tri2b/decode_dev/lat.1.gz ark:new.gz --words data/lang/words.txt \\
          --old-lm data/lang_test/G.fst --lm 4gram.bin
      loglin lattice rescore exp/tri2b/decode_test exp/tri2b/decode_test_mix --words data/lang/words.txt \\
          --old-lm data/lang_test/G.fst --lm rnnme.lm --lm 4gram.bin --weights 0.6,0.4
    """
    if os.path.isfile(rspec):
        raise InputError(rspec, f"is a file, not a decode directory; an archive is named ark:{rspec}")
    is_archive = ":" in rspec and not os.path.isdir(rspec)
    if is_archive:
        check_output(wspec, [Format.LATTICES], [rspec, *files.paths])
    elif wspec.startswith(("ark:", "ark,")):
        raise LoglinError(f"{rspec} is no specifier, so it is a directory, and then {wspec} must be one too")
    else:
        check_directory(wspec, RESCORING, [rspec])  # before the models are read, which may take minutes
    symbols, old, new = files.open()
    (rescore_archive if is_archive else rescore_directory)(Rescorer(symbols, old, new, options), rspec, wspec)
