import cv2
import numpy as np
import pytest

from sitecascade.tracking.appearance import compute_descriptors
from sitecascade.tracking.tracker import KalmanTracker
from tests.tracking.scenes import (
    BLUE,
    GREEN,
    RED,
    collect_ids,
    create_boxes,
    render_objects,
    run_on_images,
    run_tracker,
)


def test_histograms_agree_with_opencvs_hsv():
    colours = np.random.default_rng(0).integers(0, 256, (1, 200, 3), np.uint8)
    hue, saturation, value = cv2.cvtColor(colours / np.float32(255), cv2.COLOR_BGR2HSV)[0].astype(float).T
    histograms = compute_descriptors(colours, np.arange(200.0)[:, None] + (0, 0, 1, 1))[:, :18] ** 2
    hue_position, saturation_position = (hue / 72 + 0.5) % 5, 5 * saturation
    is_clear = (
        (value * saturation > 0.07) & (abs(hue_position % 1 - 0.5) < 0.49) & (abs(saturation_position % 1 - 0.5) < 0.49)
    )
    assert is_clear.sum() > 150
    assert (histograms[:, :5].argmax(axis=1) == hue_position.astype(int))[is_clear].all()
    assert (histograms[:, 5:10].argmax(axis=1) == saturation_position.astype(int))[is_clear].all()
    assert histograms[:, 10:] @ np.arange(8) / 7 == pytest.approx(value, abs=0.005)


def test_stripes_distinguish_the_order_of_colours():
    image = np.repeat(np.array([[RED, BLUE], [BLUE, RED]], np.uint8), 20, axis=0)
    left, right = compute_descriptors(image, np.array([[0.0, 0, 1, 40], [1, 0, 2, 40]])).reshape(2, 4, -1)
    assert np.array_equal(left, right[::-1]) and not np.array_equal(left, right)


def test_boxes_outside_the_image_use_its_border():
    image = np.full((8, 8, 3), RED, np.uint8)
    descriptors = compute_descriptors(image, np.array([[0, 0, 8, 8], [-1e8, -50, -9e7, -10], [5, 5, 1e8, 1e8]]))
    assert (descriptors == descriptors[0]).all()


def get_rebounding_objects(t):
    """Two objects meet, are not detected for half a second, and return the way they came."""
    offset = 5 + 60 * abs(t - 3)
    return {} if abs(t - 3) < 0.25 else {RED: (300 - offset, 100), BLUE: (300 + offset, 104)}


def test_appearance_resolves_a_crossing_that_motion_gets_wrong():
    with_images = run_on_images(KalmanTracker(), 5, get_rebounding_objects)
    without = run_tracker(KalmanTracker(), 5, lambda t: render_objects(get_rebounding_objects(t))[0])
    assert with_images[-1].tracker_id[with_images[-1].xyxy[:, 0].argsort()].tolist() == [1, 2]
    assert without[-1].tracker_id[without[-1].xyxy[:, 0].argsort()].tolist() != [1, 2]


@pytest.mark.parametrize("has_stopped", [False, True])
@pytest.mark.parametrize(
    ("gap", "colour", "parameters", "id_count"),
    [(9.7, RED, {}, 2), (4, RED, {}, 2), (12, RED, {}, 3), (4, BLUE, {}, 3), (6, RED, {"max_occlusion": 4}, 3)],
)
def test_an_id_is_restored_for_the_same_colour_within_max_occlusion(has_stopped, gap, colour, parameters, id_count):
    def get_objects(t):
        x = 60 + 25 * (t - gap * (has_stopped and t > 3))
        return {GREEN: (30, 200)} | ({} if 3 < t < 3 + gap else {colour if t > 3 else RED: (x, 60)})

    history = run_on_images(KalmanTracker(10, **parameters), gap + 4, get_objects)
    assert len(collect_ids(history)) == id_count
    assert len(history[-1]) == 2


def test_an_object_that_left_the_frame_does_not_pass_on_its_id():
    def get_objects(t):
        return {GREEN: (30, 200)} | ({RED: (420 + 100 * t, 60)} if t < 2 else {RED: (615, 60)} if t > 6 else {})

    assert collect_ids(run_on_images(KalmanTracker(10, frame_size=(640, 240)), 7, get_objects)) == [1, 2, 3]


def test_a_lost_track_is_not_predicted():
    tracker = KalmanTracker(10)
    run_on_images(tracker, 7, lambda t: {RED: (60, 60)} if t < 2 else {})
    assert len(tracker.predict()) == 0


def test_a_change_of_colour_does_not_break_a_continuous_track():
    history = run_on_images(KalmanTracker(), 4, lambda t: {GREEN: (30, 200), RED if t < 2 else BLUE: (60 + 50 * t, 60)})
    assert collect_ids(history) == [1, 2]


def test_image_boxes_locate_the_detections_in_the_image():
    tracker = KalmanTracker()
    for frame, expected in enumerate(run_on_images(KalmanTracker(), 5, get_rebounding_objects)):
        detections, image = render_objects(get_rebounding_objects(frame / 25))
        tracks = tracker.update(
            detections.replace(xyxy=detections.xyxy + 1000), None, image, image_boxes=detections.xyxy
        )
        assert tracks.tracker_id.tolist() == expected.tracker_id.tolist()


def test_images_may_be_grey_or_absent_on_some_frames():
    tracker = KalmanTracker()
    images = np.zeros((50, 50), np.uint8), None, np.zeros((50, 100, 4), np.uint8)[:, ::2]
    history = [tracker.update(create_boxes((frame, 20)), image=images[frame % 3]) for frame in range(30)]
    assert [tracks.tracker_id.tolist() for tracks in history] == [[1]] * 30
