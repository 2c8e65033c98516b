"""Errors that the user can act on. The command prints them as one line, with no traceback."""


class LoglinError(Exception):
    """A job cannot be done as asked."""


class InputError(LoglinError):
    """An input is missing, damaged or does not match another. Reads `source: place: cause`."""

    def __init__(self, source: object, cause: str, place: str | None = None) -> None:
        super().__init__(source, cause, place)
        self.source, self.cause, self.place = str(source), cause, place

    def __str__(self) -> str:
        return ": ".join(part for part in (self.source, self.place, self.cause) if part)
