"""UIUC cars: the training patches, the two test sets and the data set's own matching criterion."""

import re
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support.datasets import Split, get_data_directory, hold_out_fifth
from sitecascade.core import boxes

PATCH_WIDTH, PATCH_HEIGHT = 100, 40
_MOSAIC_COLUMNS, _MOSAIC_ROWS = 3, 5
_TOLERANCE_FRACTIONS = 0.25, 0.1, 0.25  # of the true width, for centre x, centre y and width


def load_uiuc_split(data: Path, validation: bool) -> Split:
    """Return a single-scale and a multi-scale set to score; for `validation`, mosaics of held-out patches."""
    directory = get_data_directory(data, "uiuc-cars")
    train = sc.load_patches(directory / "pos", directory / "neg")
    if validation:
        train, held_out = hold_out_fifth(train)
        scored = [create_mosaics(held_out), create_mosaics(held_out, zoom_range=(0.9, 2.0))]
    else:
        scored = [
            _load_test_set(directory / f"TestImages{suffix}", directory / f"trueLocations{suffix}.txt")
            for suffix in ("", "_Scale")
        ]
    return Split("uiuc", [train], scored)


def _load_test_set(image_directory: Path, label_path: Path) -> sc.Dataset:
    samples = []
    for number, cars in re.findall(r"(\d+):(.*)", label_path.read_text()):
        positions = [[*map(int, car.split(",")), PATCH_WIDTH][:3] for car in re.findall(r"\((.*?)\)", cars)]
        xyxy = [[left, top, left + width, top + width * PATCH_HEIGHT / PATCH_WIDTH] for top, left, width in positions]
        (path,) = image_directory.glob(f"test-{number}.*")
        samples.append(sc.Sample(path.name, sc.Detections(xyxy), path=path, read=partial(sc.read_image, path)))
    return sc.Dataset(samples)


def create_mosaics(
    patches: sc.Dataset, zoom_range: tuple[float, float] = (1, 1), step_pixels: int = PATCH_WIDTH
) -> sc.Dataset:
    """Tile shuffled `patches` into images, `step_pixels` apart horizontally, and resize each by a random zoom."""
    rng = np.random.default_rng(0)
    patch_count = _MOSAIC_COLUMNS * _MOSAIC_ROWS
    order = rng.permutation(len(patches))
    samples = []
    for number, selected in enumerate(order[: len(order) // patch_count * patch_count].reshape(-1, patch_count)):
        canvas = np.zeros((_MOSAIC_ROWS * PATCH_HEIGHT, _MOSAIC_COLUMNS * PATCH_WIDTH, 3), np.uint8)
        cars = []
        for index, (sample, patch) in enumerate(patches[selected].images()):
            left = index % _MOSAIC_COLUMNS * step_pixels
            top = index // _MOSAIC_COLUMNS * PATCH_HEIGHT
            canvas[top : top + PATCH_HEIGHT, left : left + PATCH_WIDTH] = patch
            cars += [[left, top, left + PATCH_WIDTH, top + PATCH_HEIGHT]] * len(sample.labels)
        zoom = rng.uniform(*zoom_range)
        image = cv2.resize(canvas, None, fx=zoom, fy=zoom)
        samples.append(sc.Sample(f"mosaic-{number}", sc.Detections(np.multiply(cars, zoom)), read=image.copy))
    return sc.Dataset(samples)


def compute_equal_error_recall(truth: sc.Dataset, predictions: sc.Dataset) -> float:
    """Return the recall at which precision equals it, which is where as many boxes are kept as there are cars."""
    confidences = []
    is_true_positive = []
    for expected, predicted in zip(truth, predictions, strict=True):
        cars = expected.labels.xyxy
        detections = predicted.labels
        widths = boxes.get_sizes(cars)[:, :1]
        is_unmatched = np.ones(len(cars), bool)
        for index in np.argsort(-detections.confidence, kind="stable"):
            box = detections.xyxy[index]
            errors = np.c_[boxes.get_centres(box) - boxes.get_centres(cars), boxes.get_sizes(box)[0] - widths]
            distances = np.where(is_unmatched, ((errors / (widths * _TOLERANCE_FRACTIONS)) ** 2).sum(axis=1), np.inf)
            confidences.append(detections.confidence[index])
            is_true_positive.append(distances.min(initial=np.inf) <= 1)
            if is_true_positive[-1]:
                is_unmatched[distances.argmin()] = False
    car_count = sum(len(sample.labels) for sample in truth)
    kept = np.lexsort((is_true_positive, -np.array(confidences)))[:car_count]  # false positives win ties
    return float(np.array(is_true_positive)[kept].sum() / car_count)
