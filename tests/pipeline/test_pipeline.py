"""The default detector on synthetic footage that violates its assumptions about the scene."""

import logging
from itertools import count, cycle, islice

import cv2
import numpy as np
import pytest

import sitecascade as sc
from sitecascade.cascade.model import cascade_model
from sitecascade.core import boxes
from sitecascade.pipeline.pipeline import get_tracker_preset
from tests.conftest import SIZE


def create_clip(directory, seconds, **settings):
    """Return the images of an unseen clip, compressed as the training clip is, and the boxes of its workers."""
    sc.SyntheticSite(seconds=seconds, seed=1, size=SIZE, in_view=True, **settings).write(directory)
    return [(image, sample.labels) for sample, image in sc.load_dataset(directory).images()]


@pytest.fixture(scope="module")
def walking(tmp_path_factory):
    return create_clip(tmp_path_factory.mktemp("walking"), 4)


def run_pipeline(detector, frames, fps=25):
    pipeline = sc.Pipeline(detector, fps, min_confidence=0)
    return [pipeline.update(image) for image, _ in frames]


def compute_ap50(frames, predictions):
    def to_dataset(labels):
        return sc.Dataset([sc.Sample(str(k), one.replace(tracker_id=None)) for k, one in enumerate(labels)])

    return sc.score(to_dataset(labels for _, labels in frames), to_dataset(predictions)).ap50


def match_ids(labels, tracks):
    """Return the id of the track on each scored worker, or -1."""
    workers = labels.xyxy[~labels.column("ignore")]
    overlaps = np.c_[np.full(len(workers), 0.5), boxes.compute_iou(workers, tracks.xyxy)]
    return np.r_[-1, tracks.tracker_id][overlaps.argmax(axis=1)].tolist()


def find_false_ids(frames, results):
    """Return the ids of the tracks that never overlap a worker."""
    all_ids = set()
    true_ids = set()
    for (_, labels), (_, tracks, *_) in zip(frames, results, strict=True):
        all_ids |= set(tracks.tracker_id)
        true_ids |= set(tracks.tracker_id[boxes.compute_iou(tracks.xyxy, labels.xyxy).max(axis=1, initial=0) > 0.3])
    return all_ids - true_ids


def test_workers_present_from_the_first_frame_are_tracked_and_leave_no_ghost(each_detector, walking):
    results = run_pipeline(each_detector, walking)
    assert compute_ap50(walking, [result.detections for result in results]) > 0.95
    assert -1 not in match_ids(walking[24][1], results[24].tracks)
    assert len(results[-1].tracks) == len(walking[-1][1])
    assert not find_false_ids(walking, results)


def test_a_model_from_video_needs_no_motion(each_detector, walking):
    detector = each_detector.with_min_confidence(0)
    images = walking[::10]
    assert compute_ap50(images, [detector(image) for image, _ in images]) > 0.9


def test_a_cold_start_is_as_good_as_a_warm_one(default_detector, walking):
    warm = run_pipeline(default_detector, walking)[75:]
    cold = run_pipeline(default_detector, walking[75:])
    assert (
        compute_ap50(walking[75:], [r.detections for r in cold])
        > compute_ap50(walking[75:], [r.detections for r in warm]) - 0.03
    )


def test_workers_who_freeze_for_a_minute_keep_their_boxes_and_ids(each_detector, tmp_path):
    frames = create_clip(tmp_path, 2.6, freeze=(2, 100), vehicles=False)[::2]
    frames += islice(cycle(frames[-6:]), 750)
    results = run_pipeline(each_detector, frames, fps=12.5)
    before = match_ids(frames[24][1], results[24].tracks)
    assert len(before) == len(set(before) - {-1}) >= 3
    kept = [match_ids(frames[k][1], results[k].tracks) == before for k in range(25, len(frames))]
    assert kept[-1]
    assert np.mean(kept) > 0.98


def test_workers_who_never_move_are_found(default_detector, tmp_path):
    frames = create_clip(tmp_path, 2, freeze=(0, 100), vehicles=False)
    assert -1 not in match_ids(frames[-1][1], run_pipeline(default_detector, frames)[-1].tracks)


@pytest.mark.parametrize("gain", [0.8, 1.2])
def test_a_step_in_brightness_starts_no_false_track_and_ends_no_true_one(default_detector, walking, gain):
    frames = walking[:50] + [(cv2.convertScaleAbs(image, alpha=gain), labels) for image, labels in walking[50:]]
    results = run_pipeline(default_detector, frames)
    assert not find_false_ids(frames, results)
    assert match_ids(frames[60][1], results[60].tracks) == match_ids(frames[49][1], results[49].tracks)


def upscale(image, labels):
    return cv2.resize(image, None, fx=1.5, fy=1.5), labels.replace(xyxy=labels.xyxy * 1.5)


def add_band(image, labels):
    image = cv2.copyMakeBorder(image, 288, 0, 0, 0, cv2.BORDER_CONSTANT, value=(128,) * 3)
    return image, labels.replace(xyxy=labels.xyxy + np.array([0, 288, 0, 288]))


@pytest.mark.parametrize(("change", "warnings"), [(upscale, 0), (add_band, 1)])
def test_scene_knowledge_is_rescaled_or_dropped_with_one_warning(default_detector, walking, caplog, change, warnings):
    cascade_model._warn_once.cache_clear()
    frames = [change(*frame) for frame in walking[:60]]
    with caplog.at_level(logging.WARNING, "sitecascade"):
        results = run_pipeline(default_detector, frames)
    assert compute_ap50(frames, [result.detections for result in results]) > 0.9
    assert len(caplog.records) == warnings


def test_camera_motion_changes_no_id(default_detector, walking):
    def shift_frame(k, image, labels):
        shift = np.array([12 * np.sin(k / 9), 6 * np.sin(k / 14)])
        image = cv2.warpAffine(image, np.c_[np.eye(2), shift], SIZE, borderMode=cv2.BORDER_REFLECT)
        return image, labels.replace(xyxy=labels.xyxy + np.tile(shift, 2))

    frames = [shift_frame(k, *frame) for k, frame in enumerate(walking)]
    results = run_pipeline(default_detector, frames)
    assert results[-1].camera is not None
    assert compute_ap50(frames, [result.detections for result in results]) > 0.9
    assert len({int(i) for result in results for i in result.tracks.tracker_id}) == len(walking[0][1])


def test_the_frame_size_may_change_in_the_middle(default_detector, walking):
    frames = walking[:10] + [upscale(*frame) for frame in walking[10:30]]
    assert (
        compute_ap50(frames[10:], [result.detections for result in run_pipeline(default_detector, frames)[10:]]) > 0.9
    )


@pytest.mark.parametrize("bad", [{"fps": 0}, {"every": 0}, {"min_confidence": 50}], ids=str)
def test_an_invalid_setting_is_rejected(default_detector, bad):
    with pytest.raises(sc.InputError, match=next(iter(bad))):
        sc.Pipeline(default_detector, **bad)


def test_only_the_structure_of_the_paper_preset_selects_its_tracker(paper_detector):
    assert sc.Pipeline(paper_detector).tracker.plain
    assert get_tracker_preset(sc.CascadeDetector(channels="hsv")) == "default"
    assert get_tracker_preset(sc.CascadeDetector.from_preset("paper", n_stages=40)) == "paper"


def test_offline_tracking_returns_a_result_for_each_frame_and_fills_missed_ones(unseen_site):
    frame_indices = count()

    def detect(image):
        index = next(frame_indices)
        return sc.Detections([] if 10 <= index < 30 else [[4 * index, 50, 4 * index + 40, 90]])

    results = sc.track_offline(detect, unseen_site.dataset().video)
    assert [result.tracks.tracker_id.tolist() for result in results] == [[1]] * 50
    assert (len(results[20].detections), results[20].tracks.xyxy[0, 0]) == (0, pytest.approx(80, abs=2))
