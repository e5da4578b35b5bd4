"""The HTML report of `search`."""

from collections import Counter
from functools import partial
from itertools import combinations
from operator import call
from typing import Any

from sitecascade.core.dataset import Dataset
from sitecascade.core.parallel import thread_map
from sitecascade.evaluation.evaluate import evaluate
from sitecascade.report import search_plots as plots
from sitecascade.report.cascade import add_cascade_sections, load_patch_images
from sitecascade.report.evaluation import add_evaluation
from sitecascade.report.page import Page
from sitecascade.search.config import SEARCH
from sitecascade.search.grid import GridSearch
from sitecascade.search.summary import build_candidate_table, build_test_table, collect_searched_values

MAX_HEAT_MAPS = 6
MAX_TABLE_ROWS = 1000


def search_page(search: GridSearch, validation: Dataset | None = None, subtitle: str = "") -> Page:
    """Build an HTML report of a fitted search.

    Parameters
    ----------
    search : GridSearch
    validation : Dataset, optional
        If given, the chosen model is also evaluated on all of it.
    subtitle : str

    Examples
    --------
    >>> search_page(search, validation).save("report.html")  # doctest: +SKIP
    """
    page = Page("Grid search", subtitle)
    detector = search.best_estimator_
    names = list(collect_searched_values(search))
    _add_summary(page, search, names)

    def add_plots() -> None:
        _add_grid(page, search, names)
        _add_parameter_curves(page, search, names)
        images = {"validation": load_patch_images(detector, [validation])} if validation else {}
        add_cascade_sections(page, detector, images)

    if not validation:
        add_plots()
        return page
    jobs: list[Any] = [partial(evaluate, detector, validation, search.iou), add_plots]
    scores, _ = thread_map(call, jobs, search.n_jobs)
    page.heading("The chosen model on every validation image")
    add_evaluation(page, scores, validation)
    return page


def _add_summary(page: Page, search: GridSearch, names: list[str]) -> None:
    results = search.cv_results_
    parameters = search.best_estimator_.get_params()
    page.facts({name: str(parameters[name]) for name in names} | {search.score_name_: search.best_score_})
    page.note(search.conclusion_)
    if search.edge_note_:
        page.note(search.edge_note_)
    for cause, count in Counter(filter(None, results["error"])).items():
        page.note(f"{count} of the candidates failed: {cause}")
    source = "a sample of the validation images" if search.n_splits_ == 1 else f"{search.n_splits_} folds"
    page.text(
        f"{len(results['params']):,} candidates were compared by {search.score_name_} on {source}. "
        "The choice was made on those images, so its score there is optimistic."
    )
    if test_table := build_test_table(search):
        page.heading("Test scores")
        page.text("These images played no part in training or in the choice. Each row is one training run.")
        page.table(*test_table, highlight=0)


def _add_grid(page: Page, search: GridSearch, names: list[str]) -> None:
    page.heading("The grid")
    page.text(
        "A gain is the difference from the default candidate on the same images and seeds, with a "
        f"{SEARCH.confidence_level:.0%} interval from a paired bootstrap. Candidates that were eliminated early have "
        "fewer images and one seed, so compare gains, not scores."
    )
    caption = "The gain of each candidate" + ", at the best of the other parameters" * (len(names) > 2)
    for pair in list(combinations(names, min(len(names), 2)))[:MAX_HEAT_MAPS] if names else []:
        plots.plot_heat_map(
            page.plot(f"{caption}. White is within the noise; italics mark an early round."), search, *pair
        )
    plots.plot_gain_intervals(page.plot("The leading candidates. Grey ones were eliminated early."), search)
    if search.cv_results_["is_default"].any():
        plots.plot_front(page.plot("Gain against the counted work of detection."), search, "relative_work")
    else:
        plots.plot_front(page.plot("Gain against the trees evaluated for each window."), search, "trees_per_window")
    if "n_stages" in names:
        caption = "Accuracy by stage count, on the training patches and on validation patches."
        plots.plot_stage_accuracy(page.plot(caption), search)
    table, chosen_row = build_candidate_table(search, MAX_TABLE_ROWS, is_detailed=True)
    page.table(*table, highlight=chosen_row)


def _add_parameter_curves(page: Page, search: GridSearch, names: list[str]) -> None:
    page.heading("ROC by parameter")
    page.text("On validation patches, from all stages without early exit. The other parameters have the chosen values.")
    for name in names or ["n_stages"]:
        plots.plot_parameter_roc(page.plot(f"By {name}."), search, name)
        plots.plot_parameter_roc(page.plot("The same at low false positive rates."), search, name, zoom=True)
