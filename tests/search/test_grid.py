import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from sklearn.model_selection import ParameterGrid

from sitecascade import Detections, InputError, evaluate, load_detector
from sitecascade.cascade.training import second_stage, trainer
from sitecascade.report.search import search_page
from sitecascade.search import evaluator
from sitecascade.search.grid import GridSearch
from tests.search.rings import create_detector, draw_rings, drop_timings

GRID = {"n_stages": np.array([3, 12]), "n_samples": [60, 300], "min_feature_size": [0.3, 0.5]}
BASE = {"n_stages": 3, "n_samples": 60, "min_feature_size": 0.5}
TRAIN = draw_rings(10, 0)
VALIDATION = draw_rings(24, 1)
TEST = draw_rings(6, 2)


def run_search(grid=GRID, detector=None, data=TRAIN, validation=VALIDATION, test=None, **settings):
    search = GridSearch(detector or create_detector(**BASE), grid, **{"n_jobs": 1, "n_seeds": 1} | settings)
    return search.fit(data, validation, test=test)


def spy_on(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def read_table(directory):
    with (directory / "results.csv").open() as file:
        return list(csv.DictReader(file))


def assert_same_model(first, second, directory):
    for name, detector in (("first.npz", first), ("second.npz", second)):
        detector.save(directory / name)
    np.testing.assert_equal(dict(np.load(directory / "first.npz")), dict(np.load(directory / "second.npz")))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run_search(folder=tmp_path_factory.mktemp("search") / "out", n_jobs=2, n_seeds=2, test=TEST)


@pytest.fixture
def directory(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "out")


def test_a_finalist_scores_the_mean_of_separate_fits_with_each_seed(finished):
    fits = [create_detector(**finished.best_params_, random_state=seed).fit(TRAIN) for seed in (0, 1)]
    assert finished.best_score_ == pytest.approx(np.mean([evaluate(detector, VALIDATION).ap for detector in fits]))
    assert finished.test_scores_.ap == evaluate(fits[0], TEST).ap
    assert finished.default_test_scores_.ap == evaluate(create_detector(**BASE).fit(TRAIN), TEST).ap


def test_the_default_is_marked_and_gains_are_relative_to_it(finished):
    results = finished.cv_results_
    (default_index,) = np.flatnonzero(results["is_default"])
    assert results["params"][default_index] == BASE
    is_finalist = results["round"] == results["round"].max()
    scores = results["mean_test_score"]
    assert results["gain"][is_finalist] == pytest.approx(scores[is_finalist] - scores[default_index])
    assert ((results["gain_low"] < results["gain_high"]) == ~results["is_default"]).all()


def test_only_finalists_get_every_image_and_seed(finished):
    results = finished.cv_results_
    budgets = np.c_[results["round"], results["n_pictures"], results["n_seeds"]]
    count = (results["round"] == 2).sum()
    assert 2 <= count <= 3
    assert budgets[np.argsort(results["rank_test_score"])].tolist() == [[2, 24, 2]] * count + [[1, 10, 1]] * (8 - count)


def test_two_stage_candidates_share_a_second_stage_and_the_chosen_model_equals_a_separate_fit(tmp_path):
    data = draw_rings(10, 0, ("a", "b"))
    validation = draw_rings(6, 1, ("a", "b")).with_classes(["b", "a"])
    detector = create_detector("default", n_stages=6, n_samples=200)
    with (
        mock.patch.object(trainer, "find_class_groups", return_value=[(0, 1)]),
        mock.patch("sitecascade.search.grid.choose_candidate", return_value=0),
        spy_on(second_stage, "train_second_stage") as train_second_stage,
    ):
        search = run_search({"n_stages": [8, 12]}, detector, data, validation, n_seeds=2)
        assert train_second_stage.call_count == 2  # the shared one, and that of the chosen model
        separate = create_detector("default", n_stages=8, n_samples=200).fit(data)
    assert search.cv_results_["params"] == [{"n_stages": 8}, {"n_stages": 12}, {"n_stages": 6}]
    assert min(search.cv_results_["mean_test_ap"].min(), search.cv_results_["mean_test_accuracy"].min()) > 0.5
    assert_same_model(search.best_estimator_, separate, tmp_path)
    assert "The cascade for a + b" in search_page(search, validation).html()


def test_results_have_the_keys_of_scikit_learn(finished):
    results = finished.cv_results_
    assert results["params"] == list(ParameterGrid(GRID))
    assert results["param_n_stages"].tolist() == [3, 12] * 4
    assert finished.best_params_ == results["params"][finished.best_index_]
    assert finished.best_score_ == results["split0_test_ap"][finished.best_index_]
    assert finished.best_estimator_.get_params().items() >= finished.best_params_.items()
    assert (results["mean_trees_per_window"] >= 1).all()
    assert (results["mean_trees_per_window"] <= results["param_n_stages"]).all()
    assert not hasattr(finished.estimator, "model_")


def test_the_output_directory_holds_the_table_and_the_chosen_model(finished):
    rows = read_table(finished.folder)
    assert [{name: float(row[name]) for name in GRID} for row in rows] == finished.cv_results_["params"]
    assert [float(row["tpr"]) for row in rows] == pytest.approx(finished.cv_results_["mean_test_tpr"], abs=1e-5)
    assert evaluate(load_detector(finished.folder / "best.npz"), TEST).ap == finished.test_scores_.ap


def test_an_interrupted_search_runs_only_the_missing_trials(finished, directory):
    lines = (directory / "cells.jsonl").read_text().splitlines(keepends=True)
    (directory / "cells.jsonl").write_text("".join([*lines[:-2], lines[-1][:40]]))
    with spy_on(evaluator, "score_trial") as score_trial:
        resumed = run_search(folder=directory, n_seeds=2)
    assert score_trial.call_count == 2
    np.testing.assert_equal(drop_timings(resumed.cv_results_), drop_timings(finished.cv_results_))


def replace_first_sample(**fields):
    return replace(TRAIN, samples=[replace(TRAIN[0], **fields), *TRAIN.samples[1:]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": replace_first_sample(labels=Detections([[1, 1, 30, 30]]))}, "training data"),
        ({"data": replace_first_sample(read=TRAIN[1].read)}, "training data"),
        ({"validation": VALIDATION[:7]}, "validation data"),
        ({"validation": None}, "validation data"),
        ({"detector": create_detector(random_state=1)}, "detector settings"),
        ({"grid": {"n_stages": [3]}}, "grid"),
        ({"iou": 0.6}, "iou"),
    ],
)
def test_the_directory_of_another_search_is_rejected_and_unchanged(directory, change, cause):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    with pytest.raises(InputError, match=f"differs in: {cause}"):
        run_search(folder=directory, **change)
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


@pytest.mark.parametrize(
    ("old", "new", "cause"), [('"version": 2', '"version": 3', "format version"), ('"ap"', '"x"', "corrupt")]
)
def test_a_newer_or_corrupt_checkpoint_is_rejected(directory, old, new, cause):
    (directory / "cells.jsonl").write_text((directory / "cells.jsonl").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        run_search(folder=directory)


@pytest.fixture
def format_1(tmp_path):
    """The arguments of the search that release 0.1.0 stored in `format1`."""
    return {
        "grid": {"n_stages": [3, 12]},
        "detector": create_detector(n_samples=100, min_feature_size=0.5),
        "validation": VALIDATION[:8],
        "folder": shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "out"),
    }


def test_a_complete_search_of_format_1_opens_without_training(format_1):
    directory = format_1["folder"]
    before = {name: (directory / name).read_bytes() for name in ("cells.jsonl", "best.npz")}
    stored_rows = read_table(directory)
    with spy_on(trainer, "prepare_class") as prepare_class:
        search = run_search(**format_1)
    assert not prepare_class.called
    assert search.best_params_ == {"n_stages": search.best_estimator_.n_stages} == {"n_stages": 12}
    assert all(new.items() >= old.items() for new, old in zip(read_table(directory), stored_rows, strict=True))
    assert {name: (directory / name).read_bytes() for name in before} == before
    assert "format 1" in search_page(search).html()


def test_an_incomplete_search_of_format_1_starts_again_and_keeps_a_backup(format_1):
    directory = format_1["folder"]
    (directory / "results.csv").unlink()
    stored = (directory / "cells.jsonl").read_bytes()
    assert run_search(**format_1).cv_results_["is_default"].tolist() == [False, False, True]
    assert (directory / "cells.format1.jsonl").read_bytes() == stored


def test_a_search_that_finished_no_trial_does_not_block_its_correction(tmp_path):
    for name in ("disc", "square"):
        with pytest.raises(InputError, match="no box of a trained class"):
            run_search(validation=draw_rings(2, 1, (name,)), folder=tmp_path)


def test_a_model_that_no_search_wrote_is_not_overwritten(tmp_path):
    (tmp_path / "best.npz").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        run_search(folder=tmp_path)


def test_failed_candidates_are_reported_and_the_others_continue(tmp_path, caplog):
    def boost_class(prepared, n_stages, min_feature_size, n_samples, repeat, original=trainer.boost_class):
        if n_samples == 60:
            raise MemoryError("exhausted")
        return original(prepared, n_stages, min_feature_size, n_samples, repeat)

    with mock.patch.object(trainer, "boost_class", boost_class):
        search = run_search([{"n_samples": [60, 200, 0]}, {"turns": ["=1+1"]}], folder=tmp_path)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1, 2, 2]
    assert "1 of 4 candidates failed: MemoryError: exhausted" in caplog.text
    assert search.conclusion_.startswith("The default parameters failed")
    rows = read_table(tmp_path)
    assert [(bool(row["ap"]), row["error"][:9]) for row in rows] == [
        (False, "MemoryErr"),
        (True, ""),
        (False, "n_samples"),
        (False, "turns mus"),
    ]
    assert rows[3]["turns"] == "'=1+1"
    _, *trials = map(json.loads, (tmp_path / "cells.jsonl").read_text().splitlines())
    assert [trial["cell"] for trial in trials] == [1]  # so that the next run tries the others again


def test_folds_are_averaged_and_the_chosen_candidate_is_fitted_on_all_images(tmp_path):
    detector = create_detector(**BASE)
    search = run_search({}, validation=None, cv=2)
    results = search.cv_results_
    assert results["split0_test_score"] == evaluate(detector.fit(TRAIN[6:]), TRAIN[:5]).ap
    assert search.best_score_ == (results["split0_test_score"] + results["split1_test_score"]) / 2
    assert_same_model(search.best_estimator_, detector.fit(TRAIN), tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"grid": {"stages": [1]}}, "no parameter 'stages'"),
        ({"grid": {"n_stages": 5}}, "list of values"),
        ({"grid": {"turns": "none"}}, "list of values"),
        ({"grid": {"n_stages": [0, -1]}}, "every candidate failed: n_stages"),
        ({"grid": {"n_stages": range(1, 999), "n_samples": range(2, 999)}}, "10,000 candidates"),
        ({"scoring": "f1"}, "scoring"),
        ({"scoring": "idf1"}, "track ids"),
        ({"max_fpr": 0}, "max_fpr"),
        ({"n_seeds": 0}, "n_seeds"),
        ({"test": VALIDATION[:2]}, "2 test images"),
        ({"validation": draw_rings(2, 1, ("disc",))}, "no box of a trained class"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_training(change, cause):
    with spy_on(trainer, "prepare_class") as prepare_class, pytest.raises(InputError, match=cause):
        run_search(**change)
    assert not prepare_class.called


def test_validating_on_training_images_gives_a_warning(caplog):
    with mock.patch("sitecascade.search.grid.TrainingSet.read", side_effect=InputError), pytest.raises(InputError):
        run_search(validation=TRAIN[7:])
    assert "3 validation images are also trained on" in caplog.text
