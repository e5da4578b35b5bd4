"""Time-lapse: change evidence, from the frame history to the pipeline."""

import cv2
import numpy as np
import pytest

import sitecascade as sc
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.cascade.training.sampling import compute_label_overlaps
from sitecascade.tracking.motion.frame_history import HISTORY, FrameHistory
from tests.cascade.training.discs import FAST, Clip, draw_discs, draw_texture, sample_boxes

FPS = 0.002


def relight(image, rng):
    """Apply a gain that varies smoothly over the image."""
    gain = cv2.resize(rng.uniform(0.5, 1.2, (2, 2)), image.shape[1::-1])
    return (image * gain[..., None]).clip(0, 255).astype(np.uint8)


def test_a_new_object_changes_and_illumination_and_a_camera_shift_do_not():
    rng = np.random.default_rng(0)
    scene = draw_texture(rng)
    history = FrameHistory()
    assert history.update(relight(scene, rng), 0) is None
    moved = np.roll(draw_discs(scene, [[100, 100, 112, 112]]), (5, -9), (0, 1))
    luma_change = history.update(relight(moved, rng), 600)[..., 1]
    assert luma_change[105:117, 91:103].mean() > 5 * luma_change[20:80, 20:-20].mean()


def test_an_object_that_stays_for_less_than_the_minimum_age_still_changes():
    scene = draw_texture(np.random.default_rng(0))
    history = FrameHistory()
    history.update(scene, 0)
    changes = [history.update(draw_discs(scene, [[100, 100, 112, 112]]), time) for time in (70, 80, 90, 140)]
    assert [bool(change[100:112, 100:112].mean() > 10) for change in changes] == [True, True, True, False]


def test_the_history_is_bounded():
    history = FrameHistory()
    for index in range(30):
        history.update(np.full((8, 8, 3), index, np.uint8), 600 * index)
    assert len(history._references) == HISTORY.reference_count + 1


@pytest.fixture(scope="module")
def time_lapse():
    """Labelled discs move between frames. Identical unlabelled ones stay for eight frames, like site clutter."""
    rng = np.random.default_rng(0)
    scene = draw_texture(rng)
    images = []
    samples = []
    for period in range(3):
        xyxy = sample_boxes(rng, 20)
        for index in range(8):
            objects = xyxy[4 + 2 * index : 6 + 2 * index]
            images.append(relight(draw_discs(scene, [*xyxy[:4], *objects]), rng))
            if index:
                samples.append(sc.Sample(str(len(images)), sc.Detections(objects), frame=8 * period + index + 1))
    return sc.Dataset(samples, video=Clip(images, FPS))


def test_change_evidence_separates_objects_from_identical_clutter(time_lapse, tmp_path):
    sc.CascadeDetector(**FAST).fit(time_lapse[:14]).save(tmp_path / "model.npz")
    detector = sc.load_detector(tmp_path / "model.npz")
    test = time_lapse[14:]
    images = [sc.Sample(sample.name, sample.labels, read=image.copy) for sample, image in test.images()]
    assert sc.evaluate(detector, test).ap > 0.9 > 0.7 > sc.evaluate(detector, sc.Dataset(images)).ap


def test_an_unlabelled_frame_gives_negatives_only_where_nothing_changed(time_lapse):
    (unlabelled,) = [image for image in TrainingSet.read([time_lapse[[1, 2, 4]]]).images if not image.is_labelled]
    assert np.isnan(compute_label_overlaps(unlabelled, 0, time_lapse[3].labels.xyxy)).all()
    windows = sample_boxes(np.random.default_rng(0), 20)
    assert not np.isnan(compute_label_overlaps(unlabelled, 0, windows)).all()


def test_a_model_of_continuous_video_treats_time_lapse_frames_as_images(default_detector, site_frames):
    pipeline = sc.Pipeline(default_detector, FPS)
    results = [pipeline.update(image).detections for image in site_frames[::6]]
    assert len(results[-1])
    assert results[1:] == [default_detector(image) for image in site_frames[6::6]]
