"""Kaldi's ways of giving options, on every command: `--flag=true`, `--config FILE` and `_` for `-`."""

from collections.abc import Iterator
from pathlib import Path

import click

from loglin.errors import InputError
from loglin.kaldi.config import BOOLEANS, read_settings

CONFIG = click.Option(
    ["--config"],
    type=click.Path(),
    expose_value=False,
    help="Read options from this file of --name=value lines. The command line overrides it.",
)
IGNORED = ("--print-args", "--verbose")  # every Kaldi program takes them, and they change no result
Setting = tuple[str, str | None]  # an option's name and its value, or "" and an argument


def translated(command: click.Command, words: list[str]) -> list[str]:
    """The words of the command line as click takes them."""
    options = {
        name: option
        for option in command.params
        if isinstance(option, click.Option)
        for name in (*option.opts, *option.secondary_opts)
    }
    given = list(_settings(words, options))
    files = [Path(value) for name, value in given if name == "--config" and value]
    named = {options.get(name) for name, _ in given}
    configured = [
        each for path in files for each in _configured(path, options) if options[each[0]] not in named
    ]
    return [word for name, value in configured + given for word in _words(name, value, options.get(name))]


def _settings(words: list[str], options: dict[str, click.Option]) -> Iterator[Setting]:
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            yield from (("", argument) for argument in (word, *rest))
        elif name in IGNORED and equals:
            continue
        elif (name := name.replace("_", "-")) not in options:
            yield "", word
        elif equals or options[name].is_flag:
            yield name, value if equals else None
        else:
            yield name, next(rest, None)


def _configured(path: Path, options: dict[str, click.Option]) -> Iterator[Setting]:
    for number, name, value in read_settings(path):
        if name in IGNORED:
            continue
        if name not in options or options[name] is CONFIG:
            raise InputError(path, f"{name} is not an option of this command", f"line {number}")
        try:
            _words(name, value, options[name])
            if not options[name].is_flag:
                options[name].type.convert(value, options[name], None)
        except click.BadParameter as error:
            raise InputError(path, f"{name}: {error.message}", f"line {number}") from error
        yield name, value


def _words(name: str, value: str | None, option: click.Option | None) -> list[str]:
    if option is None or value is None:
        return [name or str(value)]
    if not option.is_flag:
        return [name, value]
    if value.lower() not in BOOLEANS:
        raise click.BadParameter(f"{value!r} is neither true nor false", param=option)
    if BOOLEANS[value.lower()]:
        return [name]
    return (option.secondary_opts if name in option.opts else option.opts)[:1]
