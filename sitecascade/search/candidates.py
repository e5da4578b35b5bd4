"""The candidates of a grid: one for each combination of parameter values."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from sitecascade.core.errors import InputError

type Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
type Parameters = dict[str, Any]

MAX_CANDIDATES = 10_000
DEFAULT_GRID: dict[str, list[Any]] = {"min_feature_size": [0.0, 0.2], "n_stages": [64, 128, 256]}
PAPER_GRID: dict[str, list[Any]] = {
    "min_feature_size": [0.1, 0.2, 0.3],
    "n_samples": list(range(200, 2001, 200)),
    "n_stages": [50, 100, 152, 200, 250, 300, 350],
}


def expand_grid(grid: Grid, known_names: Iterable[str]) -> list[Parameters]:
    """Return every combination, in the order of scikit-learn's `ParameterGrid`, with JSON-serialisable values."""
    known_names = list(known_names)
    parts = [
        {name: _validate_values(name, part[name], known_names) for name in sorted(part)}
        for part in ([grid] if isinstance(grid, Mapping) else grid)
    ]
    if not 1 <= (count := sum(prod(map(len, part.values())) for part in parts)) <= MAX_CANDIDATES:
        raise InputError(f"a grid must have from 1 to {MAX_CANDIDATES:,} candidates, not {count:,}")
    return [dict(zip(part, values, strict=True)) for part in parts for values in product(*part.values())]


def include_default(candidates: list[Parameters], base: Parameters) -> tuple[list[Parameters], int]:
    """Return `candidates` with one that has the values of `base`, appended if necessary, and its index."""
    for index, candidate in enumerate(candidates):
        if base | candidate == base:
            return candidates, index
    return [*candidates, {name: base[name] for name in list_parameter_names(candidates)}], len(candidates)


def list_parameter_names(candidates: Iterable[Parameters]) -> list[str]:
    """Return the names that any of `candidates` sets."""
    return list(dict.fromkeys(name for candidate in candidates for name in candidate))


def to_builtin(value: Any) -> Any:
    """Convert a NumPy scalar to the Python type; return any other value unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def _validate_values(name: str, given: Any, known_names: list[str]) -> list[Any]:
    if name not in known_names:
        raise InputError(f"there is no parameter {name!r} to search; choose from {', '.join(known_names)}")
    values = [] if isinstance(given, str) or not isinstance(given, Iterable) else list(map(to_builtin, given))
    if not values or not all(isinstance(value, str | int | float | None) for value in values):
        raise InputError(f"the grid must give a list of values for {name}, not {given!r}")
    return list(dict.fromkeys(values))
