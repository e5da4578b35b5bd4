"""Augmentation of labelled images."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from sitecascade.cascade.model.class_model import ROTATION_MODES
from sitecascade.cascade.training.config import AUGMENTATION
from sitecascade.cascade.training.copy_paste import Cutout, paste_cutouts
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes
from sitecascade.core.downsampling import downsample_2x
from sitecascade.tracking.motion.background import compute_difference


def augment_image(
    labelled: LabelledImage,
    box: np.ndarray | None,
    rotation_mode: str,
    max_rotation_angle: float,
    cutouts: Sequence[Cutout],
    rng: np.random.Generator,
) -> LabelledImage:
    """Crop `labelled` around `box` or at random, paste `cutouts`, flip and rotate, and change the brightness."""
    labelled = _crop_image(labelled, box, rng)
    if cutouts and labelled.background is not None:
        labels = paste_cutouts(labelled.image, labelled.labels, cutouts, rng)
        difference = compute_difference(downsample_2x(labelled.image), labelled.background)
        labelled = replace(labelled, labels=labels, motion=difference)
    labelled = _flip_and_rotate(labelled, rotation_mode, max_rotation_angle, rng)
    gain = np.exp(rng.uniform(-AUGMENTATION.max_log_gain, AUGMENTATION.max_log_gain))
    motion = None if labelled.motion is None else cv2.convertScaleAbs(labelled.motion, alpha=gain)
    return LabelledImage(cv2.convertScaleAbs(labelled.image, alpha=gain), labelled.labels, motion=motion)


def _crop_image(labelled: LabelledImage, box: np.ndarray | None, rng: np.random.Generator) -> LabelledImage:
    """Crop an even number of pixels, so that the half-resolution background and motion stay aligned."""
    size = np.array(labelled.image.shape[1::-1])
    if size.min() < 2:
        return labelled
    crop_size = np.maximum(AUGMENTATION.crop_pixels, 0 if box is None else 2 * boxes.get_sizes(box))
    half_size = np.minimum(crop_size, size).astype(int) // 2
    if box is None:
        centre = rng.random(2) * size
    else:
        max_shift = AUGMENTATION.max_crop_shift_fraction
        centre = boxes.get_centres(box) + rng.uniform(-max_shift, max_shift, 2) * half_size
    left, top = np.clip(centre / 2 - half_size / 2, 0, size // 2 - half_size).astype(int).tolist()
    width, height = half_size.tolist()
    x, y = 2 * left, 2 * top
    if labelled.motion is None:  # without half-resolution planes, the offset may be odd
        x, y = np.minimum(np.add((x, y), rng.integers(2, size=2)), size - 2 * half_size).tolist()
    image = labelled.image[y : y + 2 * height, x : x + 2 * width].copy()
    background, motion = (
        None if plane is None else np.ascontiguousarray(plane[top : top + height, left : left + width])
        for plane in (labelled.background, labelled.motion)
    )
    cropped = LabelledImage(image, labelled.labels, None, background, motion)
    return _replace_boxes(cropped, labelled.labels.xyxy - (x, y) * 2)


def _flip_and_rotate(
    labelled: LabelledImage, rotation_mode: str, max_rotation_angle: float, rng: np.random.Generator
) -> LabelledImage:
    """Apply one affine transform about the centre to the image, the motion and the boxes."""
    mode_index = ROTATION_MODES.index(rotation_mode)
    angle = (mode_index >= 2) * rng.integers(4) * np.pi / 2
    size = np.array(labelled.image.shape[1::-1])
    new_size = size[::-1] if round(np.sin(angle)) else size
    is_freely_rotated = mode_index == 3 and rng.random() < AUGMENTATION.free_rotation_probability
    angle += is_freely_rotated * rng.uniform(-max_rotation_angle, max_rotation_angle)
    flip_sign = -1 if mode_index >= 1 and rng.random() < 0.5 else 1
    if angle == 0 and flip_sign == 1:
        return labelled
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (flip_sign, 1)

    def warp_image(image: np.ndarray, downsampling: int) -> np.ndarray:
        if angle == 0:
            return cv2.flip(image, 1)
        shift = (new_size / downsampling - 1) / 2 - linear @ ((size / downsampling - 1) / 2)
        flags = cv2.INTER_LINEAR if is_freely_rotated else cv2.INTER_NEAREST
        matrix = np.c_[linear, shift]
        return cv2.warpAffine(image, matrix, new_size // downsampling, flags=flags, borderValue=cv2.mean(image))

    centres = (boxes.get_centres(labelled.labels.xyxy) - size / 2) @ linear.T + new_size / 2
    sizes = np.sqrt(boxes.get_sizes(labelled.labels.xyxy) ** 2 @ linear.T**2)  # bounds of the inscribed ellipse
    motion = None if labelled.motion is None else warp_image(labelled.motion, 2)
    warped = LabelledImage(warp_image(labelled.image, 1), labelled.labels, motion=motion)
    return _replace_boxes(warped, boxes.from_centres(centres, sizes))


def _replace_boxes(labelled: LabelledImage, xyxy: np.ndarray) -> LabelledImage:
    """Replace the boxes with `xyxy`, and mark those that the border truncates too much as ignored."""
    clipped = boxes.clip_boxes(xyxy, *labelled.image.shape[1::-1])
    visible_areas = boxes.compute_areas(clipped)
    is_truncated = visible_areas < AUGMENTATION.min_visible_fraction * boxes.compute_areas(xyxy)
    labels = labelled.labels.replace(xyxy=clipped, ignore=labelled.labels.column("ignore") | is_truncated)
    return replace(labelled, labels=labels[visible_areas > 0])
