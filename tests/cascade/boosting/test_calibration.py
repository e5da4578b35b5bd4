import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from sitecascade.cascade.boosting.rejection_thresholds import REJECTION, calibrate_ensemble, cap_false_positive_rate
from sitecascade.cascade.inference.scoring import compute_logit, compute_sigmoid
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.confidence import ValidationResult, fit_platt_parameters, select_operating_point
from tests import reference


def create_numbered_ensemble(stages):
    """Return an ensemble whose split thresholds are the stage indices."""
    thresholds = np.arange(stages, dtype=np.int32)[:, None]
    no_rejection = np.full(stages, -np.inf, np.float32)
    return TreeEnsemble(np.zeros((stages, 1, 6), np.int16), thresholds, np.zeros((stages, 2), np.float32), no_rejection)


def sample_stage_scores(rng, stages, count, bias):
    """Return multiples of 1/4, so that sums are exact and ties are common."""
    return (rng.integers(-3, 4, (stages, count)) + bias * rng.integers(3, size=(stages, 1))).astype(np.float32) / 4


@settings(max_examples=60)
@given(
    reference.generators, st.integers(1, 12), st.integers(1, 200), st.integers(0, 60), st.sampled_from([0.5, 0.9, 1])
)
def test_calibration_follows_bourdev_and_brandt(rng, stages, n_positives, n_negatives, detection_rate):
    positives = sample_stage_scores(rng, stages, n_positives, 1)
    negatives = sample_stage_scores(rng, stages, n_negatives, -1)
    cascade = calibrate_ensemble(create_numbered_ensemble(stages), positives, negatives, detection_rate, margin=0)
    order = cascade.thresholds.ravel().tolist()
    assert sorted(order) == list(range(stages))

    fractions = np.exp(REJECTION.rejection_alpha * np.arange(stages) / stages)
    fractions *= (1 - detection_rate) / fractions.sum()
    for t, (stage, rejection) in enumerate(zip(order, cascade.rejection_thresholds, strict=True)):
        gaps = positives.mean(axis=1, dtype=float) - negatives.sum(axis=1, dtype=float) / max(negatives.shape[1], 1)
        assert gaps[stage] == pytest.approx(gaps[order[t:]].max()), "the stage that best separates the survivors"
        scores = positives[order[: t + 1]].sum(axis=0)
        rejected_count = n_positives - positives.shape[1]
        max_count = fractions[: t + 1].sum() * n_positives - rejected_count + 1e-9
        assert rejection == max(score for score in set(scores) if (scores < score).sum() <= max_count)
        positives = positives[:, scores >= rejection]
        negatives = negatives[:, negatives[order[: t + 1]].sum(axis=0) >= rejection]
    assert positives.shape[1] >= detection_rate * n_positives - 1e-9


@pytest.mark.parametrize(("detection_rate", "expected"), [(0.5, 1), (0.4, 2)])
def test_tied_scores_are_never_split(detection_rate, expected):
    positives = np.array([[1] * 6 + [2] * 4], np.float32)
    cascade = calibrate_ensemble(create_numbered_ensemble(1), positives, -positives, detection_rate, margin=0)
    assert cascade.rejection_thresholds.tolist() == [expected]


def test_a_margin_only_lowers_thresholds():
    rng = np.random.default_rng(0)
    stage_scores = sample_stage_scores(rng, 20, 100, 1), sample_stage_scores(rng, 20, 100, -1)
    tight, loose = (
        calibrate_ensemble(create_numbered_ensemble(20), *stage_scores, margin=margin) for margin in (0, 0.5)
    )
    np.testing.assert_array_equal(loose.thresholds, tight.thresholds)
    assert (loose.rejection_thresholds < tight.rejection_thresholds).all()


def test_capping_bounds_the_false_positive_rate_and_leaves_strict_thresholds_unchanged():
    stage_scores = np.random.default_rng(0).normal(size=(200, 2000)).astype(np.float32)
    capped = cap_false_positive_rate(create_numbered_ensemble(200), stage_scores)
    assert reference.compute_acceptance_mask(stage_scores, capped.rejection_thresholds).mean() < 0.2
    strict = replace(create_numbered_ensemble(200), rejection_thresholds=np.full(200, 9, np.float32))
    assert (cap_false_positive_rate(strict, stage_scores).rejection_thresholds == 9).all()


def test_platt_scaling_is_logistic_regression_given_enough_detections():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 2, 20_000)
    correct = rng.random(len(scores)) < compute_sigmoid(0.6 * scores - 1)
    reference = LogisticRegression().fit(scores[:, None], correct)
    np.testing.assert_allclose(
        fit_platt_parameters(scores, correct), [reference.coef_.item(), *reference.intercept_], atol=0.01
    )


@pytest.mark.parametrize("correct", [[], [1, 1, 1], [0, 0, 0], [1, 0, 0]], ids=["none", "right", "wrong", "reversed"])
def test_platt_scaling_has_a_positive_slope_for_any_detections(correct):
    slope, offset = fit_platt_parameters(np.array([-30.0, 2, 40])[: len(correct)], np.array(correct, float))
    assert 0 < slope < np.inf
    assert np.isfinite(offset)


def test_confidence_stays_between_zero_and_one():
    with np.errstate(over="raise"):
        np.testing.assert_allclose(compute_sigmoid(np.array([-1e9, 0, 1e9])), [0, 0.5, 1], atol=1e-12)


@pytest.mark.parametrize(("precision", "expected"), [(1, 0.8), (0.75, 0.6), (0.5, 0.4)])
def test_the_operating_point_is_the_lowest_with_the_precision(precision, expected):
    logits = compute_logit(np.array([0.4, 0.9, 0.7, 0.8, 0.6, 0.5]))
    validation = ValidationResult(logits, np.array([0, 1, 0, 1, 1, 0], bool), 4)
    assert select_operating_point(validation, precision) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("correct", "message"), [([0, 1], "no confidence gives"), ([0, 0], "found no object")])
def test_an_operating_point_that_cannot_be_met_is_reported(caplog, correct, message):
    with caplog.at_level(logging.WARNING):
        assert 0 < select_operating_point(ValidationResult(np.array([2.0, 1.0]), np.array(correct, bool), 2), 0.9) < 1
    assert message in caplog.text
