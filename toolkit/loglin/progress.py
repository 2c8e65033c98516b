"""Progress on stderr: a bar on a terminal, an occasional plain line in a log, nothing unless asked for."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, Self, TypeVar, overload

Item = TypeVar("Item")
LOG_SECONDS = 30.0
log = logging.getLogger(__name__)


def _on_a_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def line_eraser() -> str:
    """What goes before a message on stderr, so that it does not run on from a bar."""
    return "\r\x1b[K" if _on_a_terminal() else ""


class _LogFile:
    """Turns each redrawing of a bar into a log line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            log.info("%s", line)

    def flush(self) -> None:
        pass


class Progress(Generic[Item]):
    """Iterate over it, or use it as a context manager and call `update`."""

    def __init__(self, items: Iterable[Item], bar: Any) -> None:
        self._items, self._bar = items, bar

    def update(self, amount: float = 1) -> None:
        if self._bar is not None:
            self._bar.update(amount)

    def set_postfix(self, **figures: object) -> None:
        if self._bar is not None:
            self._bar.set_postfix(figures, refresh=False)

    def show(self, status: str) -> None:
        """Puts a line of text in place of the count, on a terminal only: for work that is done elsewhere."""
        if self._bar is not None and _on_a_terminal():
            self._bar.bar_format = "{desc} [{elapsed}]{postfix}"
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(0)

    def __iter__(self) -> Iterator[Item]:
        with self:
            for item in self._items:
                yield item
                self.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._bar is not None:
            self._bar.close()


@overload
def progress(*, total: float | None = ..., desc: str = ..., unit: str = ...) -> Progress[None]: ...
@overload
def progress(
    iterable: Iterable[Item], *, total: float | None = ..., desc: str = ..., unit: str = ...
) -> Progress[Item]: ...
def progress(
    iterable: Iterable[Any] = (), *, total: float | None = None, desc: str = "", unit: str = "it"
) -> Progress[Any]:
    """Shown when the `loglin` logger is at INFO, as it is under the command."""
    if not log.isEnabledFor(logging.INFO):
        return Progress(iterable, None)
    from tqdm import tqdm

    style: dict[str, Any] = {"delay": 0.5, "dynamic_ncols": True}
    if not _on_a_terminal():
        style = {"file": _LogFile(), "ncols": 0, "delay": LOG_SECONDS, "mininterval": LOG_SECONDS}
        style["maxinterval"] = 2 * LOG_SECONDS
    if total is None and isinstance(iterable, Sized):
        total = len(iterable) or None
    in_thousands = total is not None and (total >= 10_000 or total != int(total))
    bar = tqdm(total=total, desc=desc, unit=f" {unit}", unit_scale=in_thousands, leave=False, **style)
    return Progress(iterable, bar)
