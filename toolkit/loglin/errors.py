"""Errors that the user can act on. The command prints them as one line, with no traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_SHOWN = 1000  # characters of a message's part


class LoglinError(Exception):
    """A job cannot be done as asked. The message names the file, the place and the cause.

    Examples
    --------
    >>> import loglin
    >>> try:
    ...     loglin.read_symbols("missing.txt")
    ... except loglin.LoglinError as error:
    ...     print(error)
    missing.txt: No such file or directory
    """


class InputError(LoglinError):
    """An input is missing, damaged or does not match another. Reads `source: place: cause`."""

    def __init__(self, source: object, cause: str, place: str | None = None) -> None:
        super().__init__(source, cause, place)
        self.source, self.cause, self.place = str(source), cause, place

    def __str__(self) -> str:
        return ": ".join(_printable(part) for part in (self.source, self.place, self.cause) if part)


class OverwriteError(InputError):
    """An output would replace something that is not an earlier output of its own kind."""

    remedy = "use `with loglin.overwriting():`"  # the command names its option instead

    def __str__(self) -> str:
        return f"{super().__str__()}; write elsewhere, or {self.remedy}"


@contextmanager
def naming_input(
    source: object, place: str | None = None, kind: type[LoglinError] = LoglinError
) -> Iterator[None]:
    """Names the input in any error of this kind that names none."""
    try:
        yield
    except InputError:
        raise
    except kind as error:
        raise InputError(source, str(error), place) from error


def one_line(error: Exception) -> str:
    """What to tell the user of any error."""
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error) or repr(error)


def _printable(text: str) -> str:
    """What a damaged file puts in a message must not flood or steer the terminal."""
    if len(text) > _SHOWN:
        text = f"{text[: _SHOWN // 4]}...{text[-_SHOWN // 4 :]}"
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
