"""Measure the cost of camera motion: track pets as it is, and with a smooth motion of 15 px and 0.5 degrees.

The detector is trained on the first third of the original video. Tracks are mapped back by the true transform and
scored on the last third. Moving frames are warped from the same video, with reflected borders.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.support.common import create_argument_parser, pin_to_cores, print_table
from sitecascade import CascadeDetector, Dataset, Pipeline, Sample, load_dataset, load_detector, score
from sitecascade.core.detector import Detector
from sitecascade.tracking.camera.estimator import SwayEstimator
from sitecascade.tracking.camera.reference_view import map_to_reference

FPS = 7


class TimedSwayEstimator(SwayEstimator):
    seconds = 0.0

    def update(self, image: np.ndarray) -> np.ndarray | None:
        start = time.perf_counter()
        camera = super().update(image)
        self.seconds += time.perf_counter() - start
        return camera


def compute_true_transform(seconds: float, size: tuple[int, int]) -> np.ndarray:
    """Return the 2x3 transform at `seconds`, with periods of 4 s in x, 5.3 s in y and 6.1 s in rotation."""
    shift_x, shift_y, rotation = np.sin(2 * np.pi * seconds / np.array([4, 5.3, 6.1]))
    affine = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 0.5 * rotation, 1)
    affine[:, 2] += 15 * shift_x, 15 * shift_y
    return affine


def measure_tracking(detector: Detector, data: Dataset, is_moving: bool, test_frames: tuple[int, int]) -> Iterator[str]:
    pipeline = Pipeline(detector, FPS)
    estimator = TimedSwayEstimator()
    pipeline._camera_motion_estimator = estimator
    samples = []
    errors = []
    seconds = 0.0
    for _, frame in data.between(1, test_frames[1]).frames():
        width, height = size = frame.image.shape[1::-1]
        truth = compute_true_transform(frame.time * is_moving, size)
        image = cv2.warpAffine(frame.image, truth, size, borderMode=cv2.BORDER_REFLECT) if is_moving else frame.image
        start = time.perf_counter()
        result = pipeline.update(image, frame.time)
        seconds += time.perf_counter() - start
        samples.append(Sample(f"frame {frame.number}", map_to_reference(result.tracks, truth), frame.number))
        error = truth - (np.eye(2, 3) if result.camera is None else result.camera)
        errors.append(np.hypot(*error @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]).max())
    scores = score(data, Dataset(samples), frames=test_frames).tracking
    yield from (f"{100 * scores.mota:.1f}", f"{100 * scores.idf1:.1f}", f"{np.median(errors):.2f}")
    yield from (f"{1000 * total / len(samples):.2f}" for total in (seconds, estimator.seconds))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--model", type=Path, help="a model of pets, to save training one")
    parser.add_argument("--tuning", action="store_true", help="score the second third")
    arguments = parser.parse_args()
    data = load_dataset(arguments.data / "pets", fps=FPS)
    if arguments.model:
        detector = load_detector(arguments.model)
    else:
        detector = CascadeDetector(random_state=0).fit(data.between(1, 265).every(10))
    test_frames = (266, 530) if arguments.tuning else (531, 795)
    with pin_to_cores():
        list(measure_tracking(detector, data, True, (1, 30)))  # loads the kernels
        rows = [
            [name, *measure_tracking(detector, data, name == "moving", test_frames)] for name in ("static", "moving")
        ]
    print_table(
        ["camera", "MOTA", "IDF1", "error at the worst corner (px)", "ms a frame", "of which camera motion"], rows
    )


if __name__ == "__main__":
    main()
