"""OpenCV's LBP cascade as a peer on pets. `opencv_traincascade` trains it once, from the same 27 frames."""

import subprocess
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support.common import install_conda_peer
from benchmarks.support.datasets import Unavailable, get_cached_directory
from sitecascade.core import boxes
from sitecascade.core.downsampling import downsample_2x

WINDOW_SIZE = np.array([16, 40])
CONTEXT_FACTOR = 1.1  # window height over person height
JITTER_COUNT = 4
TRAINING_FLAGS = "-featureType LBP -numStages 29 -numNeg 1000 -minHitRate 0.997 -acceptanceRatioBreakValue 2e-5"


class LbpDetector:
    """Scans the labelled size range at a scale step of 1.1. Confidence increases with the number of grouped windows."""

    def __init__(self, train: sc.Dataset) -> None:
        if not hasattr(cv2, "CascadeClassifier"):
            raise Unavailable("this build of OpenCV has no CascadeClassifier")
        directory = get_cached_directory("lbp-pets", lambda output_directory: _train_cascade(train, output_directory))
        self._cascade = cv2.CascadeClassifier(str(directory / "cascade.xml"))
        widths, heights = boxes.get_sizes(np.vstack([sample.labels.xyxy for sample in train])).T
        self._aspect = np.median(widths / heights)
        zoom_range = np.quantile(heights, [0.02, 1]) * CONTEXT_FACTOR / WINDOW_SIZE[1]
        self._min_size, self._max_size = np.outer(zoom_range, WINDOW_SIZE)

    def __call__(self, image: np.ndarray) -> sc.Detections:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        downsampling = 1
        accepted = []
        # From twice the window size, OpenCV evaluates four times as many positions. Scanning by octave avoids that.
        while (WINDOW_SIZE * downsampling <= self._max_size).all():
            min_size = (self._min_size / downsampling).astype(int)
            max_size = np.minimum(self._max_size / downsampling, 2 * WINDOW_SIZE - 1).astype(int)
            xywh = self._cascade.detectMultiScale(grey, 1.1, 0, 0, min_size, max_size)
            accepted += (np.reshape(xywh, (-1, 4)) * downsampling).tolist()
            grey = downsample_2x(grey)
            downsampling *= 2
        xywh, group_sizes = cv2.groupRectangles(accepted * 2, 1, 0.2)  # duplicated, so that a single window is kept
        windows = boxes.from_xywh(np.reshape(xywh, (-1, 4)))
        sizes = boxes.get_sizes(windows)[:, 1:] / CONTEXT_FACTOR * (self._aspect, 1)
        return sc.Detections(boxes.from_centres(boxes.get_centres(windows), sizes), 1 - 1 / np.ravel(group_sizes))


def _train_cascade(train: sc.Dataset, output_directory: Path) -> None:
    bin_directory = install_conda_peer("traincascade", "libopencv=3.4.9")
    if bin_directory is None:
        raise Unavailable("opencv_traincascade cannot be installed")
    count = _write_samples(train, output_directory)
    common = f"-vec people.vec -w {WINDOW_SIZE[0]} -h {WINDOW_SIZE[1]}"
    for program, arguments in {
        "opencv_createsamples": f"-info info.dat -num {count} {common}",
        "opencv_traincascade": f"-data . -bg bg.txt -numPos {int(0.85 * count)} {common} {TRAINING_FLAGS}",
    }.items():
        with (output_directory / f"{program}.log").open("w") as log:
            subprocess.run([bin_directory / program, *arguments.split()], cwd=output_directory, stdout=log, check=True)
    for path in output_directory.glob("*.pgm"):
        path.unlink()


def _write_samples(train: sc.Dataset, output_directory: Path) -> int:
    """Write jittered and flipped positives and return their count.

    The negatives are the frames with their people erased, and the frames flipped vertically.
    """
    rng = np.random.default_rng(0)
    positive_lines = []
    negative_names = []
    positive_count = 0
    frames = [(sample.labels.xyxy, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)) for sample, image in train.images()]
    background = np.median([grey for _, grey in frames], axis=0).astype(np.uint8)
    for number, (xyxy, grey) in enumerate(frames):
        height, width = grey.shape
        erased = grey.copy()
        for left, top, right, bottom in np.maximum(xyxy, 0).astype(int):
            erased[top:bottom, left:right] = background[top:bottom, left:right]
        for name, image in ((f"erased-{number}.pgm", erased), (f"upside-down-{number}.pgm", grey[::-1])):
            negative_names.append(name)
            cv2.imwrite(str(output_directory / name), image)
        flipped = xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
        for name, image, people in ((f"{number}.pgm", grey, xyxy), (f"flipped-{number}.pgm", grey[:, ::-1], flipped)):
            cv2.imwrite(str(output_directory / name), image)
            people = np.repeat(people, JITTER_COUNT, axis=0)
            heights = boxes.get_sizes(people)[:, 1:] * CONTEXT_FACTOR * rng.uniform(0.95, 1.05, (len(people), 1))
            centres = boxes.get_centres(people) + heights * rng.uniform(-0.025, 0.025, (len(people), 2))
            windows = boxes.from_centres(centres, heights * WINDOW_SIZE / WINDOW_SIZE[1]).round()
            windows = boxes.to_xywh(windows[(boxes.clip_boxes(windows, width, height) == windows).all(axis=1)])
            positive_lines.append(" ".join(map(str, [name, len(windows), *windows.astype(int).ravel()])))
            positive_count += len(windows)
    (output_directory / "info.dat").write_text("\n".join(rng.permutation(positive_lines)) + "\n")
    (output_directory / "bg.txt").write_text("\n".join(negative_names) + "\n")
    return positive_count
