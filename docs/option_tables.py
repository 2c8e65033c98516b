"""The tables of options in both generated pages."""

import re
from typing import NamedTuple

LEAST_REPEATED = 5  # fewer options than this are quicker to read again than to look up


class Row(NamedTuple):
    name: str
    usage: str
    default: str
    meaning: str


def escaped(text: str) -> str:
    """Outside code spans, `<unk>` would be read as HTML and `*` as emphasis."""
    return re.sub(r"`[^`]*`|([<*])", lambda match: f"\\{match[1]}" if match[1] else match[0], text)


def link(heading: str) -> str:
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"


def row(name: str, usage: str, default: str, help: str) -> Row:
    """A default that the help describes takes the place of the literal one."""
    meaning, _, described = help.removesuffix("]").partition(" [default: ")
    return Row(name, f"`{usage}`", escaped(described or default), escaped(meaning))


def table(rows: list[Row]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in each[1:]) + " |" for each in rows]
    return "\n".join(["| option | default | meaning |", "|---|---|---|", *lines])


def names(rows: list[Row]) -> str:
    return ", ".join(f"`{each.name}`" for each in rows)


class Tables:
    """The tables of neighbouring sections. A later one refers to an earlier one for the rows they share."""

    def __init__(self) -> None:
        self._shown: dict[str, set[Row]] = {}

    def add(self, heading: str, rows: list[Row]) -> list[str]:
        nearest = max(self._shown, key=lambda other: len(self._shown[other] & {*rows}), default="")
        repeated = [each for each in rows if each in self._shown.get(nearest, ())]
        if len(repeated) < LEAST_REPEATED:
            repeated = []
        own = [each for each in rows if each not in repeated]
        self._shown[heading] = {each for each in own if each.default != "required"}
        return [table(own)] * bool(own) + [f"As in {link(nearest)}: {names(repeated)}."] * bool(repeated)
