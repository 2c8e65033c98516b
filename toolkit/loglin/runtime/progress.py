"""Progress on stderr: a bar on a terminal, an occasional plain line in a log, nothing unless asked for."""

import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Self, overload

# A function stands for a total that costs a pass over the input. It is called only for slow work.
Total = float | Callable[[], int | None] | None
SLOW_RATE = 100  # items a second
FIRST_BAR_SECONDS, BAR_SECONDS, LOG_SECONDS = 0.5, 0.2, 30.0
log = logging.getLogger(__name__)


def _on_a_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def line_eraser() -> str:
    """What goes before a message on stderr, so that it does not run on from a bar."""
    return "\r\x1b[K" if _on_a_terminal() else ""


class Progress[Item]:
    """Iterate over it, or use it as a context manager and call `update`."""

    def __init__(self, items: Iterable[Item], total: Total, desc: str, unit: str, done: float) -> None:
        self._items, self._total, self._desc, self._unit = items, total, desc, unit
        self._count = self._done_before = done
        self._terminal, self._drawn, self._start = _on_a_terminal(), False, time.monotonic()
        wait = FIRST_BAR_SECONDS if self._terminal else LOG_SECONDS
        self._due = self._start + wait if log.isEnabledFor(logging.INFO) else math.inf

    def update(self, amount: float = 1) -> None:
        self._count += amount
        if (now := time.monotonic()) >= self._due:
            self._due = now + (BAR_SECONDS if self._terminal else LOG_SECONDS)
            if self._terminal:
                self._draw(self._meter(now - self._start, _columns()))
            else:
                log.info("%s", self._meter(now - self._start, columns=0))

    def show(self, status: str) -> None:
        """Puts a line of text in place of the bar, on a terminal only: for work that is done elsewhere."""
        if self._terminal and (now := time.monotonic()) >= self._due:
            minutes, seconds = divmod(int(now - self._start), 60)
            self._draw(f"{self._desc} [{minutes:02}:{seconds:02}] {status}"[: _columns()])

    def _meter(self, seconds: float, columns: int) -> str:
        from tqdm import tqdm  # only now, as it would add a tenth to a short command's time

        if callable(self._total) and seconds > 2 and self._count < SLOW_RATE * seconds:
            self._total = self._total()
        total = 0 if callable(self._total) else self._total or 0  # 0 is unknown
        size = total or self._count
        return tqdm.format_meter(
            self._count,
            total,
            seconds,
            columns,
            self._desc,
            ascii=sys.stderr.encoding != "utf-8",
            unit=f" {self._unit}",
            unit_scale=size >= 10_000 or size != int(size),
            initial=self._done_before,
        )

    def _draw(self, line: str) -> None:
        self._drawn = bool(line)
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def __iter__(self) -> Iterator[Item]:
        with self:
            for item in self._items:
                yield item
                self.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._drawn:
            self._draw("")


def _columns() -> int:
    """One short of the terminal's width, so that the cursor does not wrap."""
    return (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1


@overload
def progress(
    *, total: Total = ..., desc: str = ..., unit: str = ..., done: float = ...
) -> Progress[None]: ...
@overload
def progress[Item](
    iterable: Iterable[Item], *, total: Total = ..., desc: str = ..., unit: str = ...
) -> Progress[Item]: ...
def progress(
    iterable: Iterable[Any] = (), *, total: Total = None, desc: str = "", unit: str = "it", done: float = 0
) -> Progress[Any]:
    """Shown when the `loglin` logger is at INFO, as under the command. `done` is a resumed run's start."""
    if total is None and isinstance(iterable, Sized):
        total = len(iterable) or None
    return Progress(iterable, total, desc, unit, done)
