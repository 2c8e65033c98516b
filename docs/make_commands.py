"""Writes commands.md from the commands themselves."""

import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

import click

from docs.option_tables import Row, Tables, escaped, link, names, row, table
from loglin.cli import COMMANDS, LazyGroup, cli, command_paths

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Command reference

<!-- Written by `make docs` from the commands' own help. Edit that, not this. -->

RSPEC and WSPEC are Kaldi [specifiers](formats.md). Results go to stdout, and progress and logs to stderr;
`loglin -q ...` logs only warnings. The examples use the directory that `loglin demo` makes.
"""
SHARED = ("--threads", "--json", "--overwrite", "--config")


def commands() -> dict[str, click.Command]:
    """Every group and command by its words, such as `am train`."""
    found: dict[str, click.Command] = {"": cli}
    for *group, name in command_paths(COMMANDS):
        found[" ".join([*group, name])] = found[" ".join(group)].get_command(click.Context(cli), name)
    return found


def description_and_example(command: click.Command) -> tuple[str, str]:
    description, _, example = inspect.cleandoc(command.help or "").partition("\b\nExample")
    return description.strip(), textwrap.dedent(example.partition("\n")[2]).strip()


def _rows(command: click.Command) -> list[Row]:
    context, rows = click.Context(command, show_default=True), []
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            default = "required" if option.required else option.get_help_extra(context).get("default", "")
            if option.name == "threads":  # that of the machine
                default = ""
            rows.append(row(option.opts[0], option.get_help_record(context)[0], default, option.help or ""))
    return rows


def _section(name: str, command: click.Command, shared: list[Row], tables: Tables) -> str:
    context = click.Context(command)
    description, example = description_and_example(command)
    usage = " ".join(["loglin", name, *command.collect_usage_pieces(context)]).strip()
    parts = [f"## {name}", f"`{usage}`", escaped(description.replace("\b\n", "")), f"```sh\n{example}\n```"]
    rows = _rows(command)
    parts += tables.add(name, [each for each in rows if each not in shared])
    if common := [each for each in rows if each in shared]:
        parts.append(f"{link('Shared options')}: {names(common)}.")
    return "\n\n".join(parts) + "\n"


def reference() -> str:
    leaves = {name: each for name, each in commands().items() if not isinstance(each, LazyGroup)}
    contents = ["| command | does |", "|---|---|"]
    for name in leaves:
        *group, last = name.split()
        summary = (COMMANDS[group[0]][0] if group else COMMANDS)[last][1]
        contents.append(f"| {link(name)} | {summary} |")
    shared = [each for each in _rows(leaves["decode"]) if each.name in SHARED]
    groups: dict[str, Tables] = defaultdict(Tables)
    sections = [_section(name, each, shared, groups[name.split()[0]]) for name, each in leaves.items()]
    return "\n".join([INTRODUCTION, *contents, "", "## Shared options", "", table(shared), "", *sections])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
