"""Validation shared by the zones file and the calibration file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unicodedata import category

import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.io.labels.documents import read_json

MAX_ENTRY_COUNT = 1000
MAX_COORDINATE = 1e8


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of an `InputError` with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def read_json_document(path: Path) -> Any:
    """Parse a JSON file, raising `InputError` also where the parser exceeds one of its limits."""
    try:
        return read_json(path)
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: the file nests too deeply or holds a number that is too long") from error


def get_entries(document: Any, key: str, required_fields: Sequence[str]) -> list[dict[str, Any]]:
    """Return the objects listed under `key`, each of which has `required_fields`. An absent key gives none."""
    entries = document.get(key) if isinstance(document, dict) else document
    if entries is None:
        return []
    if not isinstance(document, dict) or not isinstance(entries, list) or len(entries) > MAX_ENTRY_COUNT:
        raise InputError(f'expected {{"{key}": [...]}} with up to {MAX_ENTRY_COUNT} entries')
    for number, entry in enumerate(entries, 1):
        for field in required_fields:
            if not isinstance(entry, dict) or field not in entry:
                raise InputError(f'entry {number} of "{key}" has no "{field}"')
    return entries


def validate_points(values: Any, description: str) -> np.ndarray:
    """Return `values` as a new (n, 2) float64 array of finite coordinates."""
    try:
        points = np.array(values, np.float64, order="C")
    except TypeError, ValueError, OverflowError:
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or not (np.abs(points) < MAX_COORDINATE).all():
        raise InputError(f"{description} must be a list of [x, y] pairs of numbers, each under {MAX_COORDINATE:,.0f}")
    return points


def validate_name(name: Any, kind: str) -> str:
    """Return `name` without surrounding whitespace, if it is non-empty text without control characters."""
    if not isinstance(name, str) or not name.strip() or any(category(char) in ("Cc", "Cs") for char in name.strip()):
        raise InputError(f'a {kind} needs a "name" that is plain text, not {name!r}')
    return name.strip()
