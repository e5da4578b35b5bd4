"""Training on omitted, tiny, rare, look-alike and unrelated labels."""

import logging

import cv2
import numpy as np
import pytest

import sitecascade as sc
from sitecascade.cascade.training import images
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.core import boxes
from tests.cascade.training.discs import FAST, Clip, create_sample, draw_discs, draw_texture, sample_boxes

BLUE = 220, 90, 20


def create_dataset(label_count, unlabelled_colour=None, image_count=12, seed=0):
    """Each image has six discs, of which the first `label_count` are labelled."""
    rng = np.random.default_rng(seed)
    samples = []
    for _ in range(image_count):
        xyxy = sample_boxes(rng, 6)
        image = draw_discs(draw_texture(rng), xyxy)
        if unlabelled_colour:
            image = draw_discs(image, xyxy[label_count:], unlabelled_colour)
        samples.append(create_sample(image, xyxy[:label_count]))
    return sc.Dataset(samples)


def test_omitted_objects_are_not_learnt_as_background(caplog):
    with caplog.at_level(logging.INFO, "sitecascade"):
        detector = sc.CascadeDetector(**FAST).fit(create_dataset(4))
    assert "probable objects have no label" in caplog.text
    scores = sc.evaluate(detector, create_dataset(6, image_count=4, seed=1))
    assert (scores.tp, scores.fp) == (24, 0)


def test_deliberately_unlabelled_objects_of_another_colour_remain_background(caplog):
    with caplog.at_level(logging.INFO, "sitecascade"):
        detector = sc.CascadeDetector(**FAST).fit(create_dataset(4, BLUE))
    assert "probable objects" not in caplog.text
    scores = sc.evaluate(detector, create_dataset(4, BLUE, image_count=4, seed=1))
    assert (scores.tp, scores.fp) == (16, 0)
    assert detector.training_summary_ == (12, 48, 8, 1.0, 1.0)


def test_labels_unrelated_to_the_images_are_at_chance_level():
    rng = np.random.default_rng(0)
    data = sc.Dataset([create_sample(draw_texture(rng), sample_boxes(rng, 3)) for _ in range(10)])
    assert sc.CascadeDetector(**FAST).fit(data).training_summary_.is_at_chance_level


def test_a_label_just_below_the_scan_limit_is_enlarged_and_a_smaller_one_ignored():
    sample = create_sample(draw_texture(np.random.default_rng(0)), [[20, 20, 27, 27], [50, 50, 55, 55]])
    labels = TrainingSet.read([sc.Dataset([sample])]).images[0].labels
    np.testing.assert_allclose(labels.xyxy[0], [19.5, 19.5, 27.5, 27.5])
    assert labels.ignore.tolist() == [False, True]


def test_the_error_for_thin_boxes_names_their_shape():
    sample = create_sample(draw_texture(np.random.default_rng(0)), [[0, 0, 200, 9]])
    with pytest.raises(sc.InputError, match="1 is over 12 times as long as wide"):
        sc.CascadeDetector().fit(sc.Dataset([sample]))


@pytest.mark.parametrize("rare_index", [1, 8, 21])
def test_a_rare_class_keeps_its_image_when_memory_is_exceeded(rare_index, monkeypatch):
    rng = np.random.default_rng(0)
    samples = [
        create_sample(draw_texture(rng), sample_boxes(rng, 1), class_id=[index == rare_index]) for index in range(30)
    ]
    monkeypatch.setattr(images, "MAX_BYTES", 4 * samples[0].read().nbytes)
    kept = TrainingSet.read([sc.Dataset(samples, ("common", "rare"))]).images
    assert sorted(labelled.labels.class_id[0] for labelled in kept) == [0, 0, 0, 1]


def create_lookalike_dataset(image_count, seed):
    """Discs of two classes; two thirds of the second class have a dark dot, and the others look like the first."""
    rng = np.random.default_rng(seed)
    samples = []
    for _ in range(image_count):
        xyxy = sample_boxes(rng, 6)
        image = draw_discs(draw_texture(rng), xyxy)
        for centre in boxes.get_centres(xyxy[:2]).astype(int).tolist():
            cv2.circle(image, centre, 5, (0, 0, 0), -1)
        samples.append(create_sample(image, xyxy, class_id=[1, 1, 1, 0, 0, 0]))
    return sc.Dataset(samples, ("plain", "dotted"))


def test_lookalike_classes_share_a_detector_and_survive_saving(tmp_path):
    sc.CascadeDetector(**FAST).fit(create_lookalike_dataset(12, 0)).save(tmp_path / "model.npz")
    detector = sc.load_detector(tmp_path / "model.npz")
    assert detector.class_names_ == ("plain", "dotted")
    assert [entry["class"] for entry in detector.describe()["classes"]] == ["plain + dotted"]
    for sample, image in create_lookalike_dataset(3, 1).images():
        detections = detector(image)
        ious = boxes.compute_iou(sample.labels.xyxy, detections.xyxy)
        assert len(detections) == (ious.max(axis=1) > 0.5).sum() == 6
        assert detections.class_id[ious.argmax(axis=1)[:2]].tolist() == [1, 1]


def test_images_of_one_fixed_camera_get_a_background_and_others_do_not():
    rng = np.random.default_rng(0)
    background = draw_texture(rng)
    fixed = [create_sample(draw_discs(background, xyxy), xyxy) for xyxy in (sample_boxes(rng, 2) for _ in range(8))]
    training_set = TrainingSet.read([sc.Dataset(fixed), create_dataset(6, image_count=2)])
    assert [labelled.view for labelled in training_set.images] == [0] * 8 + [None] * 2
    expected = cv2.resize(background, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(training_set.images[0].background, expected).mean() < 2
    assert not len(TrainingSet.read([create_dataset(6)]).views)


def test_the_operating_point_does_not_depend_on_the_mix_of_video_and_images():
    rng = np.random.default_rng(0)
    background = draw_texture(rng)
    boxes_by_frame = [sample_boxes(rng, 2) for _ in range(20)]
    clip = Clip([draw_discs(background, xyxy) for xyxy in boxes_by_frame], fps=5)
    frames = [sc.Sample(str(k), sc.Detections(boxes_by_frame[k]), frame=k + 1) for k in range(10, 20)]
    detector = sc.CascadeDetector(**FAST).fit([sc.Dataset(frames, video=clip), create_dataset(6)])
    assert detector.min_confidence_ == pytest.approx(0.5, abs=0.03)  # half the F1 of a perfect detector


def test_saving_writes_the_fitted_parameters(paper_model, tmp_path):
    sc.load_detector(paper_model).set_params(depth=7).save(tmp_path / "copy.npz")
    assert sc.load_detector(tmp_path / "copy.npz").depth == 1


def test_an_unfitted_detector_has_no_fitted_attributes():
    assert not hasattr(sc.CascadeDetector(), "class_names_")
