import numpy as np
import pytest
from scipy.special import expit, logit

from sitecascade import Detections
from sitecascade.cascade.inference.scoring import DEFAULT_SCORING_CONFIG
from sitecascade.pipeline.clutter_map import ClutterMap


def create_box(x):
    return [[x, 100, x + 40, 140]]


def compute_confidences(positions, confidence=0.7, clutter=None):
    """Return the penalised confidences of one tracked box that spends 0.1 s at each of `positions`."""
    clutter = clutter or ClutterMap((640, 480), 40)
    frames = ((Detections(create_box(x), [confidence]), Detections(create_box(x), tracker_id=[1])) for x in positions)
    return np.array([clutter.penalise_detections(*frame, 0.1).confidence[0] for frame in frames])


def test_stationary_box_of_medium_confidence_is_penalised_after_the_dwell_time():
    confidences = compute_confidences(300 + 4 * np.sin(np.arange(100)))
    assert confidences[:20] == pytest.approx(0.7)
    assert confidences[70:] == pytest.approx(expit(logit(0.7) - DEFAULT_SCORING_CONFIG.clutter_penalty_logit))


def test_moving_track_that_stops_is_not_penalised():
    assert compute_confidences([*range(200, 300, 5), *[300] * 600]) == pytest.approx(0.7)


def test_high_confidence_box_is_not_penalised():
    assert compute_confidences([300] * 100, confidence=0.9) == pytest.approx(0.9)


def test_moving_track_is_exempt_on_clutter_and_dwell_time_decays():
    clutter = ClutterMap((640, 480), 40)
    compute_confidences([300] * 100, clutter=clutter)
    clutter.penalise_detections(Detections(), Detections(), 0.1)
    assert compute_confidences([*range(200, 300, 5), *[300] * 50], clutter=clutter) == pytest.approx(0.7)
    clutter.penalise_detections(Detections(), Detections(), 180)
    assert compute_confidences([300] * 5, clutter=clutter) == pytest.approx(0.7)
