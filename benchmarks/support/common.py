"""Arguments, timing, tables and peer environments, shared by all benchmarks.

Peers import this module from their own environments, so it uses only the standard library of Python 3.12.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / ".peers"


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser whose first argument, `data`, is the directory of the public data sets."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=_parse_directory, metavar="DATA_DIRECTORY", help="one subdirectory per data set")
    return parser


def parse_data_directory(description: str | None) -> Path:
    """Parse the command line of a benchmark whose only argument is the data directory, and return that."""
    return create_argument_parser(description).parse_args().data


def _parse_directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).resolve()


@contextmanager
def pin_to_cores(cores: int = 1) -> Iterator[None]:
    """Restrict every thread of this process, and the children that it starts, to `cores` CPUs (Linux only)."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed_cpus = os.sched_getaffinity(0)
    _set_thread_affinity(sorted(allowed_cpus)[-cores:])
    try:
        yield
    finally:
        _set_thread_affinity(allowed_cpus)


def _set_thread_affinity(cpus: Iterable[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):  # the thread has exited
            os.sched_setaffinity(int(thread.name), cpus)


def time_call(function: Callable[[], object]) -> float:
    """Return the wall time of one call of `function`, in seconds."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def median_seconds(function: Callable[[], object], repeats: int = 5, cores: int = 1) -> float:
    """Return the median wall time of `repeats` calls of `function` on `cores` CPUs, after one warm-up call."""
    with pin_to_cores(cores):
        function()
        return statistics.median(time_call(function) for _ in range(repeats))


def time_within_budget(budget_seconds: float, function: Callable[[], object], repeats: int = 5) -> float:
    """Return the median wall time on one CPU over 1 to `repeats` calls, as many as fit in `budget_seconds`."""
    with pin_to_cores():
        durations = [time_call(function)]
        while len(durations) < repeats and sum(durations) + min(durations) <= budget_seconds:
            durations.append(time_call(function))
    return statistics.median(durations)


def time_interleaved(jobs: Sequence[tuple[Callable[[], object], int]], repeats: int) -> list[float]:
    """Return the median wall time of each (function, core count). Interleaving exposes all to the same system load."""
    durations: list[list[float]] = [[] for _ in jobs]
    for _ in range(repeats):
        for (function, core_count), job_durations in zip(jobs, durations, strict=True):
            with pin_to_cores(core_count):
                job_durations.append(time_call(function))
    return [statistics.median(job_durations) for job_durations in durations]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with three decimals for a float and a dash for `None`."""
    for row in [header, ["---"] * len(header), *rows]:
        cells = ["-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_skipped(name: str, reason: str) -> None:
    """Print that the peer or data set `name` is skipped, and why."""
    print(f"Skipped {name}: {reason}\n", flush=True)


def peer_python(name: str, *requirements: str, without_dependencies: Sequence[str] = ()) -> Path | None:
    """Return the interpreter of `.peers/name`, created on first use. If that fails, print why and return `None`.

    Peers have separate environments because several replace OpenCV or downgrade NumPy.
    """
    prefix = PEERS / name
    python = prefix / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if uv := shutil.which("uv"):
        create = [uv, "venv", "--python", sys.executable, str(prefix)]
        install = [uv, "pip", "install", "--python", str(python)]
    else:
        create = [sys.executable, "-m", "venv", str(prefix)]
        install = [str(python), "-m", "pip", "install"]
    commands = [create, [*install, *requirements]]
    if without_dependencies:
        commands.append([*install, "--no-deps", *without_dependencies])
    return python if _build_environment(name, [*requirements, *without_dependencies], commands) else None


def install_conda_peer(name: str, *packages: str) -> Path | None:
    """Return `.peers/name/bin`, created from conda-forge on first use. If that fails, print why and return `None`."""
    create = ["micromamba", "create", "--yes", "--prefix", str(PEERS / name), "--channel", "conda-forge", *packages]
    return PEERS / name / "bin" if _build_environment(name, packages, [create]) else None


def _build_environment(name: str, packages: Sequence[str], commands: Iterable[Sequence[str]]) -> bool:
    manifest_path = PEERS / name / "installed.txt"
    manifest = "\n".join(packages)
    if manifest_path.exists() and manifest_path.read_text() == manifest:
        return True
    shutil.rmtree(PEERS / name, ignore_errors=True)
    try:
        for command in commands:
            subprocess.run(command, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print_skipped(name, (getattr(error, "stderr", "").strip() or str(error)).splitlines()[-1])
        return False
    manifest_path.write_text(manifest)
    return True


def run_peer(python: Path, module: str, *arguments: object) -> Any:
    """Run `python -m module arguments` in the repository's root, and parse its last line of output as JSON."""
    command = [str(python), "-m", module, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout
    return json.loads(output.splitlines()[-1])
