import cv2
import numpy as np
import pytest

from sitecascade.tracking.camera import optical_flow
from sitecascade.tracking.camera.estimator import SwayEstimator

SIZE = (480, 360)


def make_texture(seed=0, size=SIZE):
    noise = np.random.default_rng(seed).normal(size=size[::-1]).astype(np.float32)
    grey = 120 + 150 * cv2.GaussianBlur(noise, (0, 0), 2) + 200 * cv2.GaussianBlur(noise, (0, 0), 8)
    return cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def make_oscillation(frame):
    affine = cv2.getRotationMatrix2D((240, 180), 0.5 * np.sin(frame / 9), 1)
    return affine + np.array([[0, 0, 15 * np.sin(frame / 7)], [0, 0, 10 * np.sin(frame / 11)]])


def make_translation(x, y=0):
    return np.array([[1.0, 0, x], [0, 1, y]])


def warp_scene(scene, affine):
    return cv2.warpAffine(scene, affine, scene.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def add_vehicles(scene, frame, vehicle=make_texture(1, (200, 130))):  # noqa: B008
    scene = scene.copy()
    scene[100:230, frame % 280 :][:, :200] = vehicle
    scene[270:330, 400 - frame % 400 :][:, :60] = vehicle[:60, :60]
    return scene


def compute_corner_error(estimate, truth):
    corners = np.array([[0, 480, 0, 480], [0, 0, 360, 360], [1, 1, 1, 1]])
    return np.abs(((np.eye(2, 3) if estimate is None else estimate) - truth) @ corners).max()


def test_flow_matches_opencv():
    scene = make_texture()
    points = np.random.default_rng(0).uniform(60, 300, (30, 2))
    moved = warp_scene(scene, make_translation(1.25, -0.75))
    actual = optical_flow.track_points(
        moved, points, optical_flow.compute_templates(scene, points, 2.0), 2.0, np.eye(3), 6
    )
    expected = cv2.calcOpticalFlowPyrLK(scene, moved, points.astype(np.float32), None)[0] - points
    assert actual == pytest.approx(expected, abs=0.1)


def test_static_camera_is_static_despite_vehicles_and_illumination_changes():
    estimator = SwayEstimator()
    scene = make_texture()
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 8, (5, *scene.shape), np.uint8)
    for frame in range(400):
        image = cv2.convertScaleAbs(add_vehicles(scene, frame), alpha=(1, 1.25, 0.6, 0)[frame // 40 % 4])
        assert estimator.update(cv2.add(image, noise[frame % 5])) is None


def test_vehicle_on_textureless_ground_is_not_camera_motion():
    estimator = SwayEstimator()
    assert all(estimator.update(add_vehicles(np.full((360, 480, 3), 120, np.uint8), i)) is None for i in range(200))


def test_oscillation_is_estimated_without_drift():
    estimator = SwayEstimator()
    scene = make_texture()
    errors = []
    for frame in range(-30, 600):
        truth = make_oscillation(max(frame, 0))
        image = cv2.convertScaleAbs(warp_scene(add_vehicles(scene, frame + 30), truth), alpha=1 + frame // 100 % 2 / 4)
        errors.append(compute_corner_error(estimator.update(image), truth))
    assert max(errors) < 5  # the onset of motion is detected up to two frames late
    assert max(errors[33:]) < 1  # pixels


def test_sudden_shift_and_return_are_estimated():
    estimator = SwayEstimator()
    scene = make_texture()
    for affine in (make_translation(0), make_translation(24, -17), make_translation(0)):
        estimates = [estimator.update(warp_scene(scene, affine)) for _ in range(60)]
        assert max(compute_corner_error(estimate, affine) for estimate in estimates[2:]) < 0.3
    assert estimates[-1] is None


def test_slow_translation_is_estimated():
    estimator = SwayEstimator()
    scene = make_texture()
    assert (
        max(
            compute_corner_error(
                estimator.update(warp_scene(scene, make_translation(i / 50))), make_translation(i / 50)
            )
            for i in range(400)
        )
        < 2
    )


def test_reference_frame_is_recovered_after_a_blackout():
    estimator = SwayEstimator()
    scene = make_texture()
    for frame in range(320):
        estimate = estimator.update(warp_scene(scene, make_oscillation(frame)) * (not 30 < frame < 250))
    assert compute_corner_error(estimate, make_oscillation(319)) < 0.3


def test_estimate_survives_a_complete_scene_change():
    estimator = SwayEstimator()
    before = make_texture(0)
    after = make_texture(1)
    for frame in range(700):
        before[:, : max(frame - 100, 0)] = after[:, : max(frame - 100, 0)]
        estimate = estimator.update(warp_scene(before, make_oscillation(frame)))
    assert compute_corner_error(estimate, make_oscillation(699)) < 0.5


@pytest.mark.parametrize("shape", [(1, 1, 3), (30, 20), (2, 90_000, 3), (200, 300, 4)])
def test_any_image_shape_is_accepted_and_a_new_shape_resets(shape):
    estimator = SwayEstimator()
    scene = make_texture()
    assert [estimator.update(warp_scene(scene, make_translation(4 * i))) for i in range(4)][-1] is not None
    image = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    assert all(estimator.update(image) is None for _ in range(5))
    assert image.flags.writeable
