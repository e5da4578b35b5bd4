import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.report.draw import TrackPainter, draw_boxes, get_colour

BACKGROUND = np.full((200, 300, 3), 90, np.uint8)
BACKGROUND.flags.writeable = False


def make_track(x, speed=50.0):
    return Detections([[x - 10, 90, x + 10, 110]], tracker_id=[7], velocity=[[speed, 0]])


def get_changed_mask(image):
    return (image != BACKGROUND).any(axis=2)


def test_a_box_is_drawn_where_it_is_on_a_copy():
    image = draw_boxes(BACKGROUND, Detections([[50, 60, 120, 150]], class_id=[1]), ["worker", "Kranf\u00fchrer"])
    assert tuple(image[100, 50]) == tuple(image[150, 80]) == get_colour(1)
    assert not get_changed_mask(image)[65:145, 55:115].any()


def test_boxes_outside_the_image_or_of_unnamed_classes_are_drawn():
    detections = Detections([[-1e12, -5, 1e12, 9], [290, 190, 400, 400]], class_id=[0, 5])
    assert get_changed_mask(draw_boxes(BACKGROUND, detections, ["a", "b"])).any()


def test_a_path_extends_back_and_an_arrow_points_one_second_ahead():
    painter = TrackPainter(path_seconds=2)
    for step in range(31):
        image = painter.paint(BACKGROUND, make_track(30 + 5 * step), step / 10)
    row = np.flatnonzero(get_changed_mask(image)[100])
    assert abs(row.min() - 80) <= 2
    assert abs(row.max() - 230) <= 3
    assert len(row) == row.max() - row.min() + 1


def test_a_path_is_compensated_for_camera_motion():
    painter = TrackPainter()
    painter.paint(BACKGROUND, make_track(50, 0), 0.0)
    painter.paint(BACKGROUND, make_track(100, 0), 0.1)
    image = painter.paint(BACKGROUND, make_track(130, 0), 0.2, camera=np.array([[1.0, 0, 30], [0, 1, 0]]))
    assert abs(np.flatnonzero(get_changed_mask(image)[100]).min() - 80) <= 2


def test_the_path_of_a_track_that_ended_is_discarded():
    painter = TrackPainter(path_seconds=1000)
    painter.paint(BACKGROUND, make_track(50), 0.0)
    assert not get_changed_mask(painter.paint(BACKGROUND, Detections(), 30.0)).any()
    assert not get_changed_mask(painter.paint(BACKGROUND, make_track(200), 31.0))[100, :180].any()
