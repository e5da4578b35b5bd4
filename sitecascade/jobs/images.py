"""Parallel detection on a batch of images."""

import logging
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Sample
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector
from sitecascade.core.errors import InputError
from sitecascade.core.forking import fork_map
from sitecascade.core.parallel import resolve_job_count, thread_map

logger = logging.getLogger(__name__)

_MIN_FORK_IMAGE_COUNT = 16
_MIN_IMAGES_PER_PROCESS = 4


class ImageResult(NamedTuple):
    """The detections of one image, and its (width, height) in pixels."""

    detections: Detections
    size: tuple[int, int]


def detect_images(
    detector: Detector,
    samples: Sequence[Sample],
    n_jobs: int | None = None,
    draw: Callable[[int, np.ndarray, Detections], None] = lambda index, image, detections: None,
    *,
    may_fork: bool = False,
) -> Generator[ImageResult | InputError]:
    """Yield the result of each sample in order, or its error if the image cannot be read.

    Images are read on `n_jobs` threads. The detector and `draw` run on those threads if the detector has
    `thread_safe = True`, and otherwise on the calling thread. A process without other threads can pass `may_fork`,
    which is faster for a cascade.
    """
    indices = range(len(samples))
    worker_count = resolve_job_count(n_jobs) if len(samples) > 1 else 1

    def read_sample(index: int) -> np.ndarray | InputError:
        if (read := samples[index].read) is None:
            return InputError(f"{samples[index].name}: the labels come without this image")
        try:
            return read()
        except InputError as error:
            return error

    def detect_image(index: int, image: np.ndarray | InputError) -> ImageResult | InputError:
        if isinstance(image, InputError):
            return image
        detections = detector(image)
        draw(index, image, detections)
        return ImageResult(detections, (image.shape[1], image.shape[0]))

    def read_and_detect(index: int) -> ImageResult | InputError:
        return detect_image(index, read_sample(index))

    # The threads of a neural runtime do not survive a fork, and system libraries are fork-safe only on Linux.
    is_fork_safe = isinstance(getattr(detector, "detector", detector), CascadeDetector) and sys.platform == "linux"
    if may_fork and is_fork_safe and worker_count > 1 and len(samples) >= _MIN_FORK_IMAGE_COUNT:
        yield from fork_map(read_and_detect, len(samples), min(worker_count, len(samples) // _MIN_IMAGES_PER_PROCESS))
    elif getattr(detector, "thread_safe", False):
        yield from thread_map(read_and_detect, indices, worker_count)
    else:
        yield from map(detect_image, indices, thread_map(read_sample, indices, worker_count), strict=False)


def resolve_coco_ids(
    source: Path, split: str | None, samples: Sequence[Sample], class_names: Sequence[str]
) -> tuple[list[Sample], list[int] | None]:
    """If `source` is a COCO set of all `samples`, return them with its image ids, and each class's category id.

    Otherwise, return `samples` and `None`. A class without a category gets an unused id, which scoring omits.
    """
    from sitecascade.io.datasets import load_dataset
    from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS
    from sitecascade.metrics.classes import match_class_names

    data = None
    if all(sample.image_id is not None for sample in samples) or any(source.glob("*.json")):
        with suppress(InputError):  # a directory of images need not be a data set
            data = load_dataset(source, split=split)
    if data is None or not data.category_ids:
        return list(samples), None
    ids_by_path = {sample.path.resolve(): sample.image_id for sample in data if sample.path}
    samples_with_ids = [
        replace(sample, image_id=ids_by_path.get(sample.path.resolve())) if sample.path else sample
        for sample in samples
    ]
    image_ids = {sample.image_id for sample in samples_with_ids} - {None}
    if len(image_ids) < len(samples):
        logger.warning("%s does not give each image its own COCO id, so the output is not a results list", source)
        return list(samples), None
    class_names = class_names or (UNNAMED_CLASS,)
    is_single_class = len(class_names) == len(data.class_names) == 1
    indices = [0] if is_single_class else match_class_names(data.class_names, class_names)
    if max(indices) < 0:
        logger.warning("%s has no category of the model's class names, so the output is not a results list", source)
        return list(samples), None
    unused_id = max(data.category_ids) + 1
    return samples_with_ids, [
        data.category_ids[index] if index >= 0 else unused_id + class_id for class_id, index in enumerate(indices)
    ]
