"""Unlabelled time-lapse frames as a source of negatives: what has not changed since an earlier frame is no object."""

from dataclasses import replace

import cv2
import numpy as np

from sitecascade.cascade.training.config import UNLABELLED_FRAMES
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections


class UnlabelledSample(Sample):
    """A frame whose objects are unknown."""


def add_unlabelled_frames(dataset: Dataset) -> Dataset:
    """Add evenly spaced frames from between the first and the last labelled one."""
    labelled = {sample.frame or 0 for sample in dataset}
    numbers = [number for number in range(min(labelled, default=0), max(labelled, default=0)) if number not in labelled]
    numbers = numbers[:: len(numbers) // (UNLABELLED_FRAMES.max_count + 1) + 1]
    samples = [*dataset, *(UnlabelledSample(f"frame {number}", Detections(), number) for number in numbers)]
    return replace(dataset, samples=sorted(samples, key=lambda sample: sample.frame or 0))


def find_changed_boxes(change: np.ndarray, min_scale: float) -> np.ndarray:
    """Return (n, 4) overlapping boxes that cover every object that may be new; all in pixels of `change`."""
    object_pixels = max(round(min_scale), 1)
    step = UNLABELLED_FRAMES.tile_scales * object_pixels
    pooled = cv2.blur(change.sum(axis=2, dtype=np.float32), (object_pixels, object_pixels))
    tile_maxima = cv2.dilate(pooled, np.ones((step, step), np.uint8))[step // 2 :: step, step // 2 :: step]
    is_changed = tile_maxima > np.quantile(tile_maxima, UNLABELLED_FRAMES.unchanged_fraction)
    corners = step * np.argwhere(is_changed)[:, ::-1].astype(np.float64)
    return np.hstack([corners - object_pixels, corners + step + object_pixels])
