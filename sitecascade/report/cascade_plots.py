"""Plots of one cascade. Each function draws on the axes that it is given."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.patch_set import PatchSet
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.feature_pool import PATTERNS
from sitecascade.report.page import escape_math_text
from sitecascade.search.patches import FPRS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOW_FPR = 0.02
_TRACE_COUNT = 60
_GAP_CELLS = 2  # cells between the images of features


def plot_roc(ax: Axes, curves: Mapping[str, np.ndarray], zoom: bool = False, title: str | None = None) -> None:
    """Plot named curves of the true positive rate at `search.patches.FPRS`; `zoom` shows only the low rates."""
    from matplotlib import colormaps

    shown = (LOW_FPR if zoom else 1) >= FPRS
    for (name, curve), shade in zip(curves.items(), np.linspace(0.85, 0, len(curves)), strict=True):
        ax.plot(
            FPRS[shown],
            curve[shown],
            label=escape_math_text(name),
            color=colormaps["plasma"](shade * (len(curves) > 1)),
        )
    ax.set(xlabel="false positive rate", ylabel="true positive rate", xscale="log" if zoom else "linear")
    if not zoom:
        ax.set(xlim=(-0.02, 1), ylim=(0, 1.02))
    ax.grid(alpha=0.3)
    if curves:
        ax.legend(loc="lower right", fontsize="small", title=title, ncols=1 + (len(curves) > 5))


def plot_accuracy(ax: Axes, stages: np.ndarray, curves: Mapping[str, np.ndarray]) -> None:
    """Plot named curves of the accuracy on patches at each number of `stages`."""
    for name, curve in curves.items():
        ax.plot(stages, curve, "o-" if len(stages) < 30 else "-", label=escape_math_text(name))
    ax.set(xlabel="stages", ylabel="accuracy on patches")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")


def plot_features(ax: Axes, model: ClassModel, channels: str, head: int = -1, count: int = 5) -> None:
    """Draw the root feature of the first `count` stages over the mean object. White is added, black subtracted."""
    from matplotlib.patches import Rectangle

    width, height = model.geometry.window.width, model.geometry.window.height
    features = model.heads[head].cascade.features[:count, 0].tolist()
    for stage, (kind, channel, x, y, feature_width, feature_height) in enumerate(features):
        left = stage * (width + _GAP_CELLS)
        signs = np.array(list(PATTERNS.values())[kind])
        ax.imshow(
            model.geometry.mean_object[..., ::-1], extent=(left, left + width, height, 0), interpolation="bilinear"
        )
        size = feature_width / signs.shape[1], feature_height / signs.shape[0]
        for (row, column), sign in np.ndenumerate(signs):
            corner = left + x + column * size[0], y + row * size[1]
            fill = (*[float(sign > 0)] * 3, 0.5)
            ax.add_patch(Rectangle(corner, *size, facecolor=fill, edgecolor="cyan"))
        name = CHANNEL_SETS[channels].channel_names[channel].replace(" at ", "\nat ")
        ax.text(left + width / 2, height * 1.03, f"{stage + 1}: {name}", ha="center", va="top", fontsize="small")
    ax.set(xlim=(-0.5, len(features) * (width + _GAP_CELLS) - _GAP_CELLS + 0.5), ylim=(height * 1.2, -0.5))
    ax.set_axis_off()


def plot_rejection_trace(ax: Axes, cascade: TreeEnsemble, patches: PatchSet) -> None:
    """Plot the running scores of some object and background patches, each until it is rejected."""
    stages = np.arange(1, len(cascade) + 1)
    for name, target, colour in (("background", 0, "tab:red"), ("objects", 1, "tab:green")):
        running = np.cumsum(cascade.compute_stage_scores(patches.patches[patches.targets == target]), axis=0)
        passed = np.logical_and.accumulate(running >= cascade.rejection_thresholds[:, None], axis=0)
        running[1:][~passed[:-1]] = np.nan
        shown = running[:, : _TRACE_COUNT * (5 - 4 * target)]
        last_stages, rejected = np.nonzero(~passed[:, : shown.shape[1]] & ~np.isnan(shown))
        if running.size:
            ax.plot(stages, shown, color=colour, alpha=0.3, linewidth=0.7)
            ax.plot(stages[last_stages], shown[last_stages, rejected], "x", color=colour, markersize=4)
            ax.plot([], [], color=colour, label=f"{name}: {passed[-1].mean():.1%} pass")
    ax.plot(stages, cascade.rejection_thresholds, color="black", label="rejection threshold")
    ax.set(xlabel="stage", ylabel="running score", xscale="log")
    ax.set_yscale("asinh", linear_width=2)  # the background is rejected while the scores are still small
    low, high = ax.get_ylim()
    ticks = np.r_[0, np.outer([-1, 1], np.outer(10 ** np.arange(5), [1, 2, 5])).ravel()]
    ax.set_yticks(ticks[(low <= ticks) & (ticks <= high)])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
    ax.grid(alpha=0.3)
    ax.legend(loc="upper left", fontsize="small")
