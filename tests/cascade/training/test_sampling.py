import numpy as np
from hypothesis import given, settings

from sitecascade import Detections
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.cascade.training.sampling import compute_label_overlaps
from sitecascade.core import boxes
from tests.reference import generators


@settings(max_examples=60)
@given(generators)
def test_overlap_is_the_maximum_iou_or_nan_on_an_ignored_box(rng):
    windows, xyxy = (boxes.from_xywh(rng.uniform(5, 40, (count, 4))) for count in (30, rng.integers(5)))
    labels = Detections(xyxy, class_id=rng.integers(2, size=len(xyxy)), ignore=rng.random(len(xyxy)) < 0.4)
    labelled = LabelledImage(np.zeros((80, 80, 3), np.uint8), labels)
    ignored = labelled.get_ignored_boxes()
    object_ious = boxes.compute_iou(windows, labelled.get_objects(0)).max(axis=1, initial=0)
    covered_areas = boxes.compute_intersections(windows, ignored).max(axis=1, initial=0)
    is_inside = covered_areas > 0.5 * boxes.compute_areas(windows)
    matches_ignored = boxes.compute_iou(windows, ignored).max(axis=1, initial=0) > np.maximum(object_ious, 0.25)
    expected = np.where(matches_ignored | (is_inside & (object_ious < 0.5)), np.nan, object_ious)
    np.testing.assert_allclose(compute_label_overlaps(labelled, 0, windows), expected)
