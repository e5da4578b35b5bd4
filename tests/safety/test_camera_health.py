"""Camera faults, the reference view and exclusions, through `Pipeline` with a detector of red squares."""

from itertools import groupby

import cv2
import numpy as np
import pytest

import sitecascade as sc
from sitecascade.pipeline.exclusions import Exclusions
from tests.safety.scenes import SIZE, create_background, draw_frame

FPS = 10
BACKGROUND = create_background()
KNOCK = cv2.getRotationMatrix2D((160, 120), 4, 1) + np.array([[0, 0, 40], [0, 0, -12]])


def detect_red(image):
    stats = cv2.connectedComponentsWithStats(cv2.inRange(image, (0, 0, 180), (60, 60, 255)))[2][1:]
    return sc.Detections([[x, y, x + width, y + height] for x, y, width, height, area in stats if area > 100])


def knock(image):
    return cv2.warpAffine(image, KNOCK, SIZE, borderMode=cv2.BORDER_REFLECT)


def cover_half(image):
    return np.hstack([np.full_like(image[:, :170], 110), image[:, 170:]])


def get_fault_spans(images, fps=FPS, **parameters):
    """Return the cause, the first and the last time of each reported fault."""
    pipeline = sc.Pipeline(detect_red, fps, **parameters)
    results = [pipeline.update(image) for image in images]
    runs = [(cause, list(run)) for cause, run in groupby(results, lambda r: r.camera_fault and r.camera_fault.cause)]
    return [(cause, run[0].time, run[-1].time) for cause, run in runs if cause]


def generate_frames(transform, start=40, stop=90, count=120):
    for index in range(count):
        image = draw_frame(BACKGROUND, index)
        yield transform(image) if start <= index < stop else image


@pytest.mark.parametrize(
    ("cause", "transform"),
    [
        ("frozen", lambda image: draw_frame(BACKGROUND, 39)),
        ("dark", np.zeros_like),
        ("dark", lambda image: cv2.putText(image // 8, "12:00:01 CAM 1", (5, 30), 0, 0.8, (255, 255, 255), 2)),
        ("covered", lambda image: image // 64 + 100 - BACKGROUND // 64),
        ("covered", cover_half),
        ("view_changed", lambda image: image - BACKGROUND + create_background(1)),
    ],
)
def test_a_fault_is_reported_within_three_seconds_and_then_recovers(cause, transform):
    [(reported_cause, first_time, last_time)] = get_fault_spans(generate_frames(transform))
    assert reported_cause == cause
    assert 4 < first_time <= 7
    assert 9 <= last_time <= 11


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: cv2.convertScaleAbs(image, alpha=0.35),
        lambda image: cv2.convertScaleAbs(image, alpha=1.6),
        lambda image: cv2.convertScaleAbs(image, alpha=0.4, beta=120),
        lambda image: cv2.GaussianBlur(image, (0, 0), 2),
        lambda image: cv2.resize(image, (480, 270)),
        knock,
    ],
)
def test_a_usable_image_is_no_fault(transform):
    assert get_fault_spans(generate_frames(transform)) == []


def test_a_quiet_scene_at_a_low_bit_rate_is_no_fault(tmp_path):
    with sc.VideoWriter(tmp_path / "quiet.mp4", FPS, crf=38) as writer:
        for index in range(150):
            writer.write(draw_frame(BACKGROUND, index, [(100 + 6 * index, 120)]))
    images = [frame.image for frame in sc.read_video(tmp_path / "quiet.mp4")]
    assert (images[-1] != images[-20]).mean() < 0.02
    images += images[-1:] * 100
    assert get_fault_spans(images) == []


def test_a_noise_free_stream_is_frozen_if_its_objects_halt_together():
    images = (draw_frame(BACKGROUND, 0, [(40 + 5 * min(k, 40), y) for y in (60, 180)], noise=0) for k in range(80))
    [(cause, first_time, _)] = get_fault_spans(images)
    assert (cause, first_time <= 7) == ("frozen", True)


def test_one_dark_frame_of_a_time_lapse_is_a_fault_and_its_interval_is_no_gap():
    assert get_fault_spans(generate_frames(np.zeros_like, 4, 5, count=8), fps=0.01) == [("dark", 400, 400)]


def test_a_gap_is_reported_while_it_lasts_and_ends_with_the_next_frame():
    pipeline = sc.Pipeline(detect_red, FPS)
    for index in range(10):
        pipeline.update(draw_frame(BACKGROUND, index))
    assert pipeline.check_stall(2.0) is None
    assert pipeline.check_stall(3.5) == pytest.approx(("gap", 1.0, None))
    faults = [pipeline.update(draw_frame(BACKGROUND, index), index / FPS).camera_fault for index in (60, 61)]
    assert faults == [pytest.approx(("gap", 1.0, 6.0)), None]


@pytest.mark.parametrize("scale", [(1, 1), (0.5, 0.5), (2, 1.5)])
def test_frames_are_registered_to_the_reference_image(scale):
    image = cv2.resize(knock(draw_frame(BACKGROUND, 0)), None, fx=scale[0], fy=scale[1])
    result = sc.Pipeline(detect_red, reference_image=BACKGROUND).update(image)
    corners = np.array([(0, 0, 1), (*SIZE, 1)])
    assert corners @ result.camera.T / scale == pytest.approx(corners @ KNOCK.T, abs=1.5)


def test_a_cropped_stream_is_registered_and_not_stretched():
    pipeline = sc.Pipeline(detect_red)
    pipeline.update(BACKGROUND)
    assert pipeline.update(BACKGROUND[30:210]).camera == pytest.approx(np.array([[1, 0, 0], [0, 1, -30]]), abs=0.5)


def test_another_view_than_the_reference_image_is_a_fault():
    images = generate_frames(None, 0, 0, count=40)
    assert [span[0] for span in get_fault_spans(images, reference_image=create_background(1))] == ["view_changed"]


@pytest.mark.parametrize("size", [(160, 120), (640, 360)])
def test_zones_ids_and_speeds_survive_a_change_of_resolution(size):
    pipeline = sc.Pipeline(detect_red, FPS)
    monitor = sc.SafetyMonitor([sc.Zone("pit", [[200, 80], [300, 80], [300, 160], [200, 160]])], frame_size=SIZE)
    events = []
    for index in range(55):
        image = draw_frame(BACKGROUND, index, [(42 + 4 * index, 120)])
        result = pipeline.update(image if index < 15 else cv2.resize(image, size))
        events += monitor.update(result.tracks, index + 1, result.time, result.camera, result.camera_fault)
    assert [(event.type, event.track_id) for event in events] == [("approach", 1), ("enter", 1)]
    assert (events[1].frame, events[1].speed) == pytest.approx((41, 40), abs=3)
    assert result.tracks.velocity[0, 0] == pytest.approx(40 * size[0] / SIZE[0], rel=0.1)


def test_nothing_is_detected_in_an_exclusion_at_any_resolution():
    pipeline = sc.Pipeline(detect_red, exclusions=[[[150, 0], [320, 0], [320, 240], [150, 240]]])
    image = draw_frame(BACKGROUND, 0, [(100, 120), (200, 120)])
    assert pipeline.update(image).detections.xyxy[:, 0].tolist() == [80]
    result = pipeline.update(cv2.resize(image, (640, 480), interpolation=cv2.INTER_NEAREST))
    assert (result.detections.xyxy[:, 0].tolist(), len(result.tracks)) == ([160], 1)


def test_the_exclusion_mask_follows_the_camera_and_the_scale():
    square = np.array([[40, 40], [120, 40], [120, 80], [40, 80]])
    mask = Exclusions([square, square]).get_mask((60, 80), 0.25, np.array([[1.0, 0, 40], [0, 1, 0]]))
    assert cv2.boundingRect(mask) == pytest.approx((20, 10, 20, 10), abs=1)
    assert mask[11:19, 21:39].all()
