"""Augmentation, copy-paste and loose annotations, on bright rectangles over a dark background."""

import numpy as np
import pytest

from sitecascade import Detections
from sitecascade.cascade.model.class_model import ROTATION_MODES
from sitecascade.cascade.training.augmentation import augment_image
from sitecascade.cascade.training.copy_paste import extract_cutouts, paste_cutouts
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.cascade.training.loose_annotations import has_loose_annotations, normalise_box_sizes
from sitecascade.core import boxes


def create_frame(object_box, label_box=None):
    left, top, right, bottom = object_box
    image = np.zeros((200, 240, 3), np.uint8)
    image[top:bottom, left:right] = 200
    background = np.zeros((100, 120, 3), np.uint8)
    return LabelledImage(image, Detections([label_box or object_box]), 0, background, image[::2, ::2, 0].copy())


def find_bounds(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize("mode", ROTATION_MODES)
@pytest.mark.parametrize("seed", range(4))
def test_label_and_motion_follow_the_augmented_object(mode, seed):
    frame = create_frame([60, 70, 90, 120])
    result = augment_image(frame, frame.labels.xyxy[0], mode, 0.1, [], np.random.default_rng(seed))
    np.testing.assert_allclose(find_bounds(result.image[..., 0] > 80), result.labels.xyxy[0], atol=4)
    np.testing.assert_allclose(2 * find_bounds(result.motion > 80), result.labels.xyxy[0], atol=4)


def test_pasted_instances_are_labelled_and_nothing_else_changes():
    cutouts = extract_cutouts([create_frame([60, 70, 80, 100])])
    image = np.zeros((200, 240, 3), np.uint8)
    labels = paste_cutouts(image, Detections(), cutouts, np.random.default_rng(0))
    assert len(labels) > 3
    for left, top, right, bottom in labels.xyxy.round().astype(int):
        assert (image[top:bottom, left:right] > 0).mean() > 0.6
    for left, top, right, bottom in labels.xyxy.round().astype(int):
        image[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3] = 0
    assert not image.any()


def test_object_without_foreground_yields_no_cutout():
    assert not extract_cutouts([create_frame([0, 0, 0, 0], [60, 70, 80, 100])])


def test_large_off_centre_boxes_are_loose_and_are_resized_to_the_median():
    rng = np.random.default_rng(0)
    label_boxes = [[90 - a, 90 - b, 110 + c, 110 + d] for a, b, c, d in rng.integers(0, 60, (30, 4)).tolist()]
    loose = [create_frame([90, 90, 110, 110], box) for box in label_boxes]
    assert has_loose_annotations(loose, 0)
    assert not has_loose_annotations([create_frame([90, 90, 110, 110])] * 30, 0)
    before, after = (np.vstack([f.labels.xyxy for f in frames]) for frames in (loose, normalise_box_sizes(loose, 0)))
    np.testing.assert_allclose(boxes.get_centres(after), boxes.get_centres(before), atol=1e-3)
    np.testing.assert_allclose(boxes.compute_areas(after), np.median(boxes.compute_areas(before)), rtol=0.01)
