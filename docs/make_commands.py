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
SHARED = ("--threads", "--json", "--overwrite", "--config")
LEAST_REPEATED = 5  # fewer options than this are quicker to read again than to look up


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
    meaning, _, described = (option.help or "").removesuffix("]").partition(" [default: ")
    cells = [f"`{names}`", escaped(described or default), escaped(meaning)]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| option | default | meaning |", "|---|---|---|", *rows])


def _rows(command: click.Command) -> dict[str, str]:
    context = click.Context(command, show_default=True)
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    return {option.opts[0]: _option_row(option, context) for option in options}


def _link(name: str) -> str:
    return f"[{name}](#{name.replace(' ', '-')})"


def _section(name: str, command: click.Command, shared: list[str], tables: dict[str, list[str]]) -> str:
    """`tables` has the optional rows of earlier sections, which this one may refer to. It gains its own."""
    context = click.Context(command)
    description, example = description_and_example(command)
    usage = " ".join(["loglin", name, *command.collect_usage_pieces(context)])
    parts = [f"## {name}", f"`{usage}`", escaped(description.replace("\b\n", "")), f"```sh\n{example}\n```"]
    rows = _rows(command)
    elsewhere = {"[Shared options](#shared-options)": shared}
    relatives = [other for other in tables if other.split()[0] == name.split()[0]]
    repeated = {other: len({*tables[other]} & {*rows.values()}) for other in relatives}
    if max(repeated.values(), default=0) >= LEAST_REPEATED:
        nearest = max(repeated, key=repeated.get)
        elsewhere = {f"As in {_link(nearest)}": tables[nearest]} | elsewhere
    own = [row for row in rows.values() if not any(row in each for each in elsewhere.values())]
    tables[name] = [row for row in own if "| required |" not in row]
    if own:
        parts.append(_table(own))
    for place, table in elsewhere.items():
        if flags := [f"`{flag}`" for flag, row in rows.items() if row in table]:
            parts.append(f"{place}: {', '.join(flags)}.")
    return "\n\n".join(parts) + "\n"


def reference() -> str:
    leaves = {name: each for name, each in commands().items() if not isinstance(each, LazyGroup)}
    contents = ["| command | does |", "|---|---|"]
    for name in leaves:
        *group, last = name.split()
        summary = (COMMANDS[group[0]][0] if group else COMMANDS)[last][1]
        contents.append(f"| {_link(name)} | {summary} |")
    shared = [_rows(leaves["decode"])[flag] for flag in SHARED]
    tables: dict[str, list[str]] = {}
    sections = [_section(name, command, shared, tables) for name, command in leaves.items()]
    return "\n".join([INTRODUCTION, *contents, "", "## Shared options", "", _table(shared), "", *sections])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
