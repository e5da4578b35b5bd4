import json

import cv2
import numpy as np
import pytest

from sitecascade.core.errors import InputError
from sitecascade.safety.ground import GroundPlane, load_calibration

PIXELS = np.array([(500, 300), (900, 320), (1300, 700), (100, 680)], float)
METRES = np.array([(0, 20), (10, 20), (10, 0), (0, 0)], float)
REFERENCE = cv2.getPerspectiveTransform(PIXELS.astype(np.float32), METRES.astype(np.float32))
POINTS = np.random.default_rng(0).uniform((200, 300), (1200, 700), (20, 2))


def project_to_ground(points):
    return cv2.perspectiveTransform(points[None], REFERENCE)[0]


@pytest.mark.parametrize("origin", [(0, 0), (512_000, 5_700_000)])
def test_positions_agree_with_opencv_also_in_survey_coordinates(origin):
    assert GroundPlane(PIXELS, METRES + origin).to_metres(POINTS) - origin == pytest.approx(
        project_to_ground(POINTS), abs=1e-4
    )


def test_velocity_is_the_derivative_of_position():
    velocity = np.random.default_rng(1).normal(0, 50, POINTS.shape)
    expected = (project_to_ground(POINTS + 1e-5 * velocity) - project_to_ground(POINTS)) / 1e-5
    assert GroundPlane(PIXELS, METRES).transform_velocity(POINTS, velocity) == pytest.approx(expected, abs=1e-3)


def test_more_points_average_out_the_noise(tmp_path):
    noisy_points = np.random.default_rng(2).normal(POINTS, 1.5)
    pairs = [
        {"image": a, "ground": b}
        for a, b in zip(noisy_points.tolist(), project_to_ground(POINTS).tolist(), strict=True)
    ]
    (tmp_path / "c.json").write_text(json.dumps({"points": pairs}))
    assert load_calibration(tmp_path / "c.json").to_metres(POINTS) == pytest.approx(project_to_ground(POINTS), abs=0.3)


def test_a_long_narrow_road_is_not_degenerate():
    pixels, metres = [(900, 300), (1000, 300), (1500, 1000), (400, 1000)], [(0, 80), (3.5, 80), (3.5, 0), (0, 0)]
    assert GroundPlane(pixels, metres).to_metres(pixels) == pytest.approx(np.array(metres), abs=1e-6)


def test_a_point_above_the_horizon_has_no_position():
    assert np.isnan(GroundPlane(PIXELS, METRES).to_metres([(700, 0)])).all()


@pytest.mark.parametrize(
    ("pixels", "metres", "message"),
    [
        (PIXELS[:3], METRES[:3], "4 or more"),
        (PIXELS, METRES[[0, 1, 3, 2]], "same order"),
        (PIXELS[[0, 1, 2, 2]], METRES[[0, 1, 2, 2]], "degenerate"),
        ([(0, 0), (100, 100), (200, 200), (0, 300)], METRES, "degenerate"),
        ([(0, 0), (100, 101), (200, 200), (0, 300)], METRES, "degenerate"),
        (PIXELS, [(0, 0), (1, 0), (2, 0), (3, 0)], "degenerate"),
        (PIXELS, np.zeros((4, 2)), "degenerate"),
        ([(0, 0), (100, 0), (200, 0), (0, 300)], [(0, 0), (1, 0), (2, 0), (0, 3)], "degenerate"),
        (POINTS, project_to_ground(POINTS) + 5 * np.eye(20, 2), "off the best fit"),
        (PIXELS, METRES * np.nan, "numbers"),
    ],
)
def test_a_bad_calibration_is_rejected(pixels, metres, message):
    with pytest.raises(InputError, match=message):
        GroundPlane(pixels, metres)
