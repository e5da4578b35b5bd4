"""The loss plot of a network's training."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from sitecascade.core.files import PathLike, atomic_path


def save_loss_plot(history: Sequence[Mapping[str, Any]], path: PathLike) -> None:
    """Draw the training and validation loss of `NeuralDetector.history_` into an image file."""
    figure = Figure((6.4, 4), layout="constrained")
    axis = figure.add_subplot(xlabel="step", ylabel="loss")
    for key, label in (("loss", "training"), ("validation_loss", "validation")):
        if points := [(entry["step"], entry[key]) for entry in history if entry[key] is not None]:
            axis.plot(*zip(*points, strict=True), marker=".", label=label)
    axis.set_ylim(bottom=0)
    axis.grid(alpha=0.3)
    axis.legend()
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, dpi=130)
