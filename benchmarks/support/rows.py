"""Benchmarks that are tables of named rows, each measured in a separate process."""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from benchmarks.support.common import create_argument_parser, print_skipped, print_table
from benchmarks.support.datasets import Unavailable

Options = argparse.Namespace
_FAILED = "FAILED"


class Figure(NamedTuple):
    """A measured `value`, its format string `style`, and as `detail` the measurements that it derives from."""

    name: str
    value: float
    style: str = "{:.3f}"
    detail: str = ""

    def format_value(self) -> str:
        return self.style.format(self.value)


type Row = Callable[[Options], list[Figure]]


def compute_speedup(name: str, seconds: float, reference_seconds: float) -> Figure:
    """Return `reference_seconds / seconds`, with both times as the detail."""
    detail = f"{format_duration(seconds)} against {format_duration(reference_seconds)}"
    return Figure(name, reference_seconds / seconds, "{:.2f}x", detail)


def compute_slowdown(name: str, seconds: float, reference_seconds: float) -> Figure:
    """Return `seconds / reference_seconds`, with both times as the detail."""
    return compute_speedup(name, seconds, reference_seconds)._replace(value=seconds / reference_seconds)


def format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def measure_if_available(name: str, measure: Callable[[], list[Figure]]) -> list[Figure]:
    """Return `measure()`. If a peer or a data set is unavailable, print that `name` is skipped and return nothing."""
    try:
        return measure()
    except Unavailable as error:
        print_skipped(name, str(error))
        return []


def create_row_parser(
    description: str | None, names: Sequence[str], left_out: Sequence[str] = ()
) -> argparse.ArgumentParser:
    """Return a parser with `--only`. The rows in `left_out` run only when they are named."""
    parser = create_argument_parser(description)
    default_names = [name for name in names if name not in left_out]
    help_text = ", ".join(default_names) + (f"; only when named: {', '.join(left_out)}" if left_out else "")
    parser.add_argument("--only", nargs="+", choices=names, default=default_names, metavar="ROW", help=help_text)
    return parser


def run_in_new_process[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Return `function(*arguments)` from a spawned process, which has its own peak memory, allocator and warnings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def get_peak_megabytes() -> float:
    """Return the peak resident memory of this process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure_rows(tasks: Sequence[tuple[str, Row, Options]], jobs: int = 1) -> list[list[Figure]]:
    """Return the figures of each (name, row, options). A row that raises yields `FAILED`, and the others continue."""

    def measure_row(task: tuple[str, Row, Options]) -> list[Figure]:
        name, row, options = task
        start = time.perf_counter()
        try:
            figures = measure_if_available(name, lambda: run_in_new_process(row, options))
        except Exception:
            traceback.print_exc()
            return [Figure(_FAILED, math.nan)]
        values = ", ".join(figure.format_value() for figure in figures)
        print(f"{name}: {values} ({time.perf_counter() - start:.0f} s)", file=sys.stderr, flush=True)
        return figures

    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(measure_row, tasks))


def compute_medians(runs: Sequence[list[Figure]]) -> list[Figure]:
    """Return the median of each figure over `runs`, with the individual values as its detail."""
    figures_by_name: dict[str, list[Figure]] = {}
    for figure in chain.from_iterable(runs):
        figures_by_name.setdefault(figure.name, []).append(figure)
    return [
        figures[0]._replace(
            value=statistics.median(figure.value for figure in figures),
            detail=", ".join(figure.format_value() for figure in figures),
        )
        for figures in figures_by_name.values()
    ]


def print_figures(rows: Mapping[str, list[Figure]], detail_header: str) -> None:
    """Print the figures of each named row, and exit with status 1 if a row failed."""
    cells = [
        [name, figure.name, figure.format_value(), figure.detail or None]
        for name, figures in rows.items()
        for figure in figures
    ]
    print_table(["row", "figure", "value", detail_header], cells)
    if any(figure.name == _FAILED for figure in chain.from_iterable(rows.values())):
        raise SystemExit(1)


def print_rows(rows: Mapping[str, Row], options: Options) -> None:
    """Measure the rows in `options.only` sequentially, and print them."""
    results = measure_rows([(name, rows[name], options) for name in options.only])
    print_figures(dict(zip(options.only, results, strict=True)), "detail")
