"""Options and output that commands share."""

import functools
import json
import os
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

import click

from loglin.errors import InputError
from loglin.io.files import PathLike, is_stream
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import overwriting
from loglin.kaldi.table import check_output, written_files
from loglin.runtime.options import Options, flag, with_flags

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)
NAME = click.Path(readable=False)  # stays a str, so it may be a specifier or a pipe, yet completes as a path

# Fields that have the names of Kaldi's score.sh also answer to the names that the other commands use.
ALIASES = {
    "count": ["-n"],
    "decode_mbr": ["--mbr/--no-mbr"],
    "quick": ["--int8/--no-int8"],
    "max_lmwt": ["--max-lm-weight"],
    "min_lmwt": ["--min-lm-weight"],
    "word_ins_penalty": ["--penalties"],
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
unknown_option = click.option(
    "--unknown",
    default="<unk>",
    metavar="WORD",
    help="The token for words outside the vocabulary. <unk> gives way to the spelling in your files.",
)
ignore_option = click.option(
    "--ignore",
    multiple=True,
    metavar="WORD",
    help="Leave this word out of the WER. Repeat it for more words.",
)
transform_dir_option = click.option(
    "--transform-dir", type=PATH, help="Read the fMLLR transforms, trans.*, from here. [default: estimated]"
)
restart_option = click.option(
    "--restart-if-changed", is_flag=True, help="Discard an unfinished run that had other data or options."
)
backoff_option = click.option(
    "--backoff",
    type=NAME,
    metavar="FILE",
    help="Treat the network as a shortlist, and score the words that it lacks with this n-gram.",
)


class CommaSeparated(click.ParamType):  # type: ignore[type-arg]
    """A tuple, typed as `0.6,0.4`."""

    name = "a,b,..."

    def __init__(self, item: type) -> None:
        self.item = click.types.convert_type(item)

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        items = value.split(",") if isinstance(value, str) else value
        return tuple(self.item.convert(item, param, ctx) for item in items)


def _click_option(member: Field[Any], annotation: Any) -> Callable[[Command], Command]:
    if isinstance(annotation, UnionType):
        (annotation,) = set(typing.get_args(annotation)) - {NoneType}
    name, kind = flag(member.name), annotation
    if annotation is bool:
        name += f"/--no-{name[2:]}"
    elif typing.get_origin(annotation) is tuple:
        kind = CommaSeparated(typing.get_args(annotation)[0])
    elif member.metadata["choices"]:
        kind = click.Choice(member.metadata["choices"])
    elif annotation is Path:
        kind = PATH
    names = [*ALIASES.get(member.name, []), name, member.name]
    return click.option(*names, type=kind, default=member.default, help=with_flags(member.metadata["help"]))


def options_from(
    options: type[Options], argument: str = "options", *, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Gives a command an option for each field, and passes it the filled dataclass as `argument`."""
    members = [member for member in fields(options) if member.metadata and member.name not in without]
    annotations = typing.get_type_hints(options)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collect(*args: Any, **values: Any) -> Any:
            filled = options(**{member.name: values.pop(member.name) for member in members})
            return command(*args, **values, **{argument: filled})

        decorated: Command = collect
        for member in reversed(members):
            decorated = _click_option(member, annotations[member.name])(decorated)
        return decorated

    return decorate


def writes(**outputs: Format | Sequence[Format]) -> Callable[[Command], Command]:
    """Adds --overwrite, and checks the parameters that name output files before any work is done.

    Directories need not be named: the library checks them first of all.
    """

    def decorate(command: Command) -> Command:
        @click.option(
            "--overwrite", is_flag=True, help="Replace the output even if this command did not make it."
        )
        @functools.wraps(command)
        def guarded(*args: Any, overwrite: bool, **values: Any) -> Any:
            with overwriting(overwrite):
                _check_outputs(click.get_current_context(), outputs)
                return command(*args, **values)

        return guarded

    return decorate


def _check_outputs(context: click.Context, outputs: Mapping[str, Format | Sequence[Format]]) -> None:
    inputs: list[PathLike] = []
    for each in context.command.params:
        if each.name not in outputs and (
            isinstance(each, click.Argument) or isinstance(each.type, click.Path)
        ):
            given = context.params.get(str(each.name))
            inputs += filter(None, given if isinstance(given, tuple) else [given])
    places = set()
    for name, formats in outputs.items():
        if output := context.params[name]:
            check_output(output, [formats] if isinstance(formats, Format) else formats, inputs)
            for file, _ in written_files(output):
                if os.path.realpath(file) in places and not is_stream(file):
                    raise InputError(file, "is named for two outputs, which need a file each")
                places.add(os.path.realpath(file))


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def report(result: Mapping[str, object], as_json: bool) -> None:
    """Prints a result as JSON, or as aligned lines of name and value."""
    if as_json:
        click.echo(json.dumps(result))
        return
    width = max(map(len, result))
    for name, value in result.items():
        click.echo(f"{name.replace('_', ' '):{width}}  {_shown(value)}")
