import numpy as np
import pytest

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.video import read_video
from sitecascade.labelling.pseudo_labels import PseudoLabelConfig, filter_detections
from sitecascade.labelling.teacher import label_with_teacher
from tests import media
from tests.cli.commands import run

LONG_CLIP_FPS = 0.2  # at which `moving_clip` lasts five minutes


@pytest.fixture
def moving_clip(tmp_path):
    """One red square moves along the top; another never moves."""
    images = np.full((60, 120, 160, 3), 110, np.uint8)
    images[:, 80:104, 20:44] = (20, 20, 220)
    for index, image in enumerate(images):
        image[20:44, 2 * index : 2 * index + 24] = (20, 20, 220)
        image[28:36, 2 * index + 8 : 2 * index + 16] = 255
    return media.encode(tmp_path / "moving.mp4", list(images))


def test_moving_boxes_become_objects_and_static_ones_background(moving_clip):
    data = label_with_teacher(read_video(moving_clip, LONG_CLIP_FPS), media.RedDetector(), tiles=None, frame_count=20)
    assert (len(data), data.class_names) == (20, ("square",))
    for sample in data:
        left = 2 * (sample.frame - 1)
        np.testing.assert_allclose(sample.labels.xyxy, [[left, 20, left + 24, 44]], atol=2)
        assert not sample.labels.ignore.any()


@pytest.mark.parametrize(("static_confidence", "expected_tops"), [(0.9, [20, 80]), (0.4, [20])])
def test_a_static_box_in_a_short_clip_is_an_object_only_if_confident(moving_clip, static_confidence, expected_tops):
    def detect_squares(image):
        detections = media.RedDetector()(image)
        xyxy = detections.xyxy[detections.class_id == 0]
        return Detections(xyxy, np.where(xyxy[:, 1] > 60, static_confidence, 0.9))

    for sample in label_with_teacher(read_video(moving_clip), detect_squares, tiles=None, frame_count=20):
        assert sorted(sample.labels.xyxy[:, 1]) == pytest.approx(expected_tops, abs=2)
        assert not sample.labels.ignore.any()


def test_weak_unconfirmed_and_missed_boxes_are_ignore_regions():
    xyxy = np.array([[left, 0, left + 10, 20] for left in range(0, 100, 20)])
    detections = Detections(xyxy[:4], [0.9, 0.4, 0.9, 0.1])
    labels = filter_detections(detections, [Detections(xyxy[[0, 1, 4]])], np.zeros(4, bool), PseudoLabelConfig())
    assert labels.xyxy[:, 0].tolist() == [0, 20, 40, 80]
    assert labels.ignore.tolist() == [False, True, True, True]


def test_true_labels_override_the_teacher(moving_clip):
    truth = [Sample(f"frame {number}", Detections([[20, 80, 44, 104]]), number) for number in range(1, 21)]
    video = read_video(moving_clip, LONG_CLIP_FPS)
    data = label_with_teacher(Dataset(truth, ("worker",), video), media.RedDetector(), ["square"])
    assert data.class_names == ("worker",)
    assert all(sample.labels == truth[0].labels for sample in data[:20])
    assert len(data[-1].labels) == 2  # the labels show that the static square is an object


@pytest.mark.parametrize(("classes", "cause"), [(["corner"], "finds too little"), (["crane"], "no class named")])
def test_an_unusable_teacher_is_rejected(moving_clip, classes, cause):
    with pytest.raises(InputError, match=cause):
        label_with_teacher(read_video(moving_clip, LONG_CLIP_FPS), media.RedDetector(), classes, tiles=None)


def test_train_fits_on_the_teachers_labels(moving_clip, monkeypatch, tmp_path):
    class FitCalled(Exception):
        pass

    def fit(detector, datasets, progress=None):
        raise FitCalled(datasets)

    monkeypatch.setattr(CascadeDetector, "fit", fit)
    flags = "--teacher", "red.npz", "--classes", "square", "--frames", "11-40"
    with pytest.raises(FitCalled) as raised:
        run("train", moving_clip, *flags, "-o", tmp_path / "model.npz")
    (data,) = raised.value.args[0]
    assert (data.class_names, [sample.frame for sample in data]) == (("square",), list(range(11, 41)))
