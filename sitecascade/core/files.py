"""Validation of output paths, and atomic replacement of files."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sitecascade.core.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *inputs: PathLike | None) -> Path:
    """Return `path`; raise `InputError` if the file cannot be written, or if it is one of `inputs`."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the directory {path.parent} does not exist")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a directory")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the directory {path.parent} is read-only")
    if path.exists() and any(other and Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(f"cannot write {path}: it is also an input")
    return path


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted otherwise.

    The `OSError` of a failed write, for example to a full disk, names `path` and not the temporary file.
    """
    target = check_output(path).resolve()
    if target.exists() and not target.is_file():  # renaming would replace a device or a pipe
        raise InputError(f"cannot write {path}: it is not a regular file")
    temporary_path = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, temporary_path, str(temporary_path)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)
