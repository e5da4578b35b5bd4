import cv2
import numpy as np
import pytest

import sitecascade as sc
from sitecascade.core.boxes import compute_intersections, compute_iou

BACKGROUND = cv2.resize(np.random.default_rng(0).integers(60, 180, (24, 32, 3), np.uint8), (321, 243))


def create_frame(left):
    image = BACKGROUND.copy()
    image[100:160, left : left + 32] = 20, 110, 250
    return image, np.array([[left, 100, left + 32, 160.0]])


@pytest.mark.parametrize("min_object_size", [2, 24, 44])
def test_a_moving_object_has_one_region_in_frame_pixels(min_object_size):
    proposer = sc.MotionProposer(fps=10, min_object_size=min_object_size)
    assert not any(len(proposer.update(BACKGROUND)) for _ in range(40))
    for left in range(10, 280, 20):
        image, box = create_frame(left)
        assert compute_iou(proposer.update(image).xyxy, box).item() > 0.6


def test_a_static_object_keeps_a_region_only_while_it_is_tracked():
    proposer = sc.MotionProposer()
    proposer.update(BACKGROUND, 0)
    image, box = create_frame(100)
    for time in range(1, 30):
        regions = proposer.update(image, time)
    assert not len(regions)
    assert compute_intersections(proposer.update(image, 30, sc.Detections(box)).xyxy, box).item() >= 32 * 60 / 4


def test_a_new_frame_size_restarts_the_background():
    proposer = sc.MotionProposer(fps=10)
    proposer.update(BACKGROUND)
    assert not len(proposer.update(create_frame(50)[0][:200, :200, 0]))


def test_invalid_input_is_named():
    with pytest.raises(sc.InputError, match="fps"):
        sc.MotionProposer(fps=0)
    proposer = sc.MotionProposer()
    with pytest.raises(sc.InputError, match="exceeds the image size 3x2"):
        proposer.update(BACKGROUND[:2, :3])
    proposer.update(BACKGROUND, 5)
    with pytest.raises(sc.InputError, match="never decrease"):
        proposer.update(BACKGROUND, 4)
