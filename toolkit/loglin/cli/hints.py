"""What to tell a user who types a command as Kaldi would take it."""

import os

import click

from loglin.errors import InputError, OverwriteError

KALDI_OPTIONS = {
    "--acwt": "--acoustic-scale",
    "--inv-acoustic-scale": "--lm-weight",
    "--lmwt": "--lm-weight",
    "--n": "--count",
    "--nj": "--threads",
    "--word-ins-penalty": "--penalty",
    "--word-symbol-table": "--words",
}


def explained_option(error: click.NoSuchOption | click.BadOptionUsage) -> str:
    ours = KALDI_OPTIONS.get(error.option_name)
    if error.ctx and any(ours in each.opts for each in error.ctx.command.params):
        return f"{error.message} Did you mean {ours!r}?"
    return error.format_message()


def explained(error: Exception) -> str:
    """The error's message, and why a file is missing where its name shows that."""
    if isinstance(error, OverwriteError):
        error.remedy = "add --overwrite"
    if isinstance(error, InputError) and isinstance(error.__cause__, FileNotFoundError):
        name = error.source
        if name.startswith(("ark:", "ark,", "scp:")):
            return f"{error}; a plain file is needed here, not a specifier"
        if name.startswith(("cat ", "gunzip ", "gzip ", "zcat ")):
            return f"{error}; a command goes in a specifier that ends in |"
        if "*" in name and name.endswith(".gz"):
            return f'{error}; as in Kaldi, several archives are "ark:gunzip -c {name} |"'
        if os.path.exists(f"{name}.gz"):
            return f"{error}; there is {name}.gz"
    return str(error)
