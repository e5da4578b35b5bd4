"""Labelled videos that are transformed or repeated during decoding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

import sitecascade as sc


@dataclass(frozen=True)
class GeneratedVideo:
    """A video of the images that `generate_images()` yields."""

    generate_images: Callable[[], Iterator[np.ndarray]]
    fps: float

    def __iter__(self) -> Iterator[sc.Frame]:
        return (sc.Frame(image, index + 1, index / self.fps) for index, image in enumerate(self.generate_images()))


def transform_dataset(
    data: sc.Dataset,
    transform_frame: Callable[[sc.Frame], np.ndarray],
    transform_boxes: Callable[[np.ndarray], np.ndarray] = lambda xyxy: xyxy,
) -> sc.Dataset:
    """Return `data` with `transform_frame` applied to each frame and `transform_boxes` to its (n, 4) boxes."""
    video = data.video
    assert video is not None
    samples = [
        replace(sample, labels=sample.labels.replace(xyxy=transform_boxes(sample.labels.xyxy)), size=None)
        for sample in data
    ]
    return replace(data, samples=samples, video=GeneratedVideo(lambda: map(transform_frame, video), video.fps))


def repeat_dataset(data: sc.Dataset, count: int = 1) -> sc.Dataset:
    """Return the frames from the first sample of `data` to the last, repeated `count` times and numbered from 1."""
    video = data.video
    first, last = data[0].frame, data[-1].frame
    assert video is not None and first and last

    def generate_images() -> Iterator[np.ndarray]:
        return (frame.image for _ in range(count) for frame in islice(video, first - 1, last))

    offsets = [repetition * (last - first + 1) + 1 - first for repetition in range(count)]
    samples = [replace(sample, frame=(sample.frame or 0) + offset) for offset in offsets for sample in data]
    return replace(data, samples=samples, video=GeneratedVideo(generate_images, video.fps))
