import numpy as np
import pytest

from sitecascade import Detections
from sitecascade.pipeline.smoothing import smooth_detections

BOX = [100, 100, 120, 160]


def test_confidence_falls_more_slowly_than_it_rises():
    confident = Detections([BOX], [0.9])
    weak = Detections([BOX], [0.1])
    after_drop = smooth_detections(weak, confident, 0.04).confidence[0]
    after_rise = smooth_detections(confident, weak, 0.04).confidence[0]
    assert 0.7 < after_drop < 0.9
    assert 0.9 - after_drop < after_rise - 0.1 < 0.3


def test_size_is_smoothed_and_the_centre_is_not():
    smoothed = smooth_detections(Detections([[101, 100, 127, 160]], [0.9]), Detections([BOX], [0.9]), 0.12)
    left, _, right, _ = smoothed.xyxy[0]
    assert ((left + right) / 2, right - left) == pytest.approx((114, (20 * 26) ** 0.5), abs=1e-3)


@pytest.mark.parametrize(
    ("previous", "seconds"),
    [
        (Detections(), 0.0),
        (Detections([[300, 100, 320, 160]], [0.9]), 0.04),
        (Detections([BOX], [0.9], [1]), 0.04),
        (Detections([BOX], [0.9]), 1e5),
    ],
    ids=["first frame", "elsewhere", "other class", "long ago"],
)
def test_box_without_a_recent_match_is_unchanged(previous, seconds):
    smoothed = smooth_detections(Detections([BOX], [0.2]), previous, seconds)
    np.testing.assert_allclose([*smoothed.xyxy[0], *smoothed.confidence], [*BOX, 0.2], atol=1e-4)


def test_only_the_best_box_on_an_object_inherits_its_confidence():
    duplicates = Detections([[95, 100, 115, 160], [105, 100, 125, 160]], [0.3, 0.2])
    smoothed = smooth_detections(duplicates, Detections([BOX], [1.0]), 0.04)
    assert smoothed.confidence[0] > 0.9
    assert smoothed.confidence[1] == pytest.approx(0.2, abs=1e-4)
