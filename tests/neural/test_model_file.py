"""Stored object sizes, and files of format 1.

The fixture is a checkpoint that release 0.1.0 wrote at step 90 of 100 on `create_shapes()`. Its convolution weights
were rounded and its optimiser moments set to constants, so that it compresses.
"""

import lzma
from pathlib import Path

import numpy as np
import pytest
import torch

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.neural.detector import NeuralDetector
from tests.neural.shapes import create_shapes, create_tiny_detector


@pytest.fixture
def format_1_path(tmp_path):
    path = tmp_path / "checkpoint.pt"
    path.write_bytes(lzma.decompress((Path(__file__).parent / "checkpoint_format_1.pt.xz").read_bytes()))
    assert torch.load(path, weights_only=True)["version"] == 1
    return path


def compute_expected_range():
    xyxy = Detections.merge([sample.labels for sample in create_shapes()]).xyxy
    return np.percentile(np.sqrt(boxes.compute_areas(xyxy)) * 96 / 128, [5, 95])


def test_format_1_gives_the_released_detections_before_and_after_saving(format_1_path):
    for _ in range(2):
        detector = NeuralDetector.load(format_1_path, "cpu")
        detections = detector.with_min_confidence(0.3)(create_shapes()[0].read())
        expected_xyxy = [[12.56, 32.12, 40.67, 52.38], [77.77, 8.41, 103.45, 35.63]]
        np.testing.assert_allclose(detections.xyxy, expected_xyxy, atol=0.02)
        np.testing.assert_allclose(detections.confidence, [0.792, 0.5445], atol=1e-3)
        assert [detector.class_names_[class_id] for class_id in detections.class_id] == ["blue", "red"]
        assert detector.object_size_range_ is None
        detector.save(format_1_path)


def test_resuming_format_1_adds_the_object_size_range(format_1_path):
    detector = create_tiny_detector("yolov3", "test_efficientnet", steps=91)
    detector.fit(create_shapes(), checkpoint=format_1_path, resume=True)
    assert [entry["step"] for entry in detector.history_[-2:]] == [90, 91]
    assert NeuralDetector.load(format_1_path, "cpu").object_size_range_ == pytest.approx(compute_expected_range())


def test_object_size_range_is_in_input_pixels_and_includes_tiles():
    detector = create_tiny_detector(steps=1).fit(create_shapes())
    assert detector.object_size_range_ == pytest.approx(compute_expected_range())
    assert detector.with_input_size(192).object_size_range_ == detector.object_size_range_
    tiled = create_tiny_detector(steps=1, tiles="2x2").fit(create_shapes())
    assert tiled.object_size_range_[1] > 1.5 * detector.object_size_range_[1]
