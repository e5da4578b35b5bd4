"""Output directories that receive their content only once it is complete."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sitecascade.core.errors import InputError
from sitecascade.core.files import check_output


def check_output_directory(path: Path) -> None:
    """Raise `InputError` unless `path` can be created or is a directory with only hidden entries."""
    if not path.exists():
        check_output(path)
    elif not path.is_dir() or any(not child.name.startswith(".") for child in path.iterdir()):
        raise InputError(f"cannot write {path}: it exists and is not an empty directory")


@contextmanager
def stage_directory(path: Path) -> Iterator[Path]:
    """Yield a hidden directory whose content becomes that of `path` if the block succeeds.

    Its name is fixed, so that a rerun removes what a killed process has left.
    """
    check_output_directory(path)
    exists = path.exists()
    # An existing directory is kept, since it may be a mount point or a shell's working directory.
    staging = path / ".partial" if exists else path.with_name(f".{path.name[:200]}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        if exists:
            for child in staging.iterdir():
                child.rename(path / child.name)
        else:
            staging.rename(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
