"""`sitecascade compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sitecascade.cli.console import announce_compilation, print_message, show_progress
from sitecascade.cli.eval import ClassNames, parse_class_names
from sitecascade.cli.options import (
    AllFrames,
    AsJson,
    Classes,
    Fps,
    Frames,
    FrameStep,
    Iou,
    Labels,
    Report,
    Split,
    Tiles,
    parse_names,
    select_samples,
)
from sitecascade.cli.outputs import check_outputs
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.core.dataset import Dataset


def compare(
    paths: Annotated[
        list[Path], Argument(metavar="DATA MODEL...", help="A labelled set, and the models to run on it.")
    ],
    labels: Labels = None,
    split: Split = None,
    frames: Frames = None,
    all_frames: AllFrames = False,
    frame_step: FrameStep = None,
    classes: Classes = None,
    one_class: Annotated[bool, Option("--one-class", help="Count all classes as one.")] = False,
    class_names: ClassNames = None,
    fps: Fps = None,
    iou: Iou = 0.5,
    tiles: Tiles = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Score several models on one labelled set: accuracy, tracking and speed."""
    from sitecascade.detectors.loading import MODEL_SUFFIXES, load_detector
    from sitecascade.evaluation import comparison
    from sitecascade.metrics.tables import format_table
    from sitecascade.slicing.factory import build_tiled_detector

    models = list(dict.fromkeys(path for path in paths if path.suffix.lower() in MODEL_SUFFIXES))
    data_paths = [path for path in paths if path not in models]
    if not models or len(data_paths) != 1:
        raise InputError(f"give one labelled set and one or more models, which end in {', '.join(MODEL_SUFFIXES)}")
    scoring_options = {
        "classes": parse_names(classes),
        "one_class": one_class,
        "class_names": parse_class_names(class_names),
    }
    check_outputs([report], [labels, *paths])
    announce_compilation()
    data = select_samples(
        _load_held_out_split(data_paths[0], labels, split, fps=fps, all_frames=all_frames, frame_step=frame_step),
        frames,
    )
    has_unique_names = len({model.name for model in models}) == len(models)
    detectors = {
        model.name if has_unique_names else str(model): build_tiled_detector(load_detector(model), tiles)
        for model in models
    }

    results: dict[str, comparison.DetectorResult] = {}
    with show_progress() as progress:
        progress("models", 0, len(detectors))
        for name, result in comparison.compare_detectors(detectors, data, iou, **scoring_options):
            results[name] = result
            progress("models", len(results), len(detectors))
            for note in result.scores.notes:
                print_message(f"{name}: {note}")
    if as_json:
        rows = {name: scores.to_dict() | {"seconds": seconds} for name, (scores, seconds) in results.items()}
        print(json.dumps(rows, indent=2))
    else:
        print(format_table(comparison.build_comparison_table(results)))
    if report:
        from sitecascade.report.comparison import build_comparison_page

        print_message(f"Wrote {build_comparison_page(results, f'on {data_paths[0].resolve().name}').save(report)}")


def _load_held_out_split(path: Path, labels: Path | None, split: str | None, **options: Any) -> Dataset:
    """Load `split`; by default the test or validation split, since the models may be trained on the rest."""
    from sitecascade.io.datasets import load_dataset, load_splits

    if split is None:
        splits = load_splits(path, labels, **options)
        if name := next((name for name in ("test", "val") if name in splits), None):
            print_message(f"Scoring the {name} split; --split names another.")
            return splits[name]
    return load_dataset(path, labels, split=split, **options)
