"""`sitecascade search`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sitecascade.cli import options
from sitecascade.cli.console import announce_compilation, format_count, print_message, show_progress
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.search.grid import GridSearch

_PRINTED_CANDIDATE_COUNT = 10


def search(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Data sets, or videos with --labels.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For results.csv, best.npz and report.html; resumes.")
    ],
    labels: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A label file for each DATA that needs one.")
    ] = None,
    frames: Annotated[list[str] | None, Option(metavar="A-B", help="Train on these frames only, from 1.")] = None,
    val_frames: Annotated[
        str | None, Option(metavar="A-B", help="Validate on these.  [default: the set's val split, or folds]")
    ] = None,
    test_frames: Annotated[
        str | None, Option(metavar="A-B", help="Score the chosen and the default model on these, after the choice.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="K", min=2, help="Validate on K folds.  [default: 3]")] = None,
    every: options.Every = 1,
    split: options.Split = None,
    classes: options.Classes = None,
    one_class: Annotated[bool, Option("--one-class", help="Learn all classes as one.")] = False,
    negatives: Annotated[list[Path] | None, Option(metavar="PATH", help="Images without any object.")] = None,
    fps: options.Fps = None,
    all_frames: options.AllFrames = False,
    frame_step: options.FrameStep = None,
    preset: options.Preset = "default",
    min_feature_size: Annotated[str | None, Option(metavar=".1,.2", help="Minimum sides of a feature.")] = None,
    stages: Annotated[str | None, Option(metavar="50,152", help="Numbers of trees.")] = None,
    samples: Annotated[str | None, Option(metavar="200,1600", help="Numbers of patches to boost on.")] = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=a,b", help="Any other parameter, as depth=1,2; may be repeated.")
    ] = None,
    scoring: Annotated[
        str, Option(metavar="ap|tpr|mota|idf1|hota", help="The metric; tpr is the worker paper's, on patches.")
    ] = "ap",
    iou: options.Iou = 0.5,
    max_fpr: Annotated[float, Option(metavar="F", help="The false positive rate at which TPR is read.")] = 0.001,
    pictures: Annotated[
        int | None, Option(metavar="N", min=1, help="Validation images to score on.  [default: by image size]")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Training runs of each finalist.")] = 3,
    halving: Annotated[bool, Option(help="Eliminate candidates on a part of the validation images.")] = True,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compare combinations of parameters with the preset's, and choose the cheapest good one.

    Without any list of values, --preset paper runs the worker paper's study of 210 candidates.
    """
    start_time = perf_counter()
    grid = _parse_grid(min_feature_size, stages, samples, param or [])
    if folds and val_frames:
        raise InputError("give --val-frames or --folds, not both")
    options.parse_frame_range(test_frames, "--test-frames")
    from sitecascade.cascade.detector import CascadeDetector
    from sitecascade.cli.training_sets import DataSelection, load_training_sets
    from sitecascade.report.search import search_page
    from sitecascade.search.candidates import DEFAULT_GRID, PAPER_GRID
    from sitecascade.search.checkpoint import MODEL_NAME, REPORT_NAME, TABLE_NAME
    from sitecascade.search.grid import GridSearch

    detector = CascadeDetector.from_preset(preset, random_state=seed)
    class_names = options.parse_names(classes)
    selection = DataSelection(split, every, class_names, one_class, fps, val_frames, all_frames, frame_step)
    load_sets = partial(load_training_sets, data, labels or [], frames or [], None)
    sets, validation = load_sets(negatives or [], selection)
    validation = None if folds else validation
    test = None
    if test_frames:
        try:
            _, test = load_sets([], selection._replace(val_frames=test_frames))
        except InputError as error:
            raise InputError(str(error).replace("--val-frames", "--test-frames")) from error
        test_names = {sample.name for sample in test or ()}
        sets[0] = sets[0][[index for index, sample in enumerate(sets[0]) if sample.name not in test_names]]
    grid_search = GridSearch(
        detector,
        grid or (PAPER_GRID if preset == "paper" else DEFAULT_GRID),
        scoring=scoring,
        iou=iou,
        max_fpr=max_fpr,
        cv=folds or 3,
        n_pictures=pictures,
        n_seeds=seeds,
        halving=halving,
        folder=output,
        n_jobs=jobs,
        scheduler=scheduler,
    )
    announce_compilation()
    with show_progress() as progress:
        grid_search.fit(sets, validation, progress, test=test)
    _print_results(grid_search)
    search_page(grid_search, validation, ", ".join(path.name for path in data)).save(output / REPORT_NAME)
    count = format_count(len(grid_search.cv_results_["params"]), "candidate")
    seconds = perf_counter() - start_time
    print_message(f"Wrote {TABLE_NAME}, {MODEL_NAME} and {REPORT_NAME} in {output}: {count} ({seconds:.0f} s)")


def _parse_grid(sizes: str | None, stages: str | None, samples: str | None, others: list[str]) -> dict[str, list[Any]]:
    flags: dict[str, tuple[Any, Any, str]] = {
        "min_feature_size": (sizes, float, "--min-feature-size"),
        "n_stages": (stages, int, "--stages"),
        "n_samples": (samples, int, "--samples"),
    }
    grid = {name: options.parse_numbers(*flag) for name, flag in flags.items() if flag[0] is not None}
    for text in others:
        name, _, values = text.partition("=")
        if not values.strip():
            raise InputError(f"--param takes a name and values, such as depth=1,2, not {text!r}")
        if (name := name.strip().replace("-", "_")) in grid:
            raise InputError(f"the values of {name} are given twice")
        grid[name] = [_parse_value(value.strip()) for value in values.split(",")]
    return grid


def _parse_value(text: str) -> Any:
    """`none` stays a string, since it is a value of `turns`; `None` and `null` give Python's `None`."""
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return None if text in ("None", "null") else {"true": True, "false": False}.get(text.lower(), text)


def _print_results(grid_search: GridSearch) -> None:
    from sitecascade.metrics.tables import format_table
    from sitecascade.search.summary import build_candidate_table, build_test_table

    candidates, _ = build_candidate_table(grid_search, _PRINTED_CANDIDATE_COUNT)
    test = build_test_table(grid_search)
    parts = format_table(candidates), grid_search.conclusion_, grid_search.edge_note_, test and format_table(test)
    print("\n\n".join(filter(None, parts)))
