"""Cases in which plain MOG2 fails: objects that stop, ghosts, illumination steps and shadow-like objects."""

import cv2
import numpy as np
import pytest

from sitecascade.core.boxes import compute_intersections
from sitecascade.tracking.motion.model import MotionModel

FPS = 10
OBJECT_PIXELS = 12
NO_BOXES = np.empty((0, 4))
GROUND = cv2.resize(np.random.default_rng(0).integers(90, 160, (6, 8, 3), np.uint8), (128, 96))
NOISE = np.random.default_rng(1).integers(0, 4, (7, *GROUND.shape), np.uint8)


def create_box(left):
    return np.array([[left, 40, left + OBJECT_PIXELS, 40 + OBJECT_PIXELS]], np.float64)


def create_frame(number, left=None, gain=1.0, shade_factor=None):
    """Return the ground with an orange square at `left`, or one of the ground's own hue."""
    image = GROUND.copy()
    if left is not None:
        square = image[40 : 40 + OBJECT_PIXELS, left : left + OBJECT_PIXELS]
        square[:] = (20, 110, 240) if shade_factor is None else square * shade_factor
    return cv2.add(cv2.convertScaleAbs(image, alpha=gain), NOISE[number % len(NOISE)])


def is_detected(motion, left):
    """Return whether the square is in a region, and differs from the background."""
    covered = compute_intersections(create_box(left), motion.regions).sum() > 0.8 * OBJECT_PIXELS**2
    return covered and np.median(motion.difference[40 : 40 + OBJECT_PIXELS, left : left + OBJECT_PIXELS]) > 25


@pytest.fixture
def initialised_model():
    """A model that has seen the empty ground in frames 0 to 29."""
    model = MotionModel(OBJECT_PIXELS)
    for number in range(30):
        assert not len(model.update(create_frame(number), number / FPS, NO_BOXES).regions)
    return model


def test_a_tracked_object_that_stops_stays_out_of_the_background_for_minutes(initialised_model):
    for number in range(30, 30 + 180 * FPS):
        motion = initialised_model.update(create_frame(number, 50), number / FPS, create_box(50))
    assert compute_intersections(create_box(50), motion.regions).any()
    assert np.median(motion.difference[40 : 40 + OBJECT_PIXELS, 50 : 50 + OBJECT_PIXELS]) > 60


def test_an_object_of_the_first_frame_is_detected_within_a_second_and_its_ghost_fades():
    model = MotionModel(OBJECT_PIXELS)
    lefts = [4 + 2 * number for number in range(50)]
    for number, left in enumerate([*lefts, *[None] * 15 * FPS]):
        motion = model.update(create_frame(number, left), number / FPS, NO_BOXES)
        assert number != FPS or is_detected(motion, left)
    assert not len(motion.regions)
    assert motion.difference.max() < 10


@pytest.mark.parametrize("gain", [0.7, 0.9, 1.1, 1.3])
def test_after_an_illumination_step_only_the_object_is_foreground(initialised_model, gain):
    for number in range(30, 40):
        motion = initialised_model.update(create_frame(number, left := 2 * number, gain), number / FPS, NO_BOXES)
        assert len(motion.regions) == 1
        assert is_detected(motion, left)
        assert np.median(motion.difference) < 5


@pytest.mark.parametrize("shade_factor", [0.55, 0.7])
def test_a_dark_object_of_the_background_hue_is_not_removed_as_a_shadow(initialised_model, shade_factor):
    assert is_detected(
        initialised_model.update(create_frame(30, 50, shade_factor=shade_factor), 30 / FPS, NO_BOXES), 50
    )


def test_regions_cover_an_object_between_model_updates(initialised_model):
    for step in range(60):
        left = 10 + step // 2
        motion = initialised_model.update(create_frame(step, left), 3 + step / 60, NO_BOXES)
        assert is_detected(motion, left)
