"""Kaldi's option files, such as `mfcc.conf` and `splice_opts`."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_lines

MAX_LINE = 1 << 16
BOOLEANS = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}


def read_settings(path: PathLike) -> Iterator[tuple[int, str, str]]:
    """The line's number, the `--name` and the value of each setting."""
    for number, line in read_lines(path):
        if len(line) > MAX_LINE:  # shlex takes quadratic time
            raise InputError(path, f"has a line of more than {MAX_LINE:,} characters", f"line {number}")
        try:
            settings = shlex.split(line, comments=True)  # Kaldi's scripts paste these files into commands
        except ValueError as error:
            raise InputError(path, str(error).lower(), f"line {number}") from error
        for setting in settings:
            flag, _, text = setting.partition("=")
            yield number, flag.replace("_", "-").lower(), text


def read_config(path: PathLike, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with the file's values in place, each of its default's type. Names use `_`."""
    values = dict(defaults)
    for number, flag, text in read_settings(path):
        name = flag.removeprefix("--").replace("-", "_")
        if not flag.startswith("--") or name not in defaults:
            known = ", ".join(f"--{name.replace('_', '-')}" for name in defaults)
            setting = f"{flag}={text}" if text else flag
            raise InputError(path, f"{setting} is not supported; the options are {known}", f"line {number}")
        kind = type(defaults[name])
        try:
            values[name] = BOOLEANS[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError) as error:
            raise InputError(
                path, f"{flag} takes a {kind.__name__}, not {text!r}", f"line {number}"
            ) from error
    return values
