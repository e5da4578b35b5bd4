"""The metrics of every candidate as scikit-learn's `cv_results_`, and as a table."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sitecascade.core.files import atomic_path
from sitecascade.io.text import escape_spreadsheet_text
from sitecascade.search.candidates import PAPER_GRID, Parameters, list_parameter_names
from sitecascade.search.patches import FPRS
from sitecascade.search.scoring import TRACKING_SCORINGS
from sitecascade.search.selection import get_baseline
from sitecascade.search.state import RoundResult

_BASIC_METRICS = {  # from the name in the checkpoint and the table to the name in cv_results_
    "ap": "test_ap",
    "tpr": "test_tpr",
    "train_accuracy": "train_accuracy",
    "test_accuracy": "test_accuracy",
    "trees_per_window": "trees_per_window",
    "ms_per_picture": "ms_per_picture",
    "fit_time": "fit_time",
    "score_time": "score_time",
}
_METRICS = _BASIC_METRICS | {name: f"test_{name}" for name in TRACKING_SCORINGS} | {"work": "work"}
_COMPARISON_COLUMNS = "score_low", "score_high", "gain", "gain_low", "gain_high", "relative_work"
_BUDGET_COLUMNS = "round", "n_pictures", "n_seeds"
_TABLE_COLUMNS = {  # from the name in the table to the key in cv_results_
    **{name: f"mean_{key}" for name, key in _BASIC_METRICS.items()},
    "rank": "rank_test_score",
    "error": "error",
    **{name: f"mean_test_{name}" for name in TRACKING_SCORINGS},
    **{name: name for name in (*_COMPARISON_COLUMNS, *_BUDGET_COLUMNS, "is_default", "is_chosen")},
}


def build_cv_results(
    candidates: Sequence[Parameters],
    rounds: Sequence[RoundResult],
    errors: Mapping[int, str],
    scoring: str,
    default_index: int | None,
    chosen_index: int,
) -> dict[str, Any]:
    """Return one entry for each column, with a row for each candidate from the last round that it reached.

    A candidate that failed has NaN, and ranks last.
    """
    count = len(candidates)
    results: dict[str, Any] = {"params": list(candidates)}
    for name in list_parameter_names(candidates):
        values = np.array([candidate.get(name) for candidate in candidates], object)
        results[f"param_{name}"] = np.ma.array(values, mask=[name not in candidate for candidate in candidates])
    runs = {index: item for result in rounds for index, item in result.metrics.items() if index not in errors}
    split_count = len(runs[chosen_index])

    def collect_by_split(metric: str, *shape: int) -> np.ndarray:
        values = np.full((split_count, count, *shape), np.nan)
        for index, by_split in runs.items():
            values[:, index] = np.mean([[metrics[metric] for metrics in by_seed] for by_seed in by_split], axis=1)
        return values

    for key, metric in {"test_score": scoring, **{key: metric for metric, key in _METRICS.items()}}.items():
        values = collect_by_split(metric)
        results |= {f"mean_{key}": values.mean(axis=0), f"std_{key}": values.std(axis=0)}
        if key.startswith(("test_", "train_")):
            results |= {f"split{split}_{key}": row for split, row in enumerate(values)}
    results["mean_test_roc"] = collect_by_split("roc", len(FPRS)).mean(axis=0)
    results["n_pictures"] = np.nan_to_num(collect_by_split("n_pictures").sum(axis=0)).astype(int)
    results["n_seeds"] = np.array([len(runs[index][0]) if index in runs else 0 for index in range(count)])
    results |= _compare_candidates(rounds, count, errors, default_index)
    # Rows of `unique` are sorted, so equal scores of one round get the same, lowest rank.
    keys = -np.c_[results["round"], np.nan_to_num(results["mean_test_score"])]
    _, inverse, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    results["rank_test_score"] = (1 + np.cumsum(counts) - counts)[inverse].astype(np.int32)
    results["is_default"] = np.arange(count) == default_index
    results["is_chosen"] = np.arange(count) == chosen_index
    return results | {"error": [errors.get(index) for index in range(count)]}


def rank_candidates(results: Mapping[str, Any]) -> list[int]:
    """Return the candidate indices by rank; among equal ranks, the chosen one comes first."""
    return np.lexsort((~results["is_chosen"], results["rank_test_score"])).tolist()


def build_results_table(results: Mapping[str, Any], base: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a row for each candidate, with None for NaN. `base` gives the parameters that a candidate does not set."""
    names = list(dict.fromkeys([*PAPER_GRID, *list_parameter_names(results["params"])]))
    columns = {name: np.asarray(results[key]).tolist() for name, key in _TABLE_COLUMNS.items()}
    return [
        {name: candidate.get(name, base[name]) for name in names}
        | {name: _round_value(column[index]) for name, column in columns.items()}
        for index, candidate in enumerate(results["params"])
    ]


def write_table(results: Mapping[str, Any], base: Mapping[str, Any], path: Path) -> None:
    """Write `build_results_table` as CSV."""
    rows = build_results_table(results, base)
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        for row in rows:
            writer.writerow(escape_spreadsheet_text(item) if isinstance(item, str) else item for item in row.values())


def _compare_candidates(
    rounds: Sequence[RoundResult], count: int, errors: Mapping[int, str], default_index: int | None
) -> dict[str, np.ndarray]:
    """Compare each candidate with the baseline on the images and seeds of its own last round."""
    columns = np.full((len(_COMPARISON_COLUMNS), count), np.nan)
    round_numbers = np.zeros(count, int)
    baseline_index = get_baseline(rounds[-1].scores, default_index)
    for number, (scores, _) in enumerate(rounds, 1):
        baseline = scores[baseline_index]
        for index in set(scores) - set(errors):
            estimate = scores[index].estimate
            gain = estimate - baseline.estimate
            relative_work = scores[index].work / baseline.work if baseline.work else np.nan
            columns[:, index] = estimate.low, estimate.high, gain.value, gain.low, gain.high, relative_work
            round_numbers[index] = number
    return dict(zip(_COMPARISON_COLUMNS, columns, strict=True)) | {"round": round_numbers}


def _round_value(value: Any) -> Any:
    if isinstance(value, float):
        return None if np.isnan(value) else round(value, 5)
    return value
