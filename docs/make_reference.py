"""Writes reference.md from the docstrings of the package's public names."""

import inspect
import re
import textwrap
from annotationlib import Format
from dataclasses import fields
from pathlib import Path

import loglin
from docs.option_tables import Tables, escaped, row
from loglin.runtime.options import Options

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Python reference

<!-- Written by `make docs` from the docstrings. Edit those, not this. -->

These are the names that `import loglin` offers; [Python](reference/python.md) shows how they fit together.
The examples run in the directory that `loglin demo` makes.
"""
AREAS = {
    "The acoustic model": ("acoustic", "linear", "comparison"),
    "Decoding": ("decode", "fst"),
    "Audio and features": ("features", "transcribe"),
    "Language models": ("lm",),
    "Lattices": ("lattice",),
    "Scoring": ("scoring",),
    "Recipes, files and errors": ("recipe", "kaldi", "errors"),
}


def is_options(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Options)


def sections(value: object) -> dict[str, str]:
    """The parts of a docstring in NumPy's style by their headings; the description has none."""
    parts = [
        "",
        *re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), flags=re.MULTILINE),
    ]
    return {heading: text.strip() for heading, text in zip(parts[::2], parts[1::2], strict=True)}


def entries(section: str) -> list[tuple[str, str, str]]:
    """The name, the type and the description of each parameter."""
    return re.findall(r"^(\S.*?)(?: : (.*))?\n((?: +.*\n?)+)", section, re.MULTILINE)


def _prose(text: str) -> str:
    return escaped(text.replace("``", "`"))


def _table(headings: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *cells])


def _call(name: str, value: object) -> str:
    """The parameters with their defaults, but for those that are objects of ours."""
    shown = []
    for each in inspect.signature(value, annotation_format=Format.STRING).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        is_plain = isinstance(each.default, str | float | int | None) or each.default == ()
        default = "" if each.default is each.empty else f"={each.default!r}" if is_plain else "=..."
        shown += [] if each.name == "self" else [each.name + default]
    return f"`{name}({', '.join(shown)})`"


def _entry(name: str, tables: Tables) -> str:
    value = getattr(loglin, name)
    found = sections(value)
    parts = [f"### {name}", _prose(found.pop(""))]
    if is_options(value):
        rows = [
            row(each.name, each.name, "" if each.name == "threads" else f"`{each.default}`", help)
            for each in fields(value)
            if (help := each.metadata.get("help"))
        ]
        return "\n\n".join([*parts, *tables.add(name, rows)]) + "\n"
    if "Parameters" in found:
        parts.insert(1, _call(name, value))
    for heading, text in found.items():
        if heading == "Examples":
            parts.append(f"```pycon\n{text}\n```")
        elif heading in ("Returns", "Yields"):
            parts += [
                f"{heading} `{kind or first}`. {_prose(textwrap.dedent(about).strip())}"
                for first, kind, about in entries(text)
            ]
        elif heading in ("Parameters", "Attributes"):
            rows = [[f"`{first}`", _prose(kind), _prose(about)] for first, kind, about in entries(text)]
            parts.append(_table([heading.lower()[:-1], "type", "meaning"], rows))
        else:
            parts.append(_prose(text))
    methods = [
        [_call(method, function), _prose(sections(function)[""].partition("\n\n")[0])]
        for method in (vars(value) if inspect.isclass(value) else ())
        if callable(function := getattr(value, method, None)) and function.__doc__
        if not method.startswith("_") and not method.endswith("_request")  # scikit-learn adds the latter
    ]
    return "\n\n".join([*parts, *([_table(["method", "does"], methods)] if methods else [])]) + "\n"


def reference() -> str:
    names = {title: [] for title in AREAS}
    for name in sorted(loglin.__all__, key=lambda name: (is_options(getattr(loglin, name)), name.lower())):
        package = getattr(loglin, name).__module__.split(".")[1]
        names[next(title for title, packages in AREAS.items() if package in packages)].append(name)
    links = [
        [title, ", ".join(f"[`{name}`](#{name.lower()})" for name in own)] for title, own in names.items()
    ]
    body, tables = [], Tables()
    for title, own in names.items():
        body += [f"## {title}\n", *(_entry(name, tables) for name in own)]
    return "\n".join([INTRODUCTION, _table(["area", "names"], links), "", *body])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
