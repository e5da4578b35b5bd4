import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.pipeline.pipeline import Pipeline
from sitecascade.tracking.config import OfflineConfig
from sitecascade.tracking.offline import OfflineTracker
from sitecascade.tracking.refinement import _select_segments
from sitecascade.tracking.smoothing import smooth_boxes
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


def track_offline(seconds, get_detections, fps=25, **parameters):
    """Return the online and the refined tracks of each frame."""
    tracker = OfflineTracker(fps, **parameters)
    return run_tracker(tracker, seconds, get_detections), list(tracker.refine_tracks().values())


def get_centres(history):
    return boxes.get_centres(Detections.merge(history).xyxy)


def test_the_smoother_equals_the_least_squares_solution():
    rng = np.random.default_rng(0)
    config = OfflineConfig()
    times = np.cumsum(rng.uniform(0.05, 0.3, 12))
    measured = np.column_stack([rng.normal(30 * times, 2), np.zeros(12), np.full((12, 2), 40.0)])
    noise = np.full((12, 4), 0.05)
    noise[4:7] = np.inf
    # The information matrix of all states (position, velocity, position, ...).
    information = np.diag(np.column_stack([(40 * noise[:, 0]) ** -2, np.zeros(12)]).ravel())
    vector = information @ np.repeat(measured[:, 0], 2)
    information[1, 1] = (5 * 40) ** -2
    for i, dt in enumerate(np.diff(times)):
        covariance = config.acceleration_noise**2 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        covariance[0, 0] += config.position_noise**2 * dt
        residual = np.array([[-1, -dt, 1, 0], [0, -1, 0, 1]])
        information[2 * i : 2 * i + 4, 2 * i : 2 * i + 4] += residual.T @ np.linalg.inv(1600 * covariance) @ residual
    expected = np.linalg.solve(information, vector)
    smoothed = smooth_boxes(np.zeros(12, int), times, measured, noise, 1.0, config, 1)
    assert smoothed.boxes[:, 0] == pytest.approx(expected[::2])
    assert smoothed.velocity[:, 0] == pytest.approx(expected[1::2])
    assert smoothed.velocity_variance == pytest.approx(np.linalg.inv(information).diagonal()[1::2])


def test_segment_selection_equals_exhaustive_search():
    rng = np.random.default_rng(0)
    masks = np.array(list(itertools.product([False, True], repeat=8)))
    for _ in range(100):
        is_first = np.append(True, rng.random(7) < 0.2)
        evidence = rng.normal(size=8)
        penalties = rng.random(8)
        totals = masks @ evidence - (masks & (is_first | ~np.roll(masks, 1, axis=1))) @ penalties
        assert _select_segments(is_first, evidence, penalties).tolist() == masks[totals.argmax()].tolist()


def test_update_returns_the_online_tracks_and_refining_changes_nothing():
    offline, online = OfflineTracker(), KalmanTracker()
    for frame in range(30):
        detections = None if frame % 7 == 3 else create_boxes((3 * frame, 0))
        assert offline.update(detections) == online.update(detections)
        assert len(offline.refine_tracks()) == frame + 1


@pytest.mark.parametrize("fps", [7, 25])
def test_a_gap_is_filled_along_the_path(fps):
    online, refined = track_offline(6, lambda t: Detections() if 2 < t < 4 else create_boxes((60 * t, 0)), fps)
    assert not len(online[round(3.5 * fps)])
    assert [tracks.tracker_id.tolist() for tracks in refined] == [[1]] * 6 * fps
    assert get_centres(refined)[:, 0] == pytest.approx(60 * np.arange(6 * fps) / fps, abs=1)
    assert refined[3 * fps].velocity[0] == pytest.approx((60, 0), abs=1)
    assert refined[3 * fps].confidence.tolist() == [0.9]


def test_frames_without_a_detector_run_are_filled():
    refined = track_offline(3, lambda t: None if round(25 * t) % 5 else create_boxes((60 * t, 0)))[1]
    assert get_centres(refined)[:, 0] == pytest.approx(60 * np.arange(71) / 25, abs=0.5)


def test_a_track_runs_from_its_first_detection_to_its_last():
    online, refined = track_offline(
        5, lambda t: create_boxes((50 * t, 0), confidence=0.58) if 1 <= t < 4 else Detections()
    )
    assert not len(online[25])
    assert [len(tracks) for tracks in refined] == [0] * 25 + [1] * 75 + [0] * 25


def test_a_short_false_track_is_removed():
    online, refined = track_offline(2, lambda t: create_boxes((0, 400), *[(0, 0)] * (1 <= t < 1.2)))
    assert collect_ids(online) == [1, 2]
    assert collect_ids(refined) == [1]


def test_smoothing_reduces_the_error_and_keeps_an_abrupt_turn():
    times = np.arange(150) / 25
    path = np.column_stack([150 * np.minimum(times, 3), 150 * np.maximum(times - 3, 0)])
    measured = np.random.default_rng(0).normal(path, 2)
    online, refined = track_offline(6, lambda t: create_boxes(measured[round(25 * t)]))
    online_errors, errors = (np.linalg.norm(get_centres(each) - path, axis=1) for each in (online, refined))
    assert errors.mean() < min(online_errors.mean(), 0.6 * np.linalg.norm(measured - path, axis=1).mean())
    assert errors.max() < 8


@pytest.mark.parametrize(("colour", "expected"), [(RED, [1, 2]), (BLUE, [1, 2, 3])])
def test_fragments_are_linked_across_a_long_gap_by_appearance(colour, expected):
    tracker = OfflineTracker(10)
    run_on_images(
        tracker, 12, lambda t: {GREEN: (30, 200)} | ({} if 3 < t < 9 else {colour if t > 3 else RED: (60 + 30 * t, 60)})
    )
    assert collect_ids(tracker.refine_tracks().values()) == expected


def test_the_majority_class_holds_from_the_first_frame():
    refined = track_offline(3, lambda t: create_boxes((50 * t, 0), class_id=[2 if t < 1 else 7]))[1]
    assert [tracks.class_id.tolist() for tracks in refined] == [[7]] * 75


def test_time_lapse_boxes_are_neither_smoothed_nor_interpolated():
    frames = [create_boxes((50 + 5 * (frame % 2), 50), (200 + 150 * (frame % 5), 300)) for frame in range(10)]
    frames[4] = Detections()
    refined = track_offline(5000, lambda t: frames[round(t / 500)], fps=0.002)[1]
    for tracks, detections in zip(refined, frames, strict=True):
        assert tracks.xyxy == pytest.approx(detections.xyxy)
        assert not tracks.velocity.any()


def test_a_preset_and_a_fixed_box_size_apply():
    tracker = OfflineTracker.from_preset("paper", box_size=(30, 50))
    run_tracker(tracker, 2, lambda t: create_boxes((100, 100)))
    assert tracker.refine_tracks()[0].xyxy == pytest.approx(np.array([[85, 75, 115, 125]]))


def test_a_pipeline_feeds_it_and_memory_holds_no_pixels():
    detections, image = render_objects({RED: (100, 100), BLUE: (300, 100)})
    tracker = OfflineTracker()
    pipeline = Pipeline(lambda image: detections, tracker=tracker)
    times = [pipeline.update(image).time for _ in range(100)]
    refined = tracker.refine_tracks()
    assert list(refined) == times
    assert refined[times[50]].xyxy == pytest.approx(detections.xyxy)
    assert len(pickle.dumps(tracker)) < 200 * 250 + 10_000


BOX = st.tuples(*[st.sampled_from([-5.0, 0.0, 1e-7, 10.0, 12.0, 50.0, 1e6])] * 4, st.sampled_from([0, 0.3, 0.6, 1]))
STEP = st.sampled_from([0, 0.04, 0.9, 500])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.none() | st.lists(BOX, max_size=5), STEP, st.integers(1, 8)), max_size=10))
def test_any_boxes_give_finite_tracks_of_positive_size_with_distinct_ids(frames):
    tracker = OfflineTracker()
    time = 0
    for rows, step, repeat_count in frames:
        table = np.reshape(rows or [], (-1, 5))
        for _ in range(repeat_count):
            time += step
            tracker.update(None if rows is None else Detections(table[:, :4], table[:, 4]), time)
    for tracks in tracker.refine_tracks().values():
        assert np.isfinite(tracks.xyxy).all() and np.isfinite(tracks.velocity).all()
        assert (boxes.get_sizes(tracks.xyxy) > 0).all()
        assert (tracks.tracker_id > 0).all() and len(set(tracks.tracker_id)) == len(tracks)
