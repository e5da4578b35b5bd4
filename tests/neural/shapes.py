"""A few synthetic images of two classes, and networks small enough to learn them in seconds."""

import cv2
import numpy as np

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.neural.detector import NeuralDetector

ARCHITECTURES = ("ssd512", "fssd512", "yolov3")
COLOURS = {"red": (30, 30, 230), "blue": (230, 120, 20)}


def create_shapes(count=4, seed=0):
    random = np.random.default_rng(seed)
    samples = []
    for index in range(count):
        image = random.integers(60, 120, (96, 128, 3), np.uint8)
        corners = random.integers(4, (24, 50), (2, 2)) + random.permutation([[0, 0], [64, 0]])
        xyxy = np.hstack([corners, corners + random.integers(28, 40, (2, 2))])
        for box, colour in zip(xyxy, COLOURS.values(), strict=True):
            cv2.rectangle(image, box[:2], box[2:] - 1, colour, -1)
        samples.append(Sample(f"{index}.png", Detections(xyxy, class_id=[0, 1]), size=(128, 96), read=image.copy))
    return Dataset(samples, tuple(COLOURS))


def create_tiny_detector(arch="yolov3", backbone="test_resnet", **settings):
    defaults = {"weights": None, "input_size": 96, "batch_size": 4, "device": "cpu", "n_jobs": 1}
    return NeuralDetector(arch, backbone, **(defaults | settings))
