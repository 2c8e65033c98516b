"""How the command behaves as a process: its standard streams, its signals, and how it ends."""

import gc
import io
import logging
import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from loglin.cli.hints import explained, explained_option
from loglin.errors import LoglinError, one_line
from loglin.kernels import VariantError
from loglin.runtime.progress import line_eraser


class Interrupted(SystemExit):
    """Ctrl-C, under a name that click does not catch."""


def _with_flags(message: str) -> str:
    from loglin.runtime.options import with_flags  # `loglin --help` starts sooner without it

    return with_flags(message)


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return line_eraser() + _with_flags(super().format(record))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns what a user can cause into one line and an exit status."""
    try:
        try:
            yield
            sys.stdout.flush()  # now, while a failure can still be reported
        except BaseException:
            sys.stderr.write(line_eraser())
            raise
    except (LoglinError, VariantError) as error:
        raise click.ClickException(_with_flags(explained(error))) from error
    except (click.NoSuchOption, click.BadOptionUsage) as error:
        raise click.UsageError(explained_option(error), error.ctx) from error
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)  # as under `... | head`, and as any filter does
    except (OSError, MemoryError) as error:
        raise click.ClickException(one_line(error)) from error
    except KeyboardInterrupt as error:
        click.echo("Interrupted.", err=True)
        raise Interrupted(128 + signal.SIGINT) from error


@contextmanager
def interrupt_ends_input() -> Iterator[None]:
    """Ctrl-C is how a live recording is stopped. So the first one ends a piped standard input.

    It takes effect after the block, which can finish its output. A second one interrupts at once.
    """
    usual = signal.getsignal(signal.SIGINT)
    if usual is not signal.default_int_handler or not stat.S_ISFIFO(os.fstat(0).st_mode):
        yield
        return

    def end_input(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)

    signal.signal(signal.SIGINT, end_input)
    try:
        yield
    finally:
        was_interrupted = signal.signal(signal.SIGINT, usual) is usual
    if was_interrupted:
        raise KeyboardInterrupt


class _StandardOutput(io.FileIO):
    """Gives its name to a failure, such as a full disk's."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = "standard output"
            raise


def _fill_closed_streams() -> None:
    """Or else the next file opened would get the descriptor. Using stdin or stdout still fails."""
    for name, mode, access in [
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ]:
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False))


def _drop_unwritable_output() -> None:
    """Python would try again as it exits, and complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def as_a_process() -> Iterator[None]:
    # Set before NumPy loads: our threads call BLAS, whose own would only cost start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # An exit, unlike the default action, unwinds the stack and so removes unfinished outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(50_000)  # imports and word lists make many objects, and hardly any cycles
    # PyTorch would load this GPU compiler, which prints a page of leaks at exit after `gc.freeze`.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    _fill_closed_streams()
    output = io.BufferedWriter(_StandardOutput(sys.stdout.fileno(), "w", closefd=False))
    sys.stdout = io.TextIOWrapper(output, "utf-8", "surrogateescape", line_buffering=output.isatty())
    try:
        yield
    except Interrupted:
        # A shell goes on with its loop or script unless the command dies of the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
        raise
    finally:
        _drop_unwritable_output()
        gc.freeze()  # spares the collections at exit
