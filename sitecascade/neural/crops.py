"""Training batches: augmented crops at the network's input scale, mostly around an object.

The networks are fully convolutional, so crops train them as whole images would, without the cost of the background
between small objects.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.images import as_bgr
from sitecascade.core.letterbox import PADDING_LEVEL
from sitecascade.slicing.scales import compute_scales

logger = logging.getLogger(__name__)

_JPEG_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True)
class CropConfig:
    """Crop sampling and augmentation. Each `max_*_factor` f is sampled log-uniformly from 1 / f to f."""

    min_crop_pixels: int = 128
    object_size_quantile: float = 0.95  # of the objects' longer sides, which a crop must contain
    context_factor: float = 1.5  # crop size over that quantile
    size_range_quantiles: tuple[float, float] = (0.05, 0.95)
    object_crop_fraction: float = 0.75  # of a batch; the other crops are at random positions
    class_frequency_exponent: float = -0.5  # oversamples rare classes; -1 would overfit them
    max_padding_fraction: float = 1 / 8  # of a crop that may lie outside the image, like letterbox padding
    max_zoom_factor: float = 1.45  # covers inputs of 416 to 800 pixels for a network trained at 608
    max_stretch_factor: float = 1.1
    max_saturation_factor: float = 1.5
    max_exposure_factor: float = 1.35
    max_channel_gain_factor: float = 1.07
    max_offset_levels: float = 20


_CONFIG = CropConfig()


class Batch(NamedTuple):
    """Square BGR crops of shape (count, size, size, 3), uint8, and the labels of each."""

    images: np.ndarray
    labels: list[Detections]


class CropSource:
    """The images of `datasets`, resized to a longer side of `input_size` pixels and stored as JPEG to save memory.

    `overhead` adds vertical flips and 90° rotations to the augmentation. `objects` has the boxes of all images, in
    network input pixels.
    """

    def __init__(self, datasets: Sequence[Dataset], input_size: int, overhead: bool = False) -> None:
        self.overhead = overhead
        self._images: list[np.ndarray] = []
        self._labels: list[Detections] = []
        self.aspect_ratios: set[float] = set()
        for data in datasets:
            for sample, image in data.images():
                self._add_image(sample.name, as_bgr(image), sample.labels, input_size)
        objects = [labels[~labels.column("ignore")] for labels in self._labels]
        self.objects = Detections.merge(objects)
        self._image_indices = np.repeat(np.arange(len(objects)), list(map(len, objects)))
        weights = np.bincount(self.objects.class_id)[self.objects.class_id] ** _CONFIG.class_frequency_exponent
        self._object_probabilities = weights / (weights.sum() or 1)

    def _add_image(self, name: str, image: np.ndarray, labels: Detections, input_size: int) -> None:
        size = np.array(image.shape[1::-1])
        new_size = np.maximum(np.rint(size * input_size / size.max()), 1).astype(int)
        labels = labels.replace(xyxy=boxes.clip_boxes(labels.xyxy, *size) * np.tile(new_size / size, 2))
        is_valid = (boxes.get_sizes(labels.xyxy) >= 1).all(axis=1)
        if invalid_count := np.count_nonzero(~is_valid & ~labels.column("ignore")):
            logger.warning("%s: skipped %d boxes that are outside the image or under 1 pixel wide", name, invalid_count)
        self._images.append(cv2.imencode(".jpg", cv2.resize(image, new_size.tolist()), _JPEG_OPTIONS)[1])
        self._labels.append(labels[is_valid])
        self.aspect_ratios.add(float(size[0] / size[1]))

    def choose_crop_size(self, max_size: int) -> int:
        """Return a multiple of 32 pixels, at most `max_size`, that contains nearly every object with context."""
        object_size = np.quantile(boxes.get_sizes(self.objects.xyxy).max(axis=1), _CONFIG.object_size_quantile)
        crop_size = int(np.ceil(_CONFIG.context_factor * object_size / 32)) * 32
        return min(max(crop_size, _CONFIG.min_crop_pixels), max_size)

    def compute_object_size_range(self) -> tuple[float, float]:
        """Return the (min, max) sqrt(area) of the objects in input pixels, before augmentation and without outliers."""
        min_size, max_size = np.quantile(compute_scales(self.objects.xyxy), _CONFIG.size_range_quantiles).tolist()
        return min_size, max_size

    def sample_batch(self, count: int, crop_size: int, random: np.random.Generator) -> Batch:
        """Return `count` augmented crops of `crop_size` pixels."""
        object_crop_count = _CONFIG.object_crop_fraction * count
        crops = [self._sample_crop(crop_size, index < object_crop_count, random) for index in range(count)]
        return Batch(np.stack([image for image, _ in crops]), [labels for _, labels in crops])

    def _sample_crop(
        self, crop_size: int, around_object: bool, random: np.random.Generator
    ) -> tuple[np.ndarray, Detections]:
        object_index = random.choice(len(self.objects), p=self._object_probabilities) if around_object else None
        index = random.integers(len(self._images)) if object_index is None else self._image_indices[object_index]
        image = np.asarray(cv2.imdecode(self._images[index], cv2.IMREAD_COLOR))
        zoom = _CONFIG.max_zoom_factor ** random.uniform(-1, 1) * _CONFIG.max_stretch_factor ** random.uniform(-1, 1, 2)
        excess = np.array(image.shape[1::-1]) * zoom - crop_size
        padding = crop_size * _CONFIG.max_padding_fraction
        low, high = np.minimum(excess, 0) - padding, np.maximum(excess, 0) + padding
        if object_index is not None:
            box = self.objects.xyxy[object_index] * np.tile(zoom, 2)
            low, high = np.clip(np.sort([box[2:] - crop_size, box[:2]], axis=0), low, high)
        corner = np.rint(random.uniform(low, high))

        shift = (zoom - 1) / 2 - corner  # OpenCV's coordinates refer to pixel centres, boxes to pixel corners
        matrix = np.column_stack([np.diag(zoom), shift])
        crop = cv2.warpAffine(
            _jitter_colour(image, random), matrix, (crop_size, crop_size), borderValue=(PADDING_LEVEL,) * 3
        )
        labels = _crop_labels(self._labels[index], zoom, corner, crop_size)
        return _flip_crop(crop, labels, *(random.random(3) < (0.5, 0.5 * self.overhead, 0.5 * self.overhead)))


def _crop_labels(labels: Detections, zoom: np.ndarray, corner: np.ndarray, crop_size: int) -> Detections:
    """Return the labels of a crop. A visible object whose centre is outside the crop becomes an ignore region."""
    xyxy = labels.xyxy * np.tile(zoom, 2) - np.tile(corner, 2)
    centres = boxes.get_centres(xyxy)
    clipped = boxes.clip_boxes(xyxy, crop_size, crop_size)
    is_inside = ((centres >= 0) & (centres < crop_size)).all(axis=1)
    return labels.replace(xyxy=clipped, ignore=labels.column("ignore") | ~is_inside)[boxes.compute_areas(clipped) > 0]


def _flip_crop(
    crop: np.ndarray, labels: Detections, horizontal: bool, vertical: bool, transpose: bool
) -> tuple[np.ndarray, Detections]:
    xyxy = labels.xyxy.copy()
    if horizontal:
        crop = crop[:, ::-1]
        xyxy[:, [0, 2]] = len(crop) - xyxy[:, [2, 0]]
    if vertical:
        crop = crop[::-1]
        xyxy[:, [1, 3]] = len(crop) - xyxy[:, [3, 1]]
    if transpose:
        crop = crop.swapaxes(0, 1)
        xyxy = xyxy[:, [1, 0, 3, 2]]
    return crop, labels.replace(xyxy=xyxy)


def _jitter_colour(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Jitter saturation, exposure, white balance and black level, but not hue, which identifies vests and machines."""
    saturation = _CONFIG.max_saturation_factor ** random.uniform(-1, 1)
    exposure = _CONFIG.max_exposure_factor ** random.uniform(-1, 1)
    gain = exposure * _CONFIG.max_channel_gain_factor ** random.uniform(-1, 1, (3, 1))
    colour_matrix = gain * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = random.uniform(-_CONFIG.max_offset_levels, _CONFIG.max_offset_levels)
    return cv2.transform(image, np.column_stack([colour_matrix, np.full(3, offset)]))
