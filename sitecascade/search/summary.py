"""Tables of a fitted `GridSearch`, for the command line and the report."""

from typing import Any

import numpy as np

from sitecascade.metrics.tables import TextTable
from sitecascade.search.grid import GridSearch
from sitecascade.search.results import rank_candidates
from sitecascade.search.scoring import TRACKING_SCORINGS


def get_parameter_column(search: GridSearch, name: str) -> list[Any]:
    """Return each candidate's value of the parameter `name`."""
    return [candidate.get(name, getattr(search.estimator, name)) for candidate in search.cv_results_["params"]]


def collect_searched_values(search: GridSearch) -> dict[str, list[Any]]:
    """Return the values of each parameter that has several, with numbers in ascending order."""
    values_by_name = {name: dict.fromkeys(get_parameter_column(search, name)) for name in search.estimator.get_params()}
    return {
        name: sorted(values, key=lambda value: value if isinstance(value, int | float) else np.inf)
        for name, values in values_by_name.items()
        if len(values) > 1
    }


def build_candidate_table(search: GridSearch, max_row_count: int, is_detailed: bool = False) -> tuple[TextTable, int]:
    """Return the highest-ranked candidates, and the row of the chosen one."""
    results = search.cv_results_
    columns: dict[str, Any] = {
        name: list(map(str, get_parameter_column(search, name))) for name in collect_searched_values(search)
    }
    columns[search.score_name_] = results["mean_test_score"]
    columns["gain"] = [None if np.isnan(gain) else f"{gain:+z.3f}" for gain in results["gain"]]
    intervals = zip(results["gain_low"], results["gain_high"], strict=True)
    columns["interval"] = [f"{low:+z.3f} to {high:+z.3f}" if low < high else None for low, high in intervals]
    columns["work"] = [None if np.isnan(work) else f"{work:.0%}" for work in results["relative_work"]]
    columns["images"] = [int(count) or None for count in results["n_pictures"]]
    columns["seeds"] = [int(count) or None for count in results["n_seeds"]]
    columns["role"] = [
        ", ".join(role for role in ("default", "chosen") if results[f"is_{role}"][index])
        for index in range(len(results["params"]))
    ]
    if is_detailed:
        for metric in ("ap", "tpr", *TRACKING_SCORINGS):
            if metric != search.scoring and not np.isnan(results[f"mean_test_{metric}"]).all():
                columns[metric.upper()] = results[f"mean_test_{metric}"]
        columns["trees per window"] = results["mean_trees_per_window"]
    indices = rank_candidates(results)
    chosen_row = indices.index(search.best_index_)
    rows = [[column[index] for column in columns.values()] for index in indices[: max(max_row_count, chosen_row + 1)]]
    return TextTable(list(columns), rows), chosen_row


def build_test_table(search: GridSearch) -> TextTable | None:
    """Return the test scores of the chosen and the default candidate, or None if there was no test set."""
    chosen, default = search.test_scores_, search.default_test_scores_
    if chosen is None:
        return None
    scores_by_role = {"default, chosen": chosen} if default is chosen else {"chosen": chosen, "default": default}
    rows = [
        [role, scores.ap, scores.f1, *(getattr(scores.tracking, name, None) for name in TRACKING_SCORINGS)]
        for role, scores in scores_by_role.items()
        if scores is not None
    ]
    return TextTable(["test set", f"AP{100 * search.iou:g}", "F1", *map(str.upper, TRACKING_SCORINGS)], rows)
