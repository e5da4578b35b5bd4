import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.tracking.tracker import KalmanTracker
from tests.tracking.scenes import collect_ids, create_boxes, run_tracker

FRAME_RATES = pytest.mark.parametrize("fps", [7, 25, 60])
PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])


def test_the_paper_preset_is_opencvs_filter_with_the_worker_papers_noise():
    rng = np.random.default_rng(0)
    path = np.cumsum(rng.normal((2, -1), 1, (120, 2)), axis=0) + 300
    reference = cv2.KalmanFilter(4, 2, 0, cv2.CV_64F)
    reference.transitionMatrix, reference.measurementMatrix = np.eye(4) + np.eye(4, k=2), np.eye(2, 4)
    reference.processNoiseCov, reference.measurementNoiseCov = np.eye(4), 50 * np.eye(2)
    reference.statePost, reference.errorCovPost = np.r_[path[0], 0, 0][:, None], 50 * np.eye(4)
    tracker = KalmanTracker.from_preset("paper", fps=25)
    for frame, point in enumerate(path):
        state = reference.predict()
        if frame in range(90, 95):  # dropped frames: one long step must equal five short ones
            continue
        missed = frame in range(100, 104)
        state = state if missed else reference.correct(point[:, None])
        tracks = tracker.update(Detections() if missed else create_boxes(point), time=frame / 25)
        if frame > 80:  # the two start from different covariances
            assert np.r_[boxes.get_centres(tracks.xyxy)[0], tracks.velocity[0] / 25] == pytest.approx(
                state.ravel(), abs=1e-4
            )


@FRAME_RATES
@PRESETS
def test_velocity_is_in_pixels_per_second(fps, preset):
    tracks = run_tracker(
        KalmanTracker.from_preset(preset, fps), 3, lambda t: create_boxes((100 + 80 * t, 300 - 30 * t))
    )[-1]
    assert tracks.tracker_id.tolist() == [1]
    assert tracks.velocity[0] == pytest.approx((80, -30), abs=1)


def test_timestamps_override_fps_and_bridge_dropped_frames():
    tracker, times = KalmanTracker(fps=25), np.cumsum(np.random.default_rng(0).choice([0.02, 0.1, 0.6], 40))
    history = [tracker.update(create_boxes((60 * time, 0)), time) for time in times]
    assert collect_ids(history) == [1]
    assert history[-1].velocity[0] == pytest.approx((60, 0), abs=1)


def test_a_time_lapse_slower_than_coasting_keeps_its_ids():
    assert collect_ids(run_tracker(KalmanTracker(fps=0.2), 50, lambda t: create_boxes((100 + t, 100)))) == [1]


def test_a_long_gap_in_the_stream_ends_every_track():
    tracker = KalmanTracker()
    history = [tracker.update(create_boxes((100, 100)), time) for time in (0, 0.04, 0.08, 60, 60.04, 60.08)]
    assert history[-1].tracker_id.tolist() == [2]


def test_ids_belong_to_the_tracker():
    for _ in range(2):
        assert collect_ids(run_tracker(KalmanTracker(), 1, lambda t: create_boxes((0, 0), (200, 0)))) == [1, 2]


@FRAME_RATES
@PRESETS
def test_a_single_false_positive_is_never_reported(fps, preset):
    tracker = KalmanTracker.from_preset(preset, fps, frame_size=(640, 480))
    history = [
        tracker.update(create_boxes((300, 200), confidence=1) if frame == 5 else Detections()) for frame in range(20)
    ]
    assert collect_ids(history) == []


@FRAME_RATES
@pytest.mark.parametrize("confidence", [0.55, 0.9, 1])
def test_a_steady_detection_is_confirmed_on_its_second_frame_if_confident_and_else_within_a_second(fps, confidence):
    history = run_tracker(
        KalmanTracker(fps), 2, lambda t: create_boxes((300, 200), confidence=confidence) if t else Detections()
    )
    assert sum(not len(tracks) for tracks in history) - 1 <= (1 if confidence > 0.8 else fps)


def test_a_confident_detection_at_the_border_is_confirmed_at_once():
    tracker = KalmanTracker(frame_size=(640, 480))
    tracker.update(Detections())
    assert boxes.get_centres(tracker.update(create_boxes((22, 200), (300, 200), confidence=0.99)).xyxy).tolist() == [
        [22, 200]
    ]


def test_weak_detections_continue_a_track_but_start_none():
    history = run_tracker(
        KalmanTracker(), 6, lambda t: create_boxes((50 * t, 0), (50 * t, 300), confidence=[0.9 if t < 1 else 0.2, 0.45])
    )
    assert [tracks.tracker_id.tolist() for tracks in history[1:]] == [[1]] * 149


@pytest.mark.parametrize(("confidence", "seconds"), [(0.25, 6), (0.15, 6), (0.05, 3)])
def test_weak_static_detections_end_a_track(confidence, seconds):
    assert not len(
        run_tracker(KalmanTracker(7), seconds, lambda t: create_boxes((0, 0), confidence=0.9 if t < 2 else confidence))[
            -1
        ]
    )


@FRAME_RATES
def test_weak_static_detections_are_not_reported_but_preserve_the_id(fps):
    history = run_tracker(KalmanTracker(fps), 4, lambda t: create_boxes((0, 0), confidence=0.2 if 2 <= t < 3 else 0.9))
    assert not any(map(len, history[2 * fps : 3 * fps]))
    assert [tracks.tracker_id.tolist() for tracks in history[3 * fps :]] == [[1]] * fps


@FRAME_RATES
def test_a_moderately_confident_object_is_reported_from_its_second_frame(fps):
    history = run_tracker(
        KalmanTracker(fps), 1, lambda t: create_boxes((200 * t, 0), confidence=0.7) if t else Detections()
    )
    assert [len(tracks) for tracks in history] == [0, 0] + [1] * (fps - 2)


@FRAME_RATES
def test_a_stationary_object_keeps_its_id_for_minutes(fps):
    rng = np.random.default_rng(0)
    history = run_tracker(
        KalmanTracker(fps), 70, lambda t: create_boxes(rng.normal((50 * min(t, 3), 0), 1.5), confidence=0.7)
    )
    assert collect_ids(history) == [1]
    assert all(map(len, history[fps:]))


def test_not_running_the_detector_is_not_a_miss():
    skipping, missing = KalmanTracker(), KalmanTracker()
    skipped = run_tracker(skipping, 4, lambda t: create_boxes((50 * t, 0)) if t < 2 else None)[-1]
    assert boxes.get_centres(skipped.xyxy)[0] == pytest.approx((198, 0), abs=2)
    assert not len(run_tracker(missing, 4, lambda t: create_boxes((50 * t, 0)) if t < 2 else Detections())[-1])


@pytest.mark.parametrize(("gap", "expected"), [(0.9, [1]), (1.2, [1, 2])])
def test_the_paper_preset_coasts_for_one_second(gap, expected):
    history = run_tracker(
        KalmanTracker.from_preset("paper"), 4, lambda t: Detections() if 2 < t < 2 + gap else create_boxes((50 * t, 0))
    )
    assert collect_ids(history) == expected
    assert all(map(len, history[1:75]))


@FRAME_RATES
def test_a_track_survives_a_static_occluder_but_is_reported_only_briefly(fps):
    history = run_tracker(KalmanTracker(fps), 5, lambda t: Detections() if 2 < t < 3.3 else create_boxes((60 * t, 0)))
    assert collect_ids(history) == [1]
    assert len(history[2 * fps + 1]) == 1
    assert len(history[round(3.2 * fps)]) == 0


def test_a_track_that_leaves_the_frame_does_not_coast():
    history = run_tracker(
        KalmanTracker(frame_size=(320, 240)), 4, lambda t: create_boxes((101 + 100 * t, 99)) if t <= 2 else Detections()
    )
    assert [len(tracks) for tracks in history[50:54]] == [1, 0, 0, 0]


@FRAME_RATES
@pytest.mark.parametrize("seed", range(4))
def test_crossing_walkers_keep_their_ids_though_one_is_occluded(fps, seed):
    rng = np.random.default_rng(seed)

    def get_detections(t):
        positions = rng.normal([(100 + 60 * t, 206), (400 - 50 * t, 200)], 1.5)
        return create_boxes(*positions[: 1 if abs(300 - 110 * t) < 28 else 2], size=(40, 90))

    history = run_tracker(KalmanTracker(fps), 5, get_detections)
    assert collect_ids(history) == [1, 2]
    assert history[-1].tracker_id[history[-1].xyxy[:, 0].argsort()].tolist() == [2, 1]
    assert all(len(tracks) == 2 for tracks in history[fps:])


def test_overlapping_objects_keep_their_classes():
    tracker = KalmanTracker()
    run_tracker(tracker, 1, lambda t: create_boxes((0, 0), (6, 0), class_id=[3, 5]))
    tracks = run_tracker(tracker, 1, lambda t: create_boxes((0, 0), (6, 0), class_id=[5, 3]))[-1]
    assert dict(zip(tracks.tracker_id.tolist(), tracks.class_id.tolist(), strict=True)) == {1: 3, 2: 5}


@pytest.mark.parametrize(("noise", "limit"), [(0, 0.4), (2.5, 1.6)])
def test_exact_boxes_are_followed_closely_and_noisy_ones_smoothed(noise, limit):
    rng, times = np.random.default_rng(0), np.arange(250) / 25
    path = 100 * np.column_stack([np.cos(0.8 * times), np.sin(0.8 * times)])
    tracker = KalmanTracker()
    history = [tracker.update(create_boxes(rng.normal(point, noise))) for point in path]
    errors = boxes.get_centres(Detections.merge(history[50:]).xyxy) - path[50:]
    assert np.sqrt(np.mean(errors**2)) < max(limit, 0.8 * noise)


@pytest.mark.parametrize("wrong_frames", [range(40, 46), range(3), range(1, 100, 3)])
def test_class_flicker_gives_one_track_of_the_majority_class(wrong_frames):
    history = run_tracker(
        KalmanTracker(), 4, lambda t: create_boxes((75 * t, 0), class_id=[2 if round(25 * t) in wrong_frames else 7])
    )
    assert collect_ids(history) == [1]
    assert [tracks.class_id.tolist() for tracks in history[8:]] == [[7]] * 92


def test_boxes_of_two_classes_on_one_object_give_one_track():
    def get_detections(t):
        confidence = [0.85, 0.9] if 1 < t < 1.3 else [0.9, 0.85]
        return create_boxes((75 * t, 0), (75 * t + 1, 0), confidence=confidence, class_id=[7, 2])

    history = run_tracker(KalmanTracker(), 3, get_detections)
    assert collect_ids(history) == [1]
    assert history[-1].class_id.tolist() == [7]


def test_a_part_of_another_class_is_tracked_inside_its_object():
    def get_detections(t):
        person = create_boxes((50 * t, 50), size=(40, 100), confidence=0.95)
        return Detections.merge([person, create_boxes((50 * t, 10), size=(20, 20), confidence=0.7, class_id=[1])])

    assert run_tracker(KalmanTracker(), 2, get_detections)[-1].class_id.tolist() == [0, 1]


@FRAME_RATES
@pytest.mark.parametrize(("offset", "expected"), [(18, [1]), (44, [1, 2])])
def test_a_weak_box_starts_a_track_only_if_clear_of_a_strong_one(fps, offset, expected):
    history = run_tracker(
        KalmanTracker(fps), 3, lambda t: create_boxes((50 * t, 0), (50 * t + offset, 4), confidence=[0.95, 0.62])
    )
    assert collect_ids(history) == expected


@pytest.mark.parametrize(("fps", "speed"), [(25, 1000), (7, 300), (1, 60)])
def test_an_object_that_moves_its_own_size_each_frame_is_tracked(fps, speed):
    history = run_tracker(KalmanTracker(fps), 30 / fps, lambda t: create_boxes((speed * t, 0)))
    assert [tracks.tracker_id.tolist() for tracks in history] == [[1]] * 30
    assert history[-1].velocity[0] == pytest.approx((speed, 0), abs=0.01 * speed)


def test_the_process_noise_adapts_to_an_object_that_darts():
    steps = np.repeat(np.random.default_rng(0).normal(0, 12, (15, 2)) * (np.arange(15) % 2)[:, None], 10, axis=0)
    path = np.cumsum(steps, axis=0)
    tracker = KalmanTracker()
    history = [tracker.update(create_boxes(point)) for point in path]
    assert collect_ids(history) == [1]
    assert np.abs(boxes.get_centres(Detections.merge(history).xyxy) - path).max() < 8


@pytest.mark.parametrize("fps", [0.002, 25])
def test_time_lapse_tracks_are_the_confident_detections(fps):
    rng = np.random.default_rng(0)
    tracker = KalmanTracker(fps, frame_size=(1280, 720))
    tracker.update(Detections(), 0)
    history = []
    for frame, time in enumerate(np.cumsum(rng.uniform(200, 700, 20))):
        detections = create_boxes((50, 50), (200 + 150 * (frame % 5), 300), (600, 600), confidence=[0.9, 0.55, 0.4])
        history.append(tracker.update(detections, time))
        assert history[-1].xyxy == pytest.approx(detections.xyxy[:2])
        assert not history[-1].velocity.any()
    assert len(collect_ids(history)) == (21 if fps < 1 else 40)  # only a stationary object can keep its id


def test_detections_below_min_usable_confidence_change_nothing():
    first, second = KalmanTracker(), KalmanTracker()
    limit = first.min_usable_confidence
    ignored = run_tracker(first, 2, lambda t: create_boxes((50 * t, 0), confidence=0.9 if t < 1 else limit - 0.001))
    assert ignored == run_tracker(second, 2, lambda t: create_boxes((50 * t, 0)) if t < 1 else Detections())
    assert 0 < limit < KalmanTracker.from_preset("paper").min_usable_confidence == 0.5


def test_a_fixed_box_size():
    tracks = run_tracker(KalmanTracker(box_size=(30, 50)), 1, lambda t: create_boxes((100, 100)))[-1]
    assert tracks.xyxy.tolist() == [[85, 75, 115, 125]]


def test_predict_looks_ahead_includes_unconfirmed_tracks_and_changes_nothing():
    tracker = KalmanTracker()
    run_tracker(tracker, 2, lambda t: create_boxes((50 * t, 0)))
    tracker.update(create_boxes((100, 0), (400, 400), confidence=[0.9, 0.55]))
    copy, expected = pickle.loads(pickle.dumps(tracker)), tracker.predict(2.5)
    assert expected.tracker_id.tolist() == [1, -1]
    assert boxes.get_centres(expected.xyxy) == pytest.approx(np.array([(125, 0), (400, 400)]), abs=0.5)
    assert tracker.update(create_boxes((102, 0))) == copy.update(create_boxes((102, 0)))


def test_the_order_and_layout_of_the_detections_do_not_matter():
    rng = np.random.default_rng(0)
    positions, first, second = rng.uniform(0, 900, (200, 2)), KalmanTracker(), KalmanTracker()
    for _ in range(20):
        positions += rng.normal(0, 1, positions.shape)
        detections = create_boxes(*positions)
        shuffled = detections[rng.permutation(200)]
        shuffled.xyxy = np.asfortranarray(shuffled.xyxy)
        shuffled.xyxy.flags.writeable = False
        tracks = first.update(detections)
        assert tracks == second.update(shuffled)
    assert tracks.tracker_id.max() == len(tracks) == 200


BOX = st.tuples(*[st.sampled_from([-5.0, 0.0, 1e-7, 10.0, 12.0, 50.0, 1e6])] * 4, st.sampled_from([0, 0.3, 0.6, 1]))


@PRESETS
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.lists(BOX, max_size=5), st.sampled_from([0, 0.04, 0.9]), st.integers(1, 4)), max_size=10))
def test_any_boxes_give_finite_tracks_of_positive_size_with_distinct_ids(preset, frames):
    tracker, time = KalmanTracker.from_preset(preset), 0
    for rows, step, repeats in frames:
        table = np.reshape(rows, (-1, 5))
        for _ in range(repeats):
            time += step
            tracks = tracker.update(Detections(table[:, :4], table[:, 4]), time)
            assert np.isfinite(tracks.xyxy).all() and np.isfinite(tracks.velocity).all()
            assert (boxes.get_sizes(tracks.xyxy) > 0).all()
            assert (tracks.tracker_id > 0).all() and len(set(tracks.tracker_id)) == len(tracks)


def test_a_shrinking_box_keeps_a_positive_size_across_a_gap():
    history = run_tracker(
        KalmanTracker(), 3, lambda t: create_boxes((0, 0), size=(60 - 50 * t,) * 2) if t < 1 else None
    )
    assert (boxes.get_sizes(history[-1].xyxy) > 5).all() and len(history[-1])


def test_memory_is_flat_over_100_000_frames():
    tracker = KalmanTracker()
    frames = [create_boxes((frame % 10, 100 * (frame // 10))) for frame in range(200)]
    memory_sizes = []
    for repetition in range(500):
        if repetition in (5, 495):  # tracing is slow, so only two intervals are traced
            tracemalloc.start()
        for detections in frames:
            tracks = tracker.update(detections)
        if repetition in (9, 499):
            memory_sizes.append((tracemalloc.get_traced_memory()[0], len(pickle.dumps(tracker))))
            tracemalloc.stop()
    assert tracks.tracker_id.max() == 10_000
    assert memory_sizes[1][0] < memory_sizes[0][0] + 2000 and memory_sizes[1][1] < memory_sizes[0][1] + 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KalmanTracker(0), "fps"),
        (lambda: KalmanTracker(start_confidence=50), "start_confidence"),
        (lambda: KalmanTracker(max_occlusion=-1), "max_occlusion"),
        (lambda: KalmanTracker().update(create_boxes((0, 0)), image=np.zeros((9, 9, 3))), "uint8"),
        (lambda: KalmanTracker().update(create_boxes((0, 0)), image_boxes=np.zeros((2, 4))), "1 finite boxes"),
        (lambda: KalmanTracker(process_noise=1), "together"),
        (lambda: KalmanTracker(box_size=40), "width and a height"),
        (lambda: KalmanTracker.from_preset("fast"), "default, paper"),
        (lambda: KalmanTracker().update(create_boxes((np.nan, 0))), "finite"),
        (lambda: KalmanTracker().update(np.zeros((1, 4))), "Detections"),
        (lambda: [tracker.update(None, time) for tracker in [KalmanTracker()] for time in (2, 1)], "never go back"),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(call, message):
    with pytest.raises(InputError, match=message):
        call()
