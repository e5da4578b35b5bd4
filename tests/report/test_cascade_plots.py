from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from sitecascade.report.cascade import add_training_sections
from sitecascade.report.cascade_plots import plot_features
from sitecascade.report.page import Page
from sitecascade.report.search_plots import find_candidates_along, find_pareto_front, plot_heat_map
from sitecascade.search.grid import GridSearch
from tests.search.rings import create_detector


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def search():
    grid = {"depth": [1, 2], "n_samples": [None, 100], "n_stages": [50, 10]}
    search = GridSearch(create_detector(), grid)
    gains = np.array([0, 0.002, 0.1, 0.3, -0.2, np.nan, -0.3, -0.4])
    search.cv_results_ = {
        "params": [{"depth": d, "n_samples": n, "n_stages": s} for d in (1, 2) for n in (None, 100) for s in (50, 10)],
        "gain": gains,
        "gain_low": gains - 0.1,
        "gain_high": gains + 0.1,
        "round": np.ones(8),
        "rank_test_score": np.array([4, 3, 2, 1, 5, 8, 6, 7]),
        "is_default": np.arange(8) == 0,
        "is_chosen": np.arange(8) == 3,
        "error": np.isnan(gains),
    }
    search.best_index_ = 3
    search.score_name_ = "AP50"
    return search


def test_the_heat_map_colours_only_gains_above_the_noise_and_marks_both_candidates(ax, search):
    plot_heat_map(ax, search, "n_stages", "n_samples")
    assert [label.get_text() for label in ax.get_xticklabels() + ax.get_yticklabels()] == ["10", "50", "100", "None"]
    (image,) = ax.images
    np.testing.assert_allclose(image.get_array(), [[3, 1], [0.02, 0]])
    assert (image.to_rgba(image.get_array()).min(axis=2) > 0.98).tolist() == [[False, True], [True, True]]
    assert {patch.get_label(): patch.get_xy() for patch in ax.patches} == {
        "chosen": (-0.5, -0.5),
        "default": (0.5, 0.5),
    }


def test_curves_of_a_parameter_hold_the_others_at_the_chosen_values(search):
    assert [find_candidates_along(search, name) for name in ("depth", "n_stages")] == [{1: 3, 2: 7}, {10: 3, 50: 2}]


def test_the_pareto_front_omits_dominated_candidates():
    costs = np.array([3, 1, 2, 2, np.nan, 4])
    scores = np.array([0.9, 0.5, 0.4, 0.7, np.nan, 0.9])
    assert find_pareto_front(costs, scores).tolist() == [1, 3, 0]


def test_a_feature_is_drawn_where_it_reads_with_its_signs(ax, paper_detector):
    (model,) = paper_detector.model_.classes
    cascade = replace(model.heads[0].cascade, features=np.array([[[1, 0, 2, 4, 6, 5]]], np.int16))
    plot_features(ax, replace(model, appearance_head=replace(model.appearance_head, cascade=cascade)), "hsv")
    drawn = [(part.get_bbox().bounds, part.get_facecolor()[0]) for part in ax.patches]
    assert drawn == [((2, 4, 3, 5), 0), ((5, 4, 3, 5), 1)]


def test_the_training_report_compares_both_sets(default_detector, site_data):
    page = Page("Training")
    add_training_sections(page, default_detector, [site_data.between(30, 33)], site_data.between(40, 43))
    axes = [block["figure"].axes[0] for block in page._blocks if "figure" in block]
    (curves,) = (ax.lines for ax in axes if ax.get_ylabel() == "accuracy on patches")
    assert [curve.get_label() for curve in curves] == ["training", "validation"]
    assert all(curve.get_ydata()[-1] > max(curve.get_ydata()[0], 0.95) for curve in curves)
