"""Models and checkpoints on disk. They contain only tensors and plain data, so reading one executes no code."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, atomic_path

FORMAT = "sitecascade network"
VERSION = 2


def write_model(path: PathLike, content: dict[str, Any]) -> None:
    """Write `content` atomically."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        torch.save({"format": FORMAT, "version": VERSION, **content}, file)


@contextmanager
def read_model(path: PathLike) -> Iterator[dict[str, Any]]:
    """Yield what `write_model` stored. A missing key or wrong shape in the block is reported as corruption."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        with zipfile.ZipFile(path) as archive:
            is_intact = archive.testzip() is None  # torch does not compare the checksums
        content = torch.load(path, map_location="cpu", weights_only=True) if is_intact else None
    except Exception as error:  # the unpickler raises many exception types
        raise InputError(f"{path}: corrupt, or not a network that sitecascade saved") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path}: corrupt, or not a network that sitecascade saved")
    if content.get("version") == 1:
        content = _migrate_from_version_1(content)
    if (version := content.get("version")) != VERSION:
        raise InputError(f"{path}: its format is version {version}, and this release reads 1 to {VERSION}")
    try:
        yield content
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the network in it is corrupt ({shorten(repr(error), 160)})") from error


def _migrate_from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no object sizes, and they cannot be derived from the weights."""
    return content | {"version": 2, "object_size_range": None}
