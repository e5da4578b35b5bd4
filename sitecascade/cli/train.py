"""`sitecascade train`."""

from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sitecascade.cli import networks, options
from sitecascade.cli.console import announce_compilation, format_count, print_message, show_progress
from sitecascade.cli.outputs import check_outputs
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.core.dataset import Dataset


def train(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A .npz file, or .pt with --arch.")],
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="Data sets, or videos with --labels or --teacher.", show_default=False),
    ] = None,
    labels: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A label file; repeat it for each DATA that needs one.")
    ] = None,
    teacher: Annotated[
        Path | None, Option(metavar="MODEL", help="Label the videos with this model. Given labels override it.")
    ] = None,
    teacher_confidence: Annotated[
        float | None,
        Option(metavar="C", min=0, max=1, help="The teacher's minimum confidence for an object.  [default: 0.6]"),
    ] = None,
    frames: Annotated[
        list[str] | None, Option(metavar="A-B", help="Only these frames, from 1; once for all DATA, or once for each.")
    ] = None,
    every: options.Every = 1,
    split: Annotated[
        str | None, Option(metavar="NAME", help="One of a set's own splits.  [default: train, if it has one]")
    ] = None,
    classes: options.Classes = None,
    one_class: Annotated[bool, Option("--one-class", help="Merge all classes into one.")] = False,
    fps: options.Fps = None,
    all_frames: options.AllFrames = False,
    frame_step: options.FrameStep = None,
    positives: Annotated[Path | None, Option(metavar="DIR", help="Images that are each cropped to one object.")] = None,
    negatives: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A directory, image or clip without any object; may be repeated."),
    ] = None,
    preset: options.Preset = "default",
    precision: Annotated[
        float | None,
        Option(metavar="P", min=0, max=1, help="Store the operating point with this precision.  [default: best F1]"),
    ] = None,
    stages: Annotated[int | None, Option(metavar="N", min=1, help="Trees in the cascade.")] = None,
    min_feature_size: Annotated[
        float | None, Option(metavar="FRACTION", min=0, max=1, help="Minimum feature size, relative to the window.")
    ] = None,
    samples: Annotated[
        int | None, Option(metavar="N", min=2, help="Patches used for boosting, half of them positives.")
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    report: options.Report = None,
    val_frames: Annotated[
        str | None,
        Option(metavar="A-B", help="Frames of the first DATA to score in --report, or to validate a network."),
    ] = None,
    arch: networks.Arch = None,
    backbone: networks.Backbone = None,
    weights: networks.Weights = None,
    from_scratch: networks.FromScratch = False,
    input_size: networks.InputSize = None,
    steps: networks.Steps = None,
    minutes: networks.Minutes = None,
    batch_size: networks.BatchSize = None,
    tiles: networks.TrainTiles = None,
    overhead: networks.Overhead = False,
    device: networks.Device = None,
    resume: networks.Resume = False,
) -> None:
    """Train a detector on labelled frames, images or cropped patches."""
    cascade_flags = {"precision": precision, "stages": stages, "min_feature_size": min_feature_size, "samples": samples}
    network_flags: dict[str, Any] = {
        "backbone": backbone,
        "weights": weights,
        "from_scratch": from_scratch,
        "input_size": input_size,
        "steps": steps,
        "minutes": minutes,
        "batch_size": batch_size,
        "tiles": tiles,
        "overhead": overhead,
        "device": device,
        "resume": resume,
    }
    for name, value in (cascade_flags if arch else network_flags).items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} is for {'a cascade, not for' if arch else 'use with'} --arch")
    if not arch and output.suffix.lower() != ".npz":
        raise InputError(f"cannot write {output}: a cascade's file ends in .npz")
    if val_frames and not (arch or report):
        raise InputError("--val-frames is for use with --report or --arch")
    if teacher_confidence is not None and not teacher:
        raise InputError("--teacher-confidence is for use with --teacher")
    check_outputs([output, report], [*(data or ()), *(labels or ()), *(negatives or ()), weights, teacher])
    from sitecascade.cli.training_sets import DataSelection, load_training_sets

    selection = DataSelection(
        split, every, options.parse_names(classes), one_class, fps, val_frames, all_frames, frame_step
    )
    if teacher:
        from sitecascade.cli.teacher import TeacherOptions, load_teacher_sets

        teacher_options = TeacherOptions(teacher, teacher_confidence, jobs)
        datasets, validation = load_teacher_sets(
            data or [], labels or [], frames or [], positives, negatives or [], selection, teacher_options
        )
    else:
        datasets, validation = load_training_sets(
            data or [], labels or [], frames or [], positives, negatives or [], selection
        )
    announce_compilation()
    if arch:
        networks.train_network(
            datasets, output, validation=validation, arch=arch, preset=preset, seed=seed, jobs=jobs, **network_flags
        )
    else:
        parameters = {
            "precision": precision,
            "n_stages": stages,
            "min_feature_size": min_feature_size,
            "n_samples": samples,
        }
        settings = {name: value for name, value in parameters.items() if value is not None}
        train_cascade(datasets, output, preset, random_state=seed, n_jobs=jobs, **settings)
    if report:
        _write_report(output, datasets, validation, report)


def train_cascade(datasets: list[Dataset], output: Path, preset: str, **settings: Any) -> None:
    """Fit a cascade with the parameters in `settings`, save it to `output` and print a summary."""
    from sitecascade.cascade.detector import CascadeDetector

    start_time = perf_counter()
    with show_progress() as progress:
        detector = CascadeDetector.from_preset(preset, **settings).fit(datasets, progress=progress)
    summary = detector.training_summary_
    assert summary is not None
    scores = f"precision {summary.precision:.2f}, recall {summary.recall:.2f}"
    if summary.is_at_chance_level:
        raise InputError(
            f"the model is no better than chance on {format_count(summary.held_out_box_count, 'held-out box')} "
            f"({scores}), so {output} is not written; check that the labels belong to these images and frames"
        )
    detector.save(output)
    counts = f"{format_count(summary.box_count, 'box')} in {format_count(summary.image_count, 'image')}"
    print_message(
        f"Wrote {output}: {', '.join(detector.class_names_)}, from {counts} ({perf_counter() - start_time:.0f} s)"
    )
    if summary.held_out_box_count:
        print_message(f"On {format_count(summary.held_out_box_count, 'held-out box')}: {scores}")
    else:
        print_message(f"On the training image, since none can be held out: {scores}")


def _write_report(model: Path, datasets: list[Dataset], validation: Dataset | None, path: Path) -> None:
    from sitecascade.cascade.detector import CascadeDetector
    from sitecascade.core.detector import get_min_confidence
    from sitecascade.detectors.loading import load_detector
    from sitecascade.evaluation.evaluate import predict
    from sitecascade.metrics import score
    from sitecascade.report.cascade import add_training_sections
    from sitecascade.report.evaluation import add_evaluation
    from sitecascade.report.page import Page

    detector = load_detector(model)
    scored = validation or datasets[0]
    page = Page("Training", model.name)
    if validation is None:
        page.note("These scores are measured on the training images, so they are optimistic. Give --val-frames.")
    add_evaluation(page, score(scored, predict(detector, scored), min_confidence=get_min_confidence(detector)), scored)
    if isinstance(detector, CascadeDetector):
        add_training_sections(page, detector, datasets, validation)
    print_message(f"Wrote {page.save(path)}")
