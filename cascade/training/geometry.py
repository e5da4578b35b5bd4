"""Windows, scales and NMS thresholds, derived from the labels."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from sitecascade.cascade.model.class_model import NON_OVERLAPPING_IOU, ClassGeometry
from sitecascade.cascade.model.size_prior import CELLS_PER_SIDE, MAP_CELLS, SizePrior, compute_shapes
from sitecascade.cascade.training.class_images import ClassImageSet
from sitecascade.cascade.training.config import GEOMETRY
from sitecascade.cascade.training.image_sampler import ImageSampler
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.window import Window

PAPER_WINDOW = Window(12, 12, margin=4)  # 20 cells a side, so that a tenth holds a two-part pattern
_MEAN_OBJECT_CELL_PIXELS = 4
_MAX_MEAN_OBJECT_CROPS = 200


def fit_class_geometry(
    images: ClassImageSet, sampler: ImageSampler, frame_sizes: np.ndarray, is_loose: bool, rotation_mode: str
) -> ClassGeometry:
    """Derive the geometry of a class; `frame_sizes` holds the (width, height) of each view's training images."""
    size_prior = _fit_size_prior(images, sampler, frame_sizes, rotation_mode)
    log_aspect = float(np.median(size_prior.log_aspects))
    window, second_stage_window = choose_windows(
        sampler.parameters.channels, size_prior.min_scale, log_aspect, sampler.capacity_factor
    )
    if all((boxes.get_sizes(box) >= np.subtract(labelled.size, 1)).all() for labelled, box in images.objects):
        # Pre-cropped patches have no context, and carry no information on the object's scale.
        window, second_stage_window = remove_margin(window), remove_margin(second_stage_window)
        size_prior = replace(size_prior, max_scale=GEOMETRY.unknown_max_scale_pixels)
    nms_iou = GEOMETRY.loose_nms_iou if is_loose else _fit_nms_iou(images)
    mean_object = _compute_mean_object(images, window)
    return ClassGeometry(window, second_stage_window, size_prior, nms_iou, rotation_mode, mean_object)


def choose_windows(
    channels: str, min_scale: float, log_aspect: float, capacity_factor: float = 1.0
) -> tuple[Window, Window]:
    """Return the scan window and the second-stage window for objects of at least `min_scale` pixels."""
    config = GEOMETRY
    cells = float(np.clip(min_scale / config.min_cell_pixels, config.min_cells_per_side, CELLS_PER_SIDE))
    fine_cells = cells * config.second_stage_resolution_factor * capacity_factor**config.capacity_resolution_exponent
    second_stage_window = _create_window(fine_cells, log_aspect, config.second_stage_margin_cells)
    if CHANNEL_SETS[channels].uses_paper_features:
        return PAPER_WINDOW, second_stage_window
    return _create_window(cells, log_aspect, config.margin_cells), second_stage_window


def remove_margin(window: Window) -> Window:
    """Return a window with the same number of cells, all inside the box."""
    return Window(window.width, window.height, 0, window.stride)


def fit_cross_class_nms_iou(images: Sequence[LabelledImage]) -> float:
    """Return the IoU allowed between classes; it is high where their labels often overlap, as vest and person do."""
    overlaps = [np.zeros(1)]
    for labels in (labelled.labels for labelled in images):
        is_other_class = labels.class_id[:, None] != labels.class_id
        overlaps.append((boxes.compute_iou(labels.xyxy, labels.xyxy) * is_other_class).max(axis=1, initial=0))
    overlap = float(np.quantile(np.concatenate(overlaps), GEOMETRY.cross_class_overlap_quantile))
    return min(round(GEOMETRY.cross_class_overlap_factor * overlap, 3), 1.0)


def _fit_size_prior(
    images: ClassImageSet, sampler: ImageSampler, frame_sizes: np.ndarray, rotation_mode: str
) -> SizePrior:
    boxes_by_image = [labelled.get_untruncated_objects(images.class_id) for labelled in images.images]
    if sum(map(len, boxes_by_image)) < GEOMETRY.min_untruncated_fraction * len(images.objects):
        boxes_by_image = [labelled.get_objects(images.class_id) for labelled in images.images]
    include_rotated = rotation_mode in ("quarter", "any")
    xyxy = np.vstack(boxes_by_image)
    is_tiny = sampler.architecture.regresses_boxes and images.has_tiny_objects
    if is_tiny:
        prior = SizePrior.fit(xyxy, GEOMETRY.tiny_scales_per_octave, include_rotated, *GEOMETRY.tiny_quantiles)
    else:
        prior = SizePrior.fit(xyxy, sampler.architecture.scales_per_octave, include_rotated)
    maps = np.empty((len(frame_sizes), 2, MAP_CELLS, MAP_CELLS))
    for view, frame_size in enumerate(frame_sizes):
        if sampler.parameters.perspective:
            pairs = zip(boxes_by_image, images.images, strict=True)
            in_view = np.vstack([np.empty((0, 4)), *(xyxy for xyxy, labelled in pairs if labelled.view == view)])
            maps[view] = prior.fit_perspective_map(in_view, *frame_size)
        else:
            maps[view] = prior.create_constant_map()
    return replace(prior, maps=np.maximum(maps, prior.min_scale) if is_tiny else maps)


def _fit_nms_iou(images: ClassImageSet) -> float:
    """Objects that never occlude each other, as in an overhead view, allow stricter suppression."""
    objects_by_image = (labelled.get_objects(images.class_id) for labelled in images.images)
    overlaps = [np.triu(boxes.compute_iou(xyxy, xyxy), 1).max(axis=1, initial=0) for xyxy in objects_by_image]
    iou = GEOMETRY.nms_overlap_factor * np.quantile(np.concatenate(overlaps), GEOMETRY.nms_overlap_quantile)
    return round(float(np.clip(iou, NON_OVERLAPPING_IOU, GEOMETRY.max_nms_iou)), 3)


def _create_window(cells_per_side: float, log_aspect: float, margin: int) -> Window:
    """Return a window with nearly square cells."""
    shape = compute_shapes(np.array(cells_per_side), np.array(log_aspect))
    columns, rows = np.clip(np.rint(shape), *GEOMETRY.axis_cell_range).tolist()
    return Window(int(columns), int(rows), margin)


def _compute_mean_object(images: ClassImageSet, window: Window) -> np.ndarray:
    size = _MEAN_OBJECT_CELL_PIXELS * window.width, _MEAN_OBJECT_CELL_PIXELS * window.height
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crops = []
    for labelled, box in images.objects[:: len(images.objects) // _MAX_MEAN_OBJECT_CROPS + 1]:
        step = boxes.get_sizes(box) / (window.columns, window.rows)
        affine = np.c_[np.diag(step / _MEAN_OBJECT_CELL_PIXELS), box[:2] - window.margin * step]
        crops.append(cv2.warpAffine(labelled.image, affine, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    return np.mean(crops, axis=0).round().astype(np.uint8)
