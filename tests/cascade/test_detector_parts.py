"""`recalibrate`, `score_boxes` and the seed of `CascadeDetector`."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import sitecascade as sc
from sitecascade.cascade.inference.model_detector import create_class_detector
from sitecascade.cascade.training.recalibration import count_applicable_heads, iterate_calibration_images
from sitecascade.core.boxes import compute_iou


def scan_dataset(detector, data):
    """Return the detection rate of each head in whole-frame scans, and the number of tree evaluations."""
    model = detector.model_.classes[0]
    is_detected = [[] for _ in model.heads]
    evaluation_count = 0
    for pyramid, plan, (objects,) in iterate_calibration_images(detector.model_, data):
        windows_by_head = create_class_detector(model).scan_windows(pyramid, plan.scales[0])
        evaluation_count += sum(windows.tree_evaluation_count for windows in windows_by_head)
        for box in objects:
            for head in range(count_applicable_heads(model, pyramid, box)):
                is_detected[head].append((compute_iou(box[None], windows_by_head[head].xyxy) >= 0.5).any())
    return [np.mean(flags) for flags in is_detected], evaluation_count


def test_a_scan_has_the_requested_detection_rate_and_a_lower_rate_costs_less(each_detector, site_data, tmp_path):
    data = site_data[3:60:2]
    trained = each_detector.model_.classes[0].appearance_head.cascade
    trained_thresholds = trained.rejection_thresholds.copy()
    evaluation_counts = []
    for requested in 0.9, 0.6:
        each_detector.recalibrate(data, requested).save(tmp_path / "m.npz")
        recalibrated = sc.load_detector(tmp_path / "m.npz")
        rates, evaluation_count = scan_dataset(recalibrated, data)
        assert rates == pytest.approx([requested] * len(rates), abs=0.04)
        evaluation_counts.append(evaluation_count)
    assert evaluation_counts[1] < evaluation_counts[0]
    np.testing.assert_array_equal(recalibrated.model_.classes[0].appearance_head.cascade.leaves, trained.leaves)
    np.testing.assert_array_equal(trained.rejection_thresholds, trained_thresholds)


def test_images_recalibrate_only_the_appearance_head(default_detector, site_data, site_frames, caplog):
    images = sc.Dataset([sc.Sample("a.png", site_data[0].labels, read=site_frames[0].copy)], ("any name",))
    before, after = (item.model_.classes[0] for item in (default_detector, default_detector.recalibrate(images)))
    assert after.motion_head is before.motion_head is not None
    assert after.appearance_head is not before.appearance_head
    assert "too few for detection_rate=0.95" in caplog.text


def test_invalid_recalibration_input_is_named(default_detector, site_data):
    with pytest.raises(sc.InputError, match="detection_rate"):
        default_detector.recalibrate(site_data, 90)
    with pytest.raises(sc.InputError, match="takes a Dataset"):
        default_detector.recalibrate("site.mp4")
    for data in site_data[:0], replace(site_data[:1], class_names=("cat", "dog")):
        with pytest.raises(sc.InputError, match="no box to recalibrate on"):
            default_detector.recalibrate(data)


def test_detections_keep_their_confidence_and_displaced_boxes_lose_it(each_detector, site_frames):
    image = site_frames[10]
    detections = each_detector(image)
    confidences = each_detector.score_boxes(image, detections.xyxy)
    assert np.median(np.abs(confidences - detections.confidence)) < 0.1
    displaced = detections.xyxy + np.array([0, 1, 0, 1]) * (detections.xyxy[:, 3:] - detections.xyxy[:, 1:2])
    assert each_detector.score_boxes(image, displaced).max() < each_detector.min_confidence_
    name = each_detector.class_names_[0]
    np.testing.assert_array_equal(each_detector.score_boxes(image, detections.xyxy[::-1], name)[::-1], confidences)


def test_degenerate_boxes_are_scored_and_invalid_ones_rejected(each_detector, site_frames):
    image = site_frames[0]
    confidences = each_detector.score_boxes(image, [[5, 5, 5, 50], [-90, 0, -9, 50], [-1e30, -1e30, 1e30, 1e30]])
    assert confidences[:2].tolist() == [0, 0]
    assert 0 <= confidences[2] <= 1
    assert each_detector.score_boxes(image, []).shape == (0,)
    with pytest.raises(sc.InputError, match="left <= right"):
        each_detector.score_boxes(image, [[100, 100, 20, 40]])
    with pytest.raises(sc.InputError, match="class_name"):
        each_detector.score_boxes(image, [], "cat")


def test_a_drawn_seed_is_stored_and_reproduces_the_model(site_data, site_frames, tmp_path):
    data = site_data[:16:8]
    settings = {"n_stages": 8, "mining_rounds": 0, "turns": "none", "refine": False, "paste": False, "n_jobs": 1}
    detector = sc.CascadeDetector(random_state=None, **settings).fit(data)
    detector.save(tmp_path / "m.npz")
    loaded = sc.CascadeDetector.load(tmp_path / "m.npz")
    assert (detector.random_state, loaded.random_state) == (None, detector.random_state_)
    assert loaded.fit(data).with_min_confidence(0)(site_frames[0]) == detector.with_min_confidence(0)(site_frames[0])


def test_an_unfitted_detector_follows_scikit_learn():
    assert not hasattr(sc.CascadeDetector(), "random_state_")
    with pytest.raises(NotFittedError):
        sc.CascadeDetector().score_boxes(np.zeros((8, 8), np.uint8), [])
