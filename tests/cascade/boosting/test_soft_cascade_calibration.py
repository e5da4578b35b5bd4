import numpy as np
import pytest

import sitecascade as sc


def sample_stage_scores(rng, count, is_discrete):
    """Return 60 stages of unequal strength, correlated through a difficulty for each sample."""
    y = np.arange(count) % 2
    scores = rng.normal((y[:, None] - 0.5) * np.linspace(0, 1, 60) + rng.normal(0, 0.05, (count, 1)))
    return (np.sign(scores) * np.linspace(0.1, 0.7, 60) if is_discrete else scores), y


@pytest.mark.parametrize("is_discrete", [False, True])
@pytest.mark.parametrize("detection_rate", [0.8, 0.9, 0.98])
def test_the_detection_rate_holds_on_unseen_samples_with_few_stages(detection_rate, is_discrete):
    rng = np.random.default_rng(0)
    unseen, y = sample_stage_scores(rng, 8000, is_discrete)
    results = [
        sc.calibrate_soft_cascade(*sample_stage_scores(rng, 800, is_discrete), detection_rate).evaluate(unseen)
        for _ in range(10)
    ]
    assert np.mean([result.is_accepted[y == 1] for result in results]) == pytest.approx(detection_rate, abs=0.02)
    assert np.mean([result.stage_counts[y == 0] for result in results]) < 30


def test_evaluate_equals_a_loop_with_early_exit():
    scores, y = sample_stage_scores(np.random.default_rng(0), 200, True)
    calibration = sc.calibrate_soft_cascade(scores, np.array(["ground", "worker"])[y], 0.9)
    assert sorted(calibration.order) == list(range(60))
    for row, *actual in zip(scores, *calibration.evaluate(scores), strict=True):
        total = 0
        stage_count = 0
        for stage, threshold in zip(calibration.order, calibration.rejection_thresholds, strict=True):
            total += row[stage]
            stage_count += 1
            if total < threshold:
                break
        assert actual == [total >= threshold, total, stage_count]


@pytest.mark.parametrize("scale", [0, 1e-6, 1e6])
def test_a_rate_of_one_accepts_every_positive_at_any_scale(scale):
    scores, y = sample_stage_scores(np.random.default_rng(0), 200, True)
    assert sc.calibrate_soft_cascade(scale * scores, y, 1).evaluate(scale * scores).is_accepted[y == 1].all()


@pytest.mark.parametrize(
    ("scores", "y", "detection_rate", "message"),
    [
        (np.ones((3, 20)), [0, 1] * 10, 0.9, "one label for each of the 3"),
        (np.ones(20), [0, 1] * 10, 0.9, "shape"),
        (np.full((20, 3), np.nan), [0, 1] * 10, 0.9, "finite"),
        (np.ones((20, 3)), [1] * 20, 0.9, "two different labels"),
        (np.ones((4, 3)), [0, 1] * 2, 0.9, "at least 5 positives"),
        (np.ones((20, 3)), [0, 1] * 10, 98, "detection_rate"),
    ],
)
def test_invalid_input_is_named(scores, y, detection_rate, message):
    with pytest.raises(sc.InputError, match=message):
        sc.calibrate_soft_cascade(scores, y, detection_rate)
