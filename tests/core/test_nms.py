import numpy as np
import pytest

from sitecascade import InputError
from sitecascade.core import boxes
from sitecascade.core.nms import apply_nms, find_suppressors


def find_suppressors_reference(xyxy, scores, thresholds, groups, use_ios):
    area = boxes.compute_areas(xyxy)
    ios = boxes.compute_intersections(xyxy, xyxy) / np.maximum(np.minimum(area[:, None], area), 1e-12)
    overlap = ios if use_ios else boxes.compute_iou(xyxy, xyxy)
    conflicts = (overlap > np.maximum(thresholds[:, None], thresholds)) & (groups[:, None] == groups)
    suppressors = np.full(len(xyxy), -1)
    for best in np.argsort(-scores, kind="stable"):
        if suppressors[best] < 0:
            suppressors[best] = best
            suppressors[conflicts[best] & (suppressors < 0)] = best
    return suppressors


@pytest.mark.parametrize("use_ios", [False, True])
@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 33, 700])
def test_nms_matches_the_reference_implementation(count, use_ios):
    rng = np.random.default_rng(count)
    xyxy = boxes.from_centres(rng.uniform(-100, 100, (count, 2)), rng.lognormal(3.3, 0.8, (count, 2)) - 5)
    scores = rng.normal(size=count).round(1)  # with ties, and of both signs
    thresholds = rng.choice([0, 0.3, 0.6], count)
    groups = rng.integers(-1, 2, count)
    expected = find_suppressors_reference(xyxy, scores, thresholds, groups, use_ios)
    assert np.array_equal(find_suppressors(xyxy, scores, thresholds, groups, use_ios=use_ios), expected)
    kept = apply_nms(xyxy, scores, thresholds, groups, use_ios=use_ios)
    assert sorted(kept) == sorted(set(expected))
    assert (np.diff(scores[kept]) <= 0).all()


def test_nan_box_does_not_affect_other_boxes():
    assert apply_nms([[np.nan] * 4, [0, 0, 9, 9], [0, 0, 9, 10]], [3, 2, 1]).tolist() == [0, 1]


def test_mismatched_lengths_are_rejected():
    with pytest.raises(InputError, match="2 boxes"):
        apply_nms(np.zeros((2, 4)), [1.0])
