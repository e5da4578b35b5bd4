"""`sitecascade eval`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sitecascade.cli.console import print_message, suppress_logging
from sitecascade.cli.options import (
    AsJson,
    Classes,
    Frames,
    FrameStep,
    Iou,
    Report,
    Split,
    parse_frame_range,
    parse_names,
)
from sitecascade.core.errors import InputError
from sitecascade.core.files import check_output

if TYPE_CHECKING:
    from sitecascade.core.dataset import Dataset

ClassNames = Annotated[
    str | None, Option(metavar="1=a,2=b", help="Names for class numbers, or new names for classes, in either set.")
]


def eval(
    truth: Annotated[Path, Argument(metavar="TRUTH", help="A label file or a data set.")],
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="The output of detect or track, or other labels.")
    ],
    frames: Frames = None,
    all_frames: Annotated[bool, Option("--all-frames", help="Treat frames without labels as empty.")] = False,
    frame_step: FrameStep = None,
    iou: Iou = 0.5,
    split: Split = None,
    classes: Classes = None,
    one_class: Annotated[bool, Option("--one-class", help="Count all classes as one.")] = False,
    class_names: ClassNames = None,
    min_confidence: Annotated[
        float | None, Option(metavar="C", help="Count only boxes with at least this confidence. AP uses all.")
    ] = None,
    max_detections: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            help="Boxes per image and class that AP uses; 0 is all.  [default: 100 for a COCO results list, else 0]",
        ),
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
    images: Annotated[
        Path | None, Option(metavar="PATH", help="The video or images for the report.  [default: those beside TRUTH]")
    ] = None,
) -> None:
    """Score detections or tracks against labels."""
    from sitecascade.io.datasets import load_labels
    from sitecascade.metrics import score

    if report:
        check_output(report, truth, predictions, images)
    frame_range = parse_frame_range(frames)
    selected_names = parse_names(classes)
    renames = parse_class_names(class_names)
    scores = score(
        load_labels(truth, split=split, results=False, frame_step=frame_step),
        load_labels(predictions, results=True),
        iou,
        frames=frame_range,
        all_frames=all_frames,
        classes=selected_names,
        one_class=one_class,
        min_confidence=min_confidence,
        class_names=renames,
        max_detections=max_detections,
    )
    with suppress_logging():  # the warnings about the labels were already printed
        data = _load_report_images(truth, images, split, frame_step) if report else None
    print(json.dumps(scores.to_dict(), indent=2) if as_json else scores)
    if report:
        from sitecascade.report.evaluation import evaluation_page

        page = evaluation_page(scores, data, f"{predictions.name} against {truth.name}")
        print_message(f"Wrote {page.save(report)}")


def parse_class_names(text: str | None) -> dict[int | str, str]:
    """Parse the value of --class-names into a mapping from old to new names."""
    renames: dict[int | str, str] = {}
    for entry in parse_names(text) or ():
        old_name, _, new_name = map(str.strip, entry.partition("="))
        if not old_name or not new_name or old_name in renames:
            raise InputError(f"--class-names takes one pair for each class, such as 1=worker,2=truck, not {text!r}")
        renames[old_name] = new_name
    return renames


def _load_report_images(truth: Path, images: Path | None, split: str | None, frame_step: int | None) -> Dataset | None:
    from sitecascade.io.datasets import load_dataset

    if images:
        return load_dataset(images, truth, split=split, frame_step=frame_step)
    try:
        data = load_dataset(truth, split=split, frame_step=frame_step)
        if data.video or any(sample.read for sample in data):
            return data
        cause = "there are none beside the labels"
    except InputError as error:
        cause = str(error)
    print_message(f"The report has no images ({cause}); --images names a video or a directory.")
    return None
