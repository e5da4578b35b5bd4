"""Plots of detection scores. Each function draws on the matplotlib axes `ax`."""

from typing import TYPE_CHECKING

import numpy as np

from sitecascade.metrics.scores import Scores
from sitecascade.metrics.tables import build_confusion_table
from sitecascade.report.page import escape_math_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CLASSES = 10  # the length of matplotlib's colour cycle
MAX_ANNOTATED_CLASSES = 15


def plot_precision_recall(ax: Axes, scores: Scores) -> None:
    """Plot a curve for each of the classes with the most objects, with a marker at its best F1."""
    by_object_count = sorted(scores.per_class.items(), key=lambda item: -item[1].objects)
    for name, subset in [item for item in by_object_count if item[1].objects][:MAX_CLASSES]:
        curve = scores.details.curves[name]
        recall, precision = np.r_[curve.recall[:1] * 0, curve.recall], np.r_[curve.precision[:1], curve.precision]
        (line,) = ax.plot(
            recall, precision, drawstyle="steps-pre", label=f"{escape_math_text(name[:30])}: AP {subset.ap:.3f}"
        )
        is_best = curve.confidence == subset.best_confidence
        ax.plot(curve.recall[is_best], curve.precision[is_best], "o", color=line.get_color())
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="recall", ylabel=f"precision at IoU {scores.iou:g}")
    ax.grid(alpha=0.3)
    if ax.lines:
        ax.legend(loc="lower left", fontsize="small")


def plot_confusion(ax: Axes, scores: Scores) -> None:
    """Plot the confusion matrix, with true classes in columns and each count as a percentage of its column."""
    table = build_confusion_table(scores)
    names = [escape_math_text(name[:20]) for name in table.header[1:]]
    counts = np.array([row[1:] for row in table.rows])
    fractions = counts / np.maximum(counts.sum(axis=0), 1)
    ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.set(xlabel="true class", ylabel="predicted class")
    ax.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor", fontsize="small")
    ax.set_yticks(range(len(names)), names, fontsize="small")
    if len(names) <= MAX_ANNOTATED_CLASSES + 1:
        for row, column in np.argwhere(counts):
            fraction = fractions[row, column]
            text = f"{counts[row, column]}\n{fraction:.0%}"
            colour = "white" if fraction > 0.55 else "black"
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize=9 if len(names) < 7 else 7)


def plot_size_groups(ax: Axes, scores: Scores) -> None:
    """Plot the 11-point mAP, the accuracy and COCO's AP on large, small and diverse images."""
    positions = np.arange(len(scores.per_size))
    for index, (label, field) in enumerate({"VOC AP": "ap_voc", "accuracy": "accuracy", "AP50:95": "ap_coco"}.items()):
        values = [getattr(subset, field) for subset in scores.per_size.values()]
        ax.bar_label(ax.bar(positions + 0.27 * (index - 1), values, 0.25, label=label), fmt="%.2f", fontsize="small")
    ax.set_xticks(positions, [f"{name} ({subset.images})" for name, subset in scores.per_size.items()])
    ax.set(ylim=(0, 1.2), yticks=np.linspace(0, 1, 6), xlabel="images")
    ax.legend(loc="upper center", ncols=3, fontsize="small")
