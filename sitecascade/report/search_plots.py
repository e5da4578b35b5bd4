"""Plots of a fitted `GridSearch`. Each function draws on the axes that it is given."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sitecascade.report.cascade_plots import plot_accuracy, plot_roc
from sitecascade.report.page import escape_math_text
from sitecascade.search.config import SEARCH
from sitecascade.search.grid import GridSearch
from sitecascade.search.results import rank_candidates
from sitecascade.search.summary import collect_searched_values, get_parameter_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ANNOTATED_SIZE = 12  # rows or columns of a heat map whose numbers are still legible
MAX_INTERVAL_COUNT = 12

_MAX_HALF_WIDTHS = 4  # the gain with the strongest colour
_CHOSEN_COLOUR = "tab:orange"
_DEFAULT_COLOUR = "black"


def find_candidates_along(search: GridSearch, name: str) -> dict[Any, int]:
    """For each value of the parameter `name`, return the successful candidate that otherwise equals the chosen one."""
    searched = collect_searched_values(search)
    others = [get_parameter_column(search, other) for other in searched if other != name]
    indices = {
        value: index
        for index, value in enumerate(get_parameter_column(search, name))
        if not search.cv_results_["error"][index] and all(item[index] == item[search.best_index_] for item in others)
    }
    return {value: indices[value] for value in searched.get(name, indices) if value in indices}


def plot_parameter_roc(ax: Axes, search: GridSearch, name: str, zoom: bool = False) -> None:
    """Plot a ROC curve on validation patches for each value of `name`, with the chosen values of the others."""
    indices = find_candidates_along(search, name)
    plot_roc(ax, {str(value): search.cv_results_["mean_test_roc"][i] for value, i in indices.items()}, zoom, name)


def plot_stage_accuracy(ax: Axes, search: GridSearch) -> None:
    """Plot training and validation accuracy by stage count, with the chosen values of the other parameters."""
    indices = find_candidates_along(search, "n_stages")
    keys = {"training": "mean_train_accuracy", "validation": "mean_test_accuracy"}
    curves = {name: search.cv_results_[key][list(indices.values())] for name, key in keys.items()}
    plot_accuracy(ax, np.array(list(indices)), curves)


def plot_heat_map(ax: Axes, search: GridSearch, across: str, down: str | None = None) -> None:
    """Plot the gain over the default for each pair of values, at the best of the other parameters.

    `across` and `down` name the parameters on the x and the y axis. The colour is the gain in half-widths of its
    interval, so that noise stays white. The chosen candidate has a solid frame, and the default a dashed one.
    """
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Rectangle

    results = search.cv_results_
    y_values, rows = _index_parameter_values(search, down)
    x_values, columns = _index_parameter_values(search, across)
    half_widths = np.fmax((results["gain_high"] - results["gain_low"]) / 2, SEARCH.min_significant_difference)
    shown: dict[tuple[int, int], int] = {}
    for index in rank_candidates(results):
        if not results["error"][index]:
            shown.setdefault((rows[index], columns[index]), index)
    values = np.full((len(y_values), len(x_values)), np.nan)
    for position, index in shown.items():
        values[position] = results["gain"][index] / half_widths[index]
        if max(values.shape) <= MAX_ANNOTATED_SIZE:
            style = "normal" if results["round"][index] == results["round"].max() else "italic"
            text = f"{results['gain'][index]:+z.3f}".replace("0.", ".")
            weight = "bold" if style == "normal" else "normal"
            ax.text(*position[::-1], text, ha="center", va="center", fontsize=7, style=style, weight=weight)

    stops = np.array([-_MAX_HALF_WIDTHS, -1, 1, _MAX_HALF_WIDTHS]) / (2 * _MAX_HALF_WIDTHS) + 0.5
    colours = zip(stops, ("#e0604d", "white", "white", "#4393c3"), strict=True)
    colour_map = LinearSegmentedColormap.from_list("gain", list(colours)).with_extremes(bad="#dddddd")
    image = ax.imshow(values, colour_map, aspect="auto", origin="lower", interpolation="none")
    image.set_clim(-_MAX_HALF_WIDTHS, _MAX_HALF_WIDTHS)
    ax.figure.colorbar(image, ax=ax, label=f"gain in {search.score_name_} / noise")
    for axis, name, labels in ((ax.yaxis, down, y_values), (ax.xaxis, across, x_values)):
        step = len(labels) // (MAX_ANNOTATED_SIZE + 1) + 1
        axis.set_ticks(
            range(0, len(labels), step), [escape_math_text(str(label)) for label in labels[::step]], fontsize="small"
        )
        axis.set_label_text(name or "")
        axis.set_visible(name is not None)
    for label, colour, width, line_style in (
        ("chosen", _CHOSEN_COLOUR, 3, "-"),
        ("default", _DEFAULT_COLOUR, 1.2, "--"),
    ):
        for index in np.flatnonzero(results[f"is_{label}"]).tolist():
            frame = Rectangle((columns[index] - 0.5, rows[index] - 0.5), 1, 1, fill=False, clip_on=False, zorder=3)
            frame.set(edgecolor=colour, linewidth=width, linestyle=line_style, label=label)
            ax.add_patch(frame)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")


def plot_gain_intervals(ax: Axes, search: GridSearch) -> None:
    """Plot the gain over the default, with its interval, for the highest-ranked candidates."""
    results = search.cv_results_
    names = list(collect_searched_values(search))
    columns = [get_parameter_column(search, name) for name in names]
    indices = [index for index in rank_candidates(results) if not results["error"][index]][:MAX_INTERVAL_COUNT]
    labels = []
    for row, index in enumerate(indices):
        colour = "tab:blue" if results["round"][index] == results["round"].max() else "grey"
        colour = _CHOSEN_COLOUR if results["is_chosen"][index] else colour
        ax.plot([results["gain_low"][index], results["gain_high"][index]], [row, row], color=colour)
        ax.plot(results["gain"][index], row, "o", color=colour, markersize=5)
        roles = "".join(f" ({role})" for role in ("default", "chosen") if results[f"is_{role}"][index])
        labels.append(escape_math_text(", ".join(str(column[index]) for column in columns) + roles))
    ax.axvline(0, color=_DEFAULT_COLOUR, linewidth=0.8, linestyle="--")
    ax.set_yticks(range(len(indices)), labels, fontsize="small")
    ax.set(xlabel=f"gain in {search.score_name_}", ylabel=", ".join(names), ylim=(len(indices) - 0.5, -0.5))
    ax.grid(alpha=0.3)


def find_pareto_front(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the candidates that score more than every cheaper one, by ascending cost."""
    order = np.lexsort((-scores, costs))
    order = order[~np.isnan(scores[order])]
    return order[scores[order] > np.r_[-np.inf, np.maximum.accumulate(scores[order])[:-1]]]


def plot_front(ax: Axes, search: GridSearch, cost: str = "ms_per_picture") -> None:
    """Plot each candidate's gain against its "relative_work", "trees_per_window" or "ms_per_picture"."""
    results = search.cv_results_
    costs = results[cost if cost in results else f"mean_{cost}"]
    gains = results["gain"]
    front = find_pareto_front(costs, gains)
    ax.plot(costs, gains, ".", color="grey", alpha=0.6, label="candidates")
    ax.plot(costs[front], gains[front], "o-", drawstyle="steps-post", markersize=4, label="Pareto front")
    for label, marker, colour, size in (("chosen", "*", _CHOSEN_COLOUR, 16), ("default", "D", _DEFAULT_COLOUR, 4)):
        if (mask := results[f"is_{label}"]).any():
            ax.plot(costs[mask], gains[mask], marker, color=colour, markersize=size, label=label)
    ax.set(xlabel=cost.replace("_", " ").replace("picture", "image"), ylabel=f"gain in {search.score_name_}")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")


def _index_parameter_values(search: GridSearch, name: str | None) -> tuple[list[Any], list[int]]:
    """Return the distinct values of a parameter, and the index of each candidate's value among them."""
    column = get_parameter_column(search, name) if name else [""] * len(search.cv_results_["params"])
    values = collect_searched_values(search).get(name or "", column[:1])
    return values, [values.index(value) for value in column]
