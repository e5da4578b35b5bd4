"""The command line. Each command is a function in the module of its name, and imports the library only when it runs."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from time import monotonic
from typing import Annotated, Any

import typer

from sitecascade import __version__
from sitecascade.cli.console import describe_error, log_to_stderr, print_message
from sitecascade.core.errors import InputError

COMMANDS = (
    *("demo", "label", "train", "detect", "track", "eval", "inspect"),
    *("search", "tune", "compare", "sample", "convert", "synth", "export"),
)
_COMMANDS_WITHOUT_IMAGES = ("inspect", "tune")
_EXTRA_BY_MODULE = {
    "onnxruntime": "onnx",
    "distributed": "dask",
    "torch": "neural",
    "timm": "neural",
    "onnx": "neural",
    "starlette": "label",
    "uvicorn": "label",
}
_DUPLICATE_SIGNAL_SECONDS = 1.0  # `timeout` and other launchers deliver one signal twice within this interval
_UsageError: Any = typer.BadParameter.__base__  # typer has no public name for it


class Terminated(BaseException):
    """Raised on SIGTERM, so that outputs are closed as they are on `KeyboardInterrupt`."""


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status.

    Parameters
    ----------
    args : sequence of str, optional
        The command name and its arguments. Defaults to `sys.argv[1:]`.

    Returns
    -------
    int
        0 on success, 1 for invalid input, 2 for a usage error, 128 plus the signal number after a signal.
    """
    args = list(sys.argv[1:] if args is None else args) or ["--help"]
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # its messages duplicate our errors
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads busy-wait, and no command uses them
    gc.set_threshold(50_000)  # importing Numba allocates several times this many objects
    atexit.register(gc.freeze)  # skips the final collection of Numba's objects, about 0.1 s
    try:
        with log_to_stderr(), _handle_stop_signals():
            return _create_app(args[0])(args, prog_name="sitecascade", standalone_mode=False) or 0
    except _UsageError as error:
        return _report_error(error.format_message(), 2)
    except (InputError, OSError) as error:
        return _report_error(describe_error(error))
    except MemoryError:
        return _report_error("out of memory")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_BY_MODULE:
            raise
        extra = _EXTRA_BY_MODULE[error.name]
        return _report_error(f"this needs {error.name}: in a clone of sitecascade, pip install '.[{extra}]'")
    except Terminated:
        return 128 + signal.SIGTERM


def _create_app(first_argument: str) -> typer.Typer:
    # Plain-text help: importing rich takes longer than all other imports together.
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_define_global_options)
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        app.command(name)(command if name in _COMMANDS_WITHOUT_IMAGES else _add_allocator_setup(command))
    return app


def _add_allocator_setup(command: Callable[..., Any]) -> Callable[..., Any]:
    """Tune the allocator after the arguments are parsed, so that `--help` does not import NumPy."""

    @wraps(command)
    def run_command(**arguments: Any) -> Any:
        from sitecascade.core.memory import raise_malloc_mmap_threshold

        raise_malloc_mmap_threshold()
        return command(**arguments)

    return run_command


def _print_version(requested: bool) -> None:
    if requested:
        print(f"sitecascade {__version__}")
        raise typer.Exit


def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train a fast detector for a fixed camera from a few dozen labelled frames, and track with it."""


def _report_error(message: str, status: int = 1) -> int:
    print_message(f"error: {message}")
    return status


@contextmanager
def _handle_stop_signals() -> Iterator[None]:
    """Turn the first SIGINT or SIGTERM into an exception; a later one terminates the process immediately."""
    first_signal_time = None

    def handle_signal(signal_number: int, _: object) -> None:
        nonlocal first_signal_time
        if first_signal_time is None:
            first_signal_time = monotonic()
            raise KeyboardInterrupt if signal_number == signal.SIGINT else Terminated
        if monotonic() - first_signal_time > _DUPLICATE_SIGNAL_SECONDS:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)

    previous_handlers = {number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
