"""Resolution and validation of output paths, before a command starts its work."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sitecascade.core.errors import InputError
from sitecascade.core.files import check_output

_SUFFIXES = {
    "output": (".txt", ".csv", ".json"),
    "render": (".mp4", ".mov", ".mkv"),
    "events": (".jsonl", ".json", ".csv"),
    "counts": (".csv",),
    "visits": (".csv",),
    "report": (".html",),
}


def resolve_output_paths(given: Mapping[str, Path | None], names: Sequence[str]) -> list[dict[str, Path]]:
    """Return each video's output paths by flag. A flag's value is a file, a directory, or a pattern with `{name}`."""
    flags = {flag: path for flag, path in given.items() if path is not None}
    return [{flag: _resolve_path(flag, path, name, len(names) > 1) for flag, path in flags.items()} for name in names]


def _resolve_path(flag: str, given: Path, name: str, is_batch: bool) -> Path:
    if "{name}" in str(given):
        path = Path(str(given).replace("{name}", name))
    elif given.is_dir() or (is_batch and given.suffix.lower() not in _SUFFIXES[flag]):
        path = given / f"{name}{_SUFFIXES[flag][0]}"
    elif is_batch:
        example = given.with_name(f"{{name}}{given.suffix}")
        raise InputError(f"several videos cannot share {given}; give --{flag} a directory, or a path such as {example}")
    else:
        path = given
    if flag in ("output", "render") and path.suffix.lower() not in _SUFFIXES[flag]:
        raise InputError(f"cannot write {path}: --{flag} must end in {', '.join(_SUFFIXES[flag])}")
    if path != given:
        path.parent.mkdir(exist_ok=True)
    return path


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Raise `InputError` if an output cannot be written, or is another output, an input or an input's label file."""
    paths = [check_output(path) for path in outputs if path]
    input_paths = [Path(path) for path in inputs if path]
    existing = [path.resolve() for path in paths if path.exists()]
    for directory in [path for path in input_paths if path.is_dir()]:
        if any(path.is_relative_to(directory.resolve()) for path in existing):
            from sitecascade.io.datasets import list_label_files

            input_paths += list_label_files(directory)
    uses = dict.fromkeys(map(_get_file_identity, input_paths), "also an input")
    for path in paths:
        if _get_file_identity(path) in uses:
            raise InputError(f"cannot write {path}: it is {uses[_get_file_identity(path)]}")
        uses[_get_file_identity(path)] = "named for two outputs"


def _get_file_identity(path: Path) -> object:
    """A key that is equal for all paths and links to one file."""
    try:
        status = path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino
