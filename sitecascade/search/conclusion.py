"""The result of a search in words."""

from collections.abc import Mapping
from typing import Any

from sitecascade.search.candidates import Parameters
from sitecascade.search.config import SEARCH
from sitecascade.search.selection import is_significant_gain


def format_score_name(scoring: str, iou: float, max_fpr: float) -> str:
    """Return the label of a metric, such as "AP50"."""
    return {"ap": f"AP{100 * iou:g}", "tpr": f"TPR at {100 * max_fpr:g}% FPR"}.get(scoring, scoring.upper())


def format_parameters(parameters: Parameters) -> str:
    """Return "name=value, ..."."""
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def format_conclusion(results: Mapping[str, Any], base: Parameters, score_name: str) -> str:
    """Return one sentence that states whether tuning helped, from `cv_results_` and the default's parameters."""
    index = int(results["is_chosen"].argmax())
    changes = format_parameters(_select_changes(results["params"][index], base))
    if not results["is_default"].any():
        return "This search is of format 1, which has no intervals, so it cannot tell whether tuning helped."
    if error := results["error"][results["is_default"].argmax()]:
        return f"The default parameters failed ({error}), and {changes} is chosen."
    if results["is_default"][index]:
        return (
            f"Tuning did not help: no candidate was shown to have a better {score_name} than the default, "
            "or to match it with less work, so the default is kept."
        )
    gain, low, high, work = (results[name][index] for name in ("gain", "gain_low", "gain_high", "relative_work"))
    difference = f"{gain:+z.3f} ({SEARCH.confidence_level:.0%} interval {low:+z.3f} to {high:+z.3f})"
    if is_significant_gain(gain, low):
        return f"Tuning helped: {changes} changes {score_name} by {difference}, with {work:.0%} of the default's work."
    return (
        f"Tuning saved work, but gained no accuracy: {changes} needs {work:.0%} of the default's work, "
        f"and changes {score_name} by {difference}."
    )


def format_edge_note(results: Mapping[str, Any], base: Parameters) -> str | None:
    """Return a note if the chosen candidate changes a parameter to the lowest or highest value that was tried."""
    edges = []
    for name, value in _select_changes(results["params"][results["is_chosen"].argmax()], base).items():
        tried = [candidate.get(name, base[name]) for candidate in results["params"]]
        numbers = [item for item in tried if type(item) in (int, float)]
        if name == "random_state" or value not in numbers:
            continue
        if value == min(numbers) and value > (1 if name == "depth" else 0):
            edges.append(f"{name} below {value}")
        elif value == max(numbers) and None not in tried:
            edges.append(f"{name} above {value}")
    return f"The chosen candidate lies on the edge of the grid; also try {' and '.join(edges)}." if edges else None


def _select_changes(candidate: Parameters, base: Parameters) -> Parameters:
    return {name: value for name, value in candidate.items() if value != base[name]}
