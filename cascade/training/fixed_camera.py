"""Recognition of images from one fixed camera, which then get a background as video frames do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from sitecascade.cascade.training.config import FIXED_CAMERA
from sitecascade.cascade.training.decoding import attach_background
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core.downsampling import downsample_2x
from sitecascade.tracking.motion.background import compute_difference, estimate_illumination_gain
from sitecascade.tracking.motion.model import find_bounding_boxes


def find_fixed_cameras(images: Sequence[LabelledImage]) -> Iterator[dict[int, LabelledImage]]:
    """Yield, for each camera, its images with a background attached, by their index in `images`.

    Images of one size are from one camera if most of them equal their pixel-wise median almost everywhere.
    """
    indices_by_size = defaultdict(list)
    for index, labelled in enumerate(images):
        if labelled.view is None and min(labelled.size) >= FIXED_CAMERA.min_side_pixels:
            indices_by_size[labelled.size].append(index)
    for indices in indices_by_size.values():
        if len(indices) < FIXED_CAMERA.min_image_count:
            continue
        spaced = indices[:: len(indices) // FIXED_CAMERA.max_median_count + 1]
        median = np.median([downsample_2x(images[index].image) for index in spaced], axis=0).astype(np.uint8)
        matches = {index: match for index in indices if (match := _match_background(images[index], median))}
        if len(matches) >= max(FIXED_CAMERA.min_match_fraction * len(indices), FIXED_CAMERA.min_image_count):
            yield matches


def _match_background(labelled: LabelledImage, median: np.ndarray) -> LabelledImage | None:
    image = downsample_2x(labelled.image)
    background = cv2.convertScaleAbs(median, alpha=estimate_illumination_gain(image, median))
    is_foreground = compute_difference(image, background) > FIXED_CAMERA.foreground_levels
    if is_foreground.mean() > FIXED_CAMERA.max_foreground_fraction:
        return None
    mask = cv2.dilate(is_foreground.view(np.uint8), np.ones((3, 3), np.uint8))
    return attach_background(labelled, background, 2 * find_bounding_boxes(mask))
