"""Writes commands.md from the commands themselves."""

import inspect
import re
import textwrap
from pathlib import Path

import click

from loglin.cli import COMMANDS, LazyGroup, cli, command_paths

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Command reference

<!-- Written by `make docs` from the commands' own help. Edit that, not this. -->

RSPEC and WSPEC are Kaldi [specifiers](formats.md). Results go to stdout, and progress and logs to stderr;
`loglin -q ...` logs only warnings. The examples use the directory that `loglin demo` makes.
"""


def commands() -> dict[str, click.Command]:
    """Every group and command by its words, such as `am train`."""
    found: dict[str, click.Command] = {"": cli}
    for *group, name in command_paths(COMMANDS):
        found[" ".join([*group, name])] = found[" ".join(group)].get_command(click.Context(cli), name)
    return found


def description_and_example(command: click.Command) -> tuple[str, str]:
    description, _, example = inspect.cleandoc(command.help or "").partition("\b\nExample")
    return description.strip(), textwrap.dedent(example.partition("\n")[2]).strip()


def escaped(text: str) -> str:
    """Outside code spans, `<unk>` would be read as HTML and `*` as emphasis."""
    return re.sub(r"`[^`]*`|([<*])", lambda match: f"\\{match[1]}" if match[1] else match[0], text)


def _option_row(option: click.Option, context: click.Context) -> str:
    extra = option.get_help_extra(context)
    default = "required" if option.required else extra.get("default", "")
    if option.name == "threads":  # that of the machine
        default = ""
    names = option.get_help_record(context)[0]
    cells = [f"`{names}`", escaped(default), escaped(option.help or "")]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _section(name: str, command: click.Command) -> str:
    context = click.Context(command, show_default=True)
    description, example = description_and_example(command)
    usage = " ".join(["loglin", name, *command.collect_usage_pieces(context)])
    parts = [f"## {name}", f"`{usage}`", escaped(description.replace("\b\n", "")), f"```sh\n{example}\n```"]
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    if options:
        rows = (_option_row(option, context) for option in options)
        parts.append("\n".join(["| option | default | meaning |", "|---|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def reference() -> str:
    leaves = {name: each for name, each in commands().items() if not isinstance(each, LazyGroup)}
    contents = ["| command | does |", "|---|---|"]
    for name in leaves:
        *group, last = name.split()
        summary = (COMMANDS[group[0]][0] if group else COMMANDS)[last][1]
        contents.append(f"| [{name}](#{name.replace(' ', '-')}) | {summary} |")
    return "\n".join([INTRODUCTION, *contents, "", *(_section(*item) for item in leaves.items())])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
