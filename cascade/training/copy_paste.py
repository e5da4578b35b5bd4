"""Copy-paste augmentation: foreground cut-outs composited at new positions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.cascade.training.compositing import PastedInstance, composite_instances
from sitecascade.cascade.training.config import COPY_PASTE
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes
from sitecascade.core.detections import Detections


class Cutout(NamedTuple):
    """BGRA `pixels` of one object, its xyxy `box` relative to them, and its class."""

    pixels: np.ndarray
    box: np.ndarray
    class_id: int


def extract_cutouts(images: Sequence[LabelledImage]) -> list[Cutout]:
    """Cut out every object that overlaps no other and differs clearly from the background."""
    cutouts = []
    mean_opacities = []
    for labelled in images:
        if labelled.background is None or labelled.motion is None:
            continue
        labels = labelled.labels
        height, width = labelled.motion.shape
        padded_sizes = boxes.get_sizes(labels.xyxy) * (1 + 2 * COPY_PASTE.padding_fraction) + 2
        padded = boxes.from_centres(boxes.get_centres(labels.xyxy), padded_sizes)
        max_intersections = COPY_PASTE.max_intersection_fraction * boxes.compute_areas(labels.xyxy)
        is_isolated = (boxes.compute_intersections(padded, labels.xyxy) > max_intersections).sum(axis=1) == 1
        for index in np.flatnonzero(is_isolated & ~labels.column("ignore")):
            left, top, right, bottom = np.rint(padded[index] / 2).astype(int).tolist()
            if min(left, top) < 0 or right > width or bottom > height or min(right - left, bottom - top) < 3:
                continue
            opacity = _estimate_opacity(labelled.motion[top:bottom, left:right])
            border_opacity = np.concatenate([opacity[0], opacity[:, 0], opacity[:, -1]]).mean()
            if border_opacity > COPY_PASTE.max_border_opacity_fraction * 255:
                continue  # the background estimate is wrong here
            pixels = np.dstack([labelled.image[2 * top : 2 * bottom, 2 * left : 2 * right], opacity])
            cutouts.append(Cutout(pixels, labels.xyxy[index] - (2 * left, 2 * top) * 2, int(labels.class_id[index])))
            mean_opacities.append(opacity.mean() / 255)
    if not cutouts:
        return []
    median_opacity = float(np.median(mean_opacities))
    min_opacity = max(COPY_PASTE.min_relative_opacity * median_opacity, COPY_PASTE.min_opacity_fraction)
    return [cutout for cutout, mean_opacity in zip(cutouts, mean_opacities, strict=True) if mean_opacity >= min_opacity]


def _estimate_opacity(motion: np.ndarray) -> np.ndarray:
    """Convert a half-resolution background difference to a full-resolution uint8 alpha mask."""
    gain = COPY_PASTE.opacity_gain
    difference = cv2.resize(motion, None, fx=2, fy=2)
    opacity = cv2.addWeighted(difference, gain, difference, 0, -gain * COPY_PASTE.transparent_difference_levels)
    return cv2.morphologyEx(opacity, cv2.MORPH_CLOSE, np.ones((3, 3)))


def paste_cutouts(
    image: np.ndarray, labels: Detections, cutouts: Sequence[Cutout], rng: np.random.Generator
) -> Detections:
    """Paste random cut-outs into `image` in place, and return the existing and the new labels."""
    height, width = image.shape[:2]
    label_boxes = labels.xyxy.tolist()
    class_ids = labels.class_id.tolist()
    remaining_area = COPY_PASTE.max_cover_fraction * width * height
    instances = []
    zooms = _sample_zooms(rng).tolist()
    indices = rng.integers(len(cutouts), size=COPY_PASTE.max_instances).tolist()
    appearances = _sample_appearances(rng).tolist()
    for index, (zoom_x, zoom_y), appearance in zip(indices, zooms, appearances, strict=True):
        pixels, box, class_id = cutouts[index]
        source_height, source_width = pixels.shape[:2]
        pasted_width = max(round(source_width * zoom_x), 1)
        pasted_height = max(round(source_height * zoom_y), 1)
        x0, y0, x1, y1 = (box * ((pasted_width / source_width, pasted_height / source_height) * 2)).tolist()
        x, y = _sample_centre(label_boxes, min(x1 - x0, y1 - y0), width, height, rng)
        left, top = round(x - (x0 + x1) / 2), round(y - (y0 + y1) / 2)
        if min(left, top) < 0 or left + pasted_width > width or top + pasted_height > height:
            continue
        instances.append(PastedInstance(pixels, (left, top, pasted_width, pasted_height), appearance))
        label_boxes.append([x0 + left, y0 + top, x1 + left, y1 + top])
        class_ids.append(class_id)
        remaining_area -= (x1 - x0) * (y1 - y0)
        if remaining_area <= 0:
            break
    composite_instances(image, instances)
    xyxy = np.array(label_boxes).reshape(-1, 4)
    occluded_areas = np.triu(boxes.compute_intersections(xyxy, xyxy), 1)[:, len(labels) :].sum(axis=1)
    ignore = occluded_areas > COPY_PASTE.max_occluded_fraction * boxes.compute_areas(xyxy)
    ignore[: len(labels)] |= labels.column("ignore")
    return Detections(xyxy, class_id=class_ids, ignore=ignore)


def _sample_zooms(rng: np.random.Generator) -> np.ndarray:
    """Sample a horizontal and a vertical zoom for each instance."""
    count = COPY_PASTE.max_instances
    log_zooms = rng.uniform(-COPY_PASTE.max_log_zoom, COPY_PASTE.max_log_zoom, (count, 1))
    log_stretches = rng.uniform(-COPY_PASTE.max_log_stretch, COPY_PASTE.max_log_stretch, (count, 2))
    return np.exp(log_zooms + log_stretches)


def _sample_centre(
    label_boxes: list[list[float]], min_extent: float, width: int, height: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Sample an object's centre, uniformly or next to one of `label_boxes`. `min_extent` is its smaller dimension."""
    mode_draw, neighbour_draw, u, v = rng.random(4).tolist()
    if not label_boxes or mode_draw >= COPY_PASTE.adjacent_probability:
        return u * width, v * height
    left, top, right, bottom = label_boxes[int(neighbour_draw * len(label_boxes))]
    angle = math.tau * u
    distance_fraction = COPY_PASTE.min_adjacent_distance_fraction + COPY_PASTE.adjacent_distance_range_fraction * v
    distance = distance_fraction * min_extent
    return (left + right) / 2 + distance * math.cos(angle), (top + bottom) / 2 + distance * math.sin(angle)


def _sample_appearances(rng: np.random.Generator) -> np.ndarray:
    """Sample a `PastedInstance.appearance` for each instance. Gamma changes colours but keeps black and white."""
    shape = COPY_PASTE.max_instances, 1
    gains = np.exp(rng.uniform(-COPY_PASTE.max_log_gain, COPY_PASTE.max_log_gain, shape))
    log_gammas = rng.uniform(*COPY_PASTE.log_gamma_range, shape)
    channel_offsets = rng.normal(0, COPY_PASTE.channel_log_gamma_deviation, (COPY_PASTE.max_instances, 3))
    is_recoloured = rng.random(shape) < COPY_PASTE.recolour_probability
    gammas = np.exp((log_gammas + channel_offsets) * is_recoloured)
    starts = rng.random(shape)
    lengths = rng.uniform(*COPY_PASTE.occlusion_fraction_range, shape)
    is_occluded = rng.random(shape) < COPY_PASTE.occlusion_probability
    is_vertical = rng.integers(2, size=shape)
    return np.hstack([gains, gammas, starts, starts + lengths * is_occluded, is_vertical])
