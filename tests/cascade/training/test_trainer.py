"""Training on small, textureless and invalid data sets."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

import sitecascade as sc
from sitecascade.cascade.inference.sliding_window import AcceptedWindows
from sitecascade.cascade.model.size_prior import SizePrior
from sitecascade.cascade.training import geometry, images, sampling
from sitecascade.cascade.training.audit import audit_dataset
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.feature_pool import build_feature_pool
from tests.cascade.training.discs import ORANGE, Clip, create_sample, draw_discs

FAST_PARAMETERS = {"n_stages": 24, "mining_rounds": 1, "turns": "none", "refine": False}
BLUE = 220, 90, 20
UNUSABLE_BOXES = {
    "smaller than": [2, 2, 4, 4],
    "empty": [9, 9, 9, 30],
    "as long as wide": [0, 0, 150, 6],
    "outside": [400, 400, 430, 430],
}


def draw_flat_image(xyxy, colours=None, size=(160, 120)):
    """Draw discs on a uniform grey background."""
    image = np.full((size[1], size[0], 3), 110, np.uint8)
    for box, colour in zip(xyxy, colours or [ORANGE] * len(xyxy), strict=True):
        image = draw_discs(image, [box], colour)
    return image


def create_named_sample(name, image, xyxy, **columns):
    return replace(create_sample(image, xyxy, **columns), name=name)


def get_box(k):
    left, top = 10 + 11 * k, 15 + 31 * k % 70
    return [left, top, left + 28, top + 28]


def create_dataset(count):
    return sc.Dataset([create_sample(draw_flat_image([get_box(k)]), [get_box(k)]) for k in range(count)])


def detects_all(detector, xyxy, **drawing):
    detections = detector(draw_flat_image(xyxy, **drawing))
    ious = boxes.compute_iou(np.array(xyxy, float), detections.xyxy)
    return len(detections) == len(xyxy) and (ious.max(axis=1) > 0.5).all()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_ten_boxes_on_one_flat_background_give_a_usable_model(preset, caplog):
    with caplog.at_level(logging.INFO, "sitecascade"):
        detector = sc.CascadeDetector.from_preset(preset, n_samples=100_000, n_stages=32).fit(create_dataset(10))
    assert "available samples instead of n_samples=100000" in caplog.text
    assert detects_all(detector, [[23, 70, 51, 98], [101, 9, 129, 37]])
    assert not len(detector(draw_flat_image([])))


def test_one_box_gives_a_usable_model_and_a_warning(caplog):
    assert detects_all(sc.CascadeDetector(n_stages=24, turns="none").fit(create_dataset(1)), [get_box(7)])
    assert "one image only" in caplog.text


def test_unusable_boxes_are_logged_by_file_and_skipped(caplog):
    invalid = [
        create_named_sample(f"{reason}.png", draw_flat_image([get_box(3)]), [get_box(3), box])
        for reason, box in UNUSABLE_BOXES.items()
    ]
    data = sc.Dataset([*create_dataset(6), *invalid])
    assert detects_all(sc.CascadeDetector(**FAST_PARAMETERS).fit(data), [get_box(8)])
    for reason, entry, line in zip(UNUSABLE_BOXES, audit_dataset(data)["unreachable"], caplog.messages, strict=True):
        assert (entry["sample"], entry["box"]) == (f"{reason}.png", UNUSABLE_BOXES[reason])
        assert reason in entry["reason"]
        assert line.startswith(f"{reason}.png")
        assert entry["reason"] in line


def test_class_without_usable_boxes_is_dropped():
    rail = create_sample(draw_flat_image([]), [UNUSABLE_BOXES["as long as wide"]], class_id=[1])
    assert sc.CascadeDetector(**FAST_PARAMETERS).fit(
        sc.Dataset([*create_dataset(3), rail], ("cone", "rail"))
    ).class_names_ == ("cone",)


@pytest.mark.parametrize("xyxy", [[], *([box] for box in UNUSABLE_BOXES.values())], ids=["none", *UNUSABLE_BOXES])
def test_dataset_without_usable_boxes_is_rejected(xyxy):
    with pytest.raises(sc.InputError, match="no usable box"):
        sc.CascadeDetector().fit(sc.Dataset([create_sample(draw_flat_image([]), xyxy)]))


def test_unlabelled_frames_are_skipped_and_empty_frames_are_loaded():
    clip = Clip([draw_flat_image([get_box(k)] if k < 9 else []) for k in range(10)], fps=25)
    samples = [
        sc.Sample(f"frame {k + 1}", sc.Detections([get_box(k)] if k < 9 else []), frame=k + 1) for k in (1, 5, 9)
    ]
    loaded = TrainingSet.read([sc.Dataset(samples, video=clip)]).images
    assert [len(labelled.labels) for labelled in loaded] == [1, 1, 0]
    for labelled, k in zip(loaded, (1, 5, 9), strict=True):
        np.testing.assert_array_equal(labelled.image, clip[k].image)


def test_ignored_boxes_are_neither_positives_nor_negatives_and_are_not_scored():
    """Most orange discs lie in an ignored region, and the blue ones, unlike any object, have ignored boxes."""
    corners = [(170 + 34 * (k % 3), 8 + 36 * (k // 3)) for k in range(9)]
    crowd = [[x, y, x + 28, y + 28] for x, y in corners]
    blue = [290, 40, 318, 68]
    samples = []
    for k in range(8):
        image = draw_flat_image([get_box(k), *crowd, blue], [ORANGE] * 10 + [BLUE], (340, 120))
        samples.append(create_sample(image, [get_box(k), [162, 0, 275, 120], blue], ignore=[False, True, True]))
    data = sc.Dataset(samples)
    detector = sc.CascadeDetector(**FAST_PARAMETERS).fit(data)
    assert detects_all(detector, crowd, size=(340, 120))
    assert detector.model_.classes[0].geometry.size_prior.max_scale == 28
    scores = sc.evaluate(detector, data)
    assert (scores.tp, scores.fp, scores.fn) == (8, 0, 0)


def test_negative_samplers_exclude_ignored_regions():
    region = np.array([[60.0, 0, 160, 120]])
    rng = np.random.default_rng(0)
    labelled = LabelledImage(draw_flat_image([]), sc.Detections([get_box(0), *region], ignore=[False, True]))
    size_prior = SizePrior.fit(labelled.get_objects(0), 4, include_rotated=False)
    xyxy = np.tile(rng.uniform(0, 120, (500, 2)), 2) + np.array([0, 0, 28, 28])
    accepted = AcceptedWindows(xyxy, rng.random(500), 0, 0)
    assert labelled.get_objects(0).tolist() == [get_box(0)]
    for windows in (
        sampling.sample_background(labelled, 0, size_prior, 300, rng),
        sampling.sample_easy_negatives(labelled, 0, size_prior, 300, rng),
        sampling.select_hard_negatives(labelled, 0, accepted, 300, rng),
    ):
        assert len(windows) > 5
        assert (boxes.compute_intersections(windows, region)[:, 0] <= 0.5 * boxes.compute_areas(windows)).all()
        assert boxes.compute_iou(windows, labelled.get_objects(0)).max() < 0.5


@pytest.mark.parametrize("channels", CHANNEL_SETS)
def test_window_and_pool_do_not_grow_with_the_object(channels):
    assert geometry.choose_windows(channels, 4000, 0) == geometry.choose_windows(channels, 200, 0)
    window, _ = geometry.choose_windows(channels, 4000, np.log(12))
    assert len(build_feature_pool(channels, window, True, np.random.default_rng(0), 500)) <= 500


def test_images_with_large_objects_are_downsampled():
    large = [np.multiply([get_box(k)], 12) for k in range(5)]
    data = sc.Dataset([create_sample(draw_flat_image(box, size=(1920, 1440)), box) for box in large])
    assert TrainingSet.read([data]).images[0].image.shape[0] <= 1440 / 8
    assert detects_all(
        sc.CascadeDetector(**FAST_PARAMETERS).fit(data), np.multiply([get_box(7)], 12), size=(1920, 1440)
    )


def test_images_over_the_memory_limit_are_subsampled_evenly(monkeypatch, caplog):
    monkeypatch.setattr(images, "MAX_BYTES", 6 * draw_flat_image([]).nbytes)
    with caplog.at_level(logging.INFO, "sitecascade"):
        kept = TrainingSet.read([create_dataset(10)]).images
    assert len(kept) == 6
    lefts = [get_box(k)[0] for k in range(10)]
    indices = [lefts.index(labelled.labels.xyxy[0, 0]) for labelled in kept]
    assert set(np.diff([-1, *indices, 10])) <= {1, 2}
    assert f"using {len(kept)} of the 10" in caplog.text


def test_classes_of_several_sets_are_matched_by_name():
    blue = [create_sample(draw_flat_image([get_box(k)], [BLUE]), [get_box(k)], class_id=[1]) for k in range(5)]
    sets = [replace(create_dataset(5), class_names=("cone",)), sc.Dataset(blue, ("cone", "drum"))]
    detector = sc.CascadeDetector(**FAST_PARAMETERS).fit(sets)
    detections = detector(draw_flat_image([get_box(0), get_box(8)], [BLUE, ORANGE]))
    left_to_right = np.argsort(detections.xyxy[:, 0])
    assert [detector.class_names_[k] for k in detections.class_id[left_to_right]] == ["drum", "cone"]


@pytest.mark.parametrize(
    "parameters",
    [{"n_stages": 0}, {"n_stages": 1.5}, {"depth": 7}, {"channels": "rgb"}, {"precision": 95}, {"turns": True}],
    ids=str,
)
def test_invalid_parameter_is_rejected_before_any_image_is_read(parameters):
    unread = sc.Sample("a.png", sc.Detections([get_box(0)]), read=lambda: pytest.fail("an image was read"))
    with pytest.raises(sc.InputError, match=f"{next(iter(parameters))} must be"):
        sc.CascadeDetector(**parameters).fit(sc.Dataset([unread]))


def test_interrupted_fit_keeps_the_previous_model(paper_model):
    def interrupt(step, *_):
        if step == "training":
            raise KeyboardInterrupt

    detector = sc.load_detector(paper_model)
    model = detector.model_
    with pytest.raises(KeyboardInterrupt):
        detector.fit(create_dataset(3), interrupt)
    assert detector.model_ is model


def load_arrays(path):
    with np.load(path) as arrays:
        return {name: arrays[name].tobytes() for name in arrays}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_model_does_not_depend_on_the_thread_count(preset, site_data, request, tmp_path):
    stored = request.getfixturevalue(f"{preset}_model")  # trained on one thread
    sc.load_detector(stored).set_params(n_jobs=5).fit(site_data.every(6)).save(tmp_path / "retrained.npz")
    assert load_arrays(tmp_path / "retrained.npz") == load_arrays(stored)


def test_model_depends_on_the_seed():
    first, second = (
        sc.CascadeDetector(**FAST_PARAMETERS, random_state=seed).fit(create_dataset(3)).model_ for seed in (0, 1)
    )
    assert not np.array_equal(*(model.classes[0].heads[0].cascade.features for model in (first, second)))


def test_single_stage_model_applies_the_static_penalty_to_the_first_frame():
    detector = sc.CascadeDetector(**FAST_PARAMETERS).fit(create_dataset(10))
    image = draw_flat_image([get_box(3)])
    image_confidence = detector(image).confidence[0]
    video_confidence = sc.Pipeline(detector).update(image).detections.confidence[0]
    assert logit(image_confidence) - logit(video_confidence) == pytest.approx(2, abs=0.05)
