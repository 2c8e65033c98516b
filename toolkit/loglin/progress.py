"""Progress on stderr: a bar on a terminal, an occasional plain line in a log, nothing unless asked for."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, Self, TypeVar, overload

Item = TypeVar("Item")
LOG_SECONDS = 30.0
log = logging.getLogger(__name__)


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

    style: dict[str, Any] = {"delay": 0.5}
    if not sys.stderr.isatty():
        style = {"file": _LogFile(), "ncols": 0, "delay": LOG_SECONDS, "mininterval": LOG_SECONDS}
        style["maxinterval"] = 2 * LOG_SECONDS
    if total is None and isinstance(iterable, Sized):
        total = len(iterable) or None
    bar = tqdm(total=total, desc=desc, unit=f" {unit}", unit_scale=True, leave=False, **style)
    return Progress(iterable, bar)
