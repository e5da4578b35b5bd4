"""dlib's HOG + SVM, run by `benchmarks.baselines.hog` in a Python 3.12 environment: python -m ... JOB.json"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import dlib

from benchmarks.support.common import median_seconds, time_call

_THRESHOLD_OFFSET = -0.8  # keeps low-scoring boxes, for the whole precision-recall curve


def train_model(label_path: str, model_path: str, window_area: int, cost: float, timeout_seconds: float) -> float:
    """Write the model, and return the training time in seconds."""
    options = dlib.simple_object_detector_training_options()
    options.detection_window_size = window_area
    options.C = cost
    options.max_runtime_seconds = timeout_seconds
    options.add_left_right_image_flips = True
    options.num_threads = 1
    options.upsample_limit = 0
    train = partial(dlib.train_simple_object_detector, label_path, model_path, options)
    try:
        return time_call(train)
    except RuntimeError as error:  # the message lists the images that have a box which no window matches
        tree = ElementTree.parse(label_path)
        images = tree.getroot()[0]
        images[:] = [image for image in images if image.attrib["file"] not in str(error)]
        tree.write(label_path)
        return time_call(train)


def detect_objects(model_path: str, image_paths: list[str]) -> list[list[list[float]]]:
    """Return left, top, right, bottom and score of each box in each image."""
    detector = dlib.fhog_object_detector(model_path)
    runs = (detector.run(dlib.load_rgb_image(path), 0, _THRESHOLD_OFFSET) for path in image_paths)
    return [
        [[box.left(), box.top(), box.right() + 1, box.bottom() + 1, score] for box, score in zip(*run[:2], strict=True)]
        for run in runs
    ]


def time_detection(model_path: str, image_paths: list[str], repeats: int) -> float:
    """Return the seconds per image, in colour or in greyscale, whichever is faster."""
    detector = dlib.fhog_object_detector(model_path)

    def time_images(load_image: Callable[[str], Any]) -> float:
        images = [load_image(path) for path in image_paths]
        return median_seconds(lambda: [detector(image, 0) for image in images], repeats)

    return min(time_images(dlib.load_rgb_image), time_images(dlib.load_grayscale_image)) / len(image_paths)


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "train_model": train_model,
    "detect_objects": detect_objects,
    "time_detection": time_detection,
}

if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text())
    function = _FUNCTIONS[job.pop("function")]
    print(json.dumps(function(**job)))
