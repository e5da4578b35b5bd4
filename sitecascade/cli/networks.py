"""The options and the implementation of `sitecascade train --arch`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sitecascade.cli.console import print_message, show_progress
from sitecascade.core.errors import InputError
from sitecascade.core.files import check_output

if TYPE_CHECKING:
    from sitecascade.core.dataset import Dataset


def _create_option(text: str, *names: str, **details: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Neural networks", **details)


Arch = Annotated[str | None, _create_option("Train ssd512, fssd512 or yolov3, not a cascade.", metavar="NAME")]
Backbone = Annotated[
    str | None, _create_option("A timm model; resnet18 suits a CPU.  [default: vgg16 or darknet53]", metavar="NAME")
]
Weights = Annotated[Path | None, _create_option("The backbone's weights, instead of a download.", metavar="FILE")]
FromScratch = Annotated[bool, _create_option("Start from random weights.", "--from-scratch")]
InputSize = Annotated[
    int | None, _create_option("The network input's longer side.  [default: 512, or 608]", metavar="PIXELS")
]
Steps = Annotated[
    int | None, _create_option("Stop after N steps.  [default: 1000 without --minutes]", metavar="N", min=1)
]
Minutes = Annotated[float | None, _create_option("Stop after M minutes of training.", metavar="M")]
BatchSize = Annotated[int | None, _create_option("Crops per step.  [default: 8]", metavar="N")]
TrainTiles = Annotated[str | None, _create_option("Also train on these tiles of each image.", metavar="3x2")]
Overhead = Annotated[
    bool, _create_option("The camera looks straight down, so augment with 90° rotations.", "--overhead")
]
Device = Annotated[str | None, _create_option("Such as cpu or cuda:1.  [default: a GPU if available]", metavar="NAME")]
Resume = Annotated[bool, _create_option("Continue from the checkpoint of an interrupted run.", "--resume")]

_SCHEDULES = {"default": "cosine", "paper": "paper"}


def train_network(
    datasets: Sequence[Dataset],
    output: Path,
    *,
    validation: Dataset | None = None,
    weights: Path | None = None,
    from_scratch: bool = False,
    resume: bool = False,
    preset: str = "default",
    seed: int = 0,
    jobs: int | None = None,
    **settings: Any,
) -> None:
    """Train, and write `output` and its loss plot. `settings` are those of `NeuralDetector`; `None` is the default."""
    if output.suffix.lower() != ".pt":
        raise InputError(f"cannot write {output}: a network's file ends in .pt")
    if weights and from_scratch:
        raise InputError("use --weights or --from-scratch, not both")
    if preset not in _SCHEDULES:
        raise InputError(f"no preset is named {preset!r}; choose from {', '.join(_SCHEDULES)}")
    check_output(output, weights)
    checkpoint, plot = output.with_suffix(".checkpoint.pt"), check_output(output.with_suffix(".loss.png"))
    from sitecascade.neural.detector import NeuralDetector
    from sitecascade.report.losses import save_loss_plot

    detector = NeuralDetector(
        weights=None if from_scratch else weights or "imagenet",
        schedule=_SCHEDULES[preset],
        random_state=seed,
        n_jobs=jobs,
        **{name: value for name, value in settings.items() if value is not None},
    )
    try:
        with show_progress() as progress:
            detector.fit(datasets, validation, progress=progress, checkpoint=checkpoint, resume=resume)
    except KeyboardInterrupt:
        if checkpoint.exists():
            print_message(f"The same command with --resume continues from {checkpoint}")
        raise
    detector.save(output)
    checkpoint.unlink()
    save_loss_plot(detector.history_, plot)
    last_entry = detector.history_[-1]
    print_message(
        f"Wrote {output} and {plot} after {last_entry['step']:,} steps in {last_entry['seconds'] / 60:.1f} minutes"
    )
