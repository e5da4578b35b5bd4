"""The HTML report of `compare --report`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sitecascade.evaluation.comparison import DetectorResult, build_comparison_table
from sitecascade.metrics import tables
from sitecascade.report.page import Page, escape_math_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PLOTTED_CLASSES = 6


def build_comparison_page(results: Mapping[str, DetectorResult], subtitle: str = "") -> Page:
    """Return a page with the comparison table and plots, followed by the tables of each detector."""
    page = Page("Comparison", subtitle)
    best_index = np.nan_to_num([result.scores.ap for result in results.values()]).argmax()
    page.table(*build_comparison_table(results), highlight=int(best_index))
    page.text(
        "The highest AP is marked. Precision, recall and tracks are at each model's own operating point. "
        "Times are means on this machine, with tracking on video and without decoding."
    )
    _plot_trade_off(page.plot("Accuracy against time: up and to the left is better."), results)
    classes = next(iter(results.values())).scores.per_class
    for name in sorted(classes, key=lambda name: -classes[name].objects)[:MAX_PLOTTED_CLASSES]:
        if classes[name].objects:
            _plot_curves(page.plot(f"Precision against recall: {name}."), results, name)
    for name, (scores, _) in results.items():
        page.heading(name)
        page.text(tables.format_headline(scores))
        for note in scores.notes:
            page.note(note)
        page.table(*tables.build_class_table(scores))
        if len(scores.per_size) > 1 and not tables.is_video(scores):
            page.table(*tables.build_size_table(scores.per_size, scores.iou))
        if scores.tracking:
            page.table(*tables.build_tracking_table(scores.tracking))
            if len(scores.tracking.tracks) <= tables.MAX_PRINTED_TRACKS:
                page.table(*tables.build_track_table(scores.tracking))
    return page


def _plot_trade_off(ax: Axes, results: Mapping[str, DetectorResult]) -> None:
    for name, (scores, seconds) in results.items():
        ax.plot(1000 * seconds, scores.ap, "o", markersize=9, label=escape_math_text(name), clip_on=False)
    ax.set(xlim=(0, 1.1 * ax.get_xlim()[1]), ylim=(0, 1.02), xlabel="ms per image", ylabel=f"AP at IoU {scores.iou:g}")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")


def _plot_curves(ax: Axes, results: Mapping[str, DetectorResult], class_name: str) -> None:
    for index, (name, (scores, _)) in enumerate(results.items()):
        if curve := scores.details.curves.get(class_name):
            ax.plot(curve.recall, curve.precision, f"C{index}", drawstyle="steps-pre", label=escape_math_text(name))
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
    ax.grid(alpha=0.3)
    ax.legend(loc="lower left", fontsize="small")
