"""A sample of labelled images with their motion evidence, from which validation patches are extracted."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.cascade.model.size_prior import select_finest_octave
from sitecascade.core.dataset import UNNAMED_CLASS, Dataset
from sitecascade.core.detections import Detections
from sitecascade.features.pyramid import Pyramid
from sitecascade.search.config import SEARCH
from sitecascade.search.folds import mask_samples_with_objects
from sitecascade.tracking.motion.frame_history import is_time_lapse, replay_time_lapse
from sitecascade.tracking.motion.front_end import MotionFrontEnd

_MAX_LABEL_AGE_SECONDS = 2.0  # up to which the labels of an earlier frame replace tracks


@dataclass(frozen=True, eq=False)
class ValidationImage:
    """An image and its labels. A video frame also has `motion`, the input of `Pyramid.set_motion`."""

    image: np.ndarray
    labels: Detections
    motion: np.ndarray | None = None

    def create_pyramid(self, channels: str, octave: int, uses_motion: bool) -> Pyramid:
        """Create the pyramid for a model whose finest octave is `octave`."""
        pyramid = Pyramid(self.image, channels)
        pyramid.set_finest_octave(octave)
        if uses_motion and self.motion is not None:
            size = pyramid.get_image(pyramid.finest + 1).shape[1::-1]
            pyramid.set_motion(cv2.resize(self.motion, size, interpolation=cv2.INTER_AREA))
        return pyramid


def load_validation_images(
    sets: Sequence[Dataset],
    class_names: Sequence[str],
    min_scale: float,
    uses_history: bool = False,
    count: int | None = None,
) -> list[ValidationImage]:
    """Return up to `count` evenly spread images, or none if no image has a box of `class_names`.

    `min_scale`, in pixels, and `uses_history` are those of the model that the motion evidence is for.
    """
    sets = [match_classes(data, class_names) for data in sets if len(data)]
    if not any(mask_samples_with_objects(data).any() for data in sets):
        return []
    affordable_count = SEARCH.max_image_pixels // max(map(count_pixels, sets))
    count = count or int(np.clip(affordable_count, SEARCH.min_image_count, SEARCH.max_image_count))
    is_selected = select_evenly(np.concatenate([mask_samples_with_objects(data) for data in sets]), count)
    images: list[ValidationImage] = []
    for data, mask in zip(sets, np.split(is_selected, np.cumsum(list(map(len, sets)))), strict=False):
        if data.video is None or is_time_lapse(data) != uses_history:
            images += [ValidationImage(image, sample.labels) for sample, image in data[mask].images()]
        elif uses_history:
            frames = replay_time_lapse(data[mask], select_finest_octave(min_scale))
            images += [ValidationImage(image, sample.labels, change) for sample, image, change in frames]
        else:
            images += _replay_video(data, data[mask], min_scale)
    return images


def match_classes(data: Dataset, names: Sequence[str]) -> Dataset:
    """Renumber the classes of `data` to `names`. They pair by name, and an unnamed one pairs with any single class."""
    if len(names) == 1 and (UNNAMED_CLASS,) in (tuple(names), data.class_names):
        return data.as_one_class(names[0])
    new_ids = [names.index(name) if name in names else -1 for name in data.class_names]
    return data.remap_classes(new_ids, names, keep_ignored=True)


def count_pixels(data: Dataset) -> int:
    """Return the pixel count of the first image of `data`."""
    if data[0].size:
        return data[0].size[0] * data[0].size[1]
    image = next(iter(data.video)).image if data.video else next(data.images())[1]
    return image.shape[0] * image.shape[1]


def select_evenly(has_objects: np.ndarray, count: int) -> np.ndarray:
    """Return a mask of `count` evenly spread images, at least half of them with objects if there are that many."""
    object_image_count = min(max(round(count * has_objects.mean()), (count + 1) // 2), has_objects.sum())
    is_selected = np.zeros(len(has_objects), bool)
    for mask, requested_count in ((has_objects, object_image_count), (~has_objects, count - object_image_count)):
        indices = np.flatnonzero(mask)
        if size := min(requested_count, len(indices)):
            is_selected[indices[(2 * np.arange(size) + 1) * len(indices) // (2 * size)]] = True
    return is_selected


def _replay_video(data: Dataset, selected: Dataset, min_scale: float) -> Iterator[ValidationImage]:
    """Yield the `selected` frames. Tracks would differ by model, so the labels of earlier frames replace them."""
    assert data.video is not None
    fps = data.video.fps
    labels = {sample.frame or 0: sample.labels for sample in data}
    numbers = sorted(labels)

    def predict_boxes(frame_number: int, _: int) -> np.ndarray:
        index = bisect_left(numbers, frame_number) - 1
        is_recent = index >= 0 and (frame_number - numbers[index]) / fps < _MAX_LABEL_AGE_SECONDS
        return labels[numbers[index]].xyxy if is_recent else np.empty((0, 4))

    front_end = MotionFrontEnd(min_scale, select_finest_octave(min_scale))
    for sample, image, motion in front_end.replay_video(selected, predict_boxes):
        yield ValidationImage(image, sample.labels, motion.difference if motion.has_background else None)
