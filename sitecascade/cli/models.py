"""Loading of a model according to the flags of `detect`, `track` and `sample`."""

from collections.abc import Sequence
from pathlib import Path

from sitecascade.cli.console import announce_compilation
from sitecascade.cli.options import parse_names
from sitecascade.core.detector import Detector, get_class_names
from sitecascade.core.errors import InputError
from sitecascade.detectors.loading import load_detector


def open_model(
    path: Path, classes: str | None, tiles: str | None = None, threads: int | None = None
) -> tuple[Detector, list[int] | None]:
    """Return the detector, wrapped for slicing if `tiles` is given, and the class ids of --classes."""
    announce_compilation()
    detector = load_detector(path, n_jobs=threads)
    class_ids = resolve_class_ids(classes, get_class_names(detector), path)
    if tiles is not None:
        from sitecascade.slicing.factory import build_tiled_detector

        detector = build_tiled_detector(detector, tiles, classes=class_ids)
    return detector, class_ids


def resolve_class_ids(classes: str | None, class_names: Sequence[str], source: Path) -> list[int] | None:
    """Return the indices in `class_names` of the names in --classes, or `None` for all classes."""
    selected_names = parse_names(classes)
    if unknown := [name for name in selected_names or () if name not in class_names]:
        raise InputError(f"no class is named {unknown[0]!r}; {source} has {', '.join(class_names) or 'no class names'}")
    return None if selected_names is None else [class_names.index(name) for name in selected_names]
