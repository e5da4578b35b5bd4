"""Messages and progress bars, all on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sitecascade.core.errors import InputError
from sitecascade.io.urls import redact_url

Progress = Callable[[str, int, int | None], None]

# The video that this thread processes, which the library's messages do not name.
subject = ContextVar("subject", default="")


def print_message(message: str) -> None:
    """Print one line to standard error, without the password of any URL in it."""
    print(redact_url(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def describe_error(error: Exception) -> str:
    """An error as a user should read it."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"


def format_count(count: int, noun: str) -> str:
    """Such as `1 frame` or `1,200 boxes`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('x', 's')) else 's'}"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        source = subject.get()
        message = message if source in message else f"{source}: {message}"
        print_message(f"warning: {message}" if record.levelno >= logging.WARNING else message)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Show what the library logs."""
    logger = logging.getLogger("sitecascade")
    handler = _Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Hide what the library logs."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A `progress(label, done, total)` callback that draws one bar per label, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda label, done, total: None
        return
    from rich import progress as rich
    from rich.console import Console

    columns = rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn(elapsed_when_finished=True)
    label_column = rich.TextColumn("{task.description}", markup=False)
    console = Console(file=sys.stderr)
    tasks: dict[str, rich.TaskID] = {}
    with rich.Progress(
        label_column, *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bars:

        def update_bar(label: str, done: int, total: int | None) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label, total=total)
            bars.update(tasks[label], completed=done, total=total, visible=done != total)

        yield update_bar


@cache
def announce_compilation() -> None:
    """Register a listener that prints one message when a kernel is first compiled, not loaded from the cache."""
    from numba.core import event

    class CompilationListener(event.Listener):
        has_announced = False

        def on_start(self, compiling: Any) -> None:
            if not self.has_announced and compiling.data["dispatcher"].py_func.__module__.startswith("sitecascade"):
                self.has_announced = True
                print_message("Compiling kernels for this machine. This happens once and takes up to half a minute.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", CompilationListener())
