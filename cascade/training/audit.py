"""Statistics of a data set, and the boxes that training cannot use."""

from typing import Any

import numpy as np

from sitecascade.cascade.model.size_prior import MAX_ASPECT, compute_scales
from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections

MIN_LABEL_SCALE_PIXELS = 6.0  # the smallest scanned window still overlaps such a box by an IoU above 0.5
_MIN_VISIBLE_FRACTION = 0.5


def find_unusable_boxes(labels: Detections, size: tuple[int, int] | None) -> list[tuple[int, str]]:
    """Return (index, reason) for each box that training skips. `size` is the image's (width, height), if known."""
    clipped = labels.xyxy if size is None else boxes.clip_boxes(labels.xyxy, *size)
    sizes = boxes.get_sizes(clipped)
    areas = boxes.compute_areas(labels.xyxy)
    masks_by_reason = {
        "empty": ~(areas > 0),
        "mostly outside the image": boxes.compute_areas(clipped) < _MIN_VISIBLE_FRACTION * areas,
        f"smaller than {MIN_LABEL_SCALE_PIXELS:g} pixels": compute_scales(clipped) < MIN_LABEL_SCALE_PIXELS,
        f"over {MAX_ASPECT:g} times as long as wide": sizes.max(axis=1) > MAX_ASPECT * sizes.min(axis=1),
    }
    reasons = list(masks_by_reason)
    masks = np.array(list(masks_by_reason.values())) & ~labels.column("ignore")
    return [(index, reasons[masks[:, index].argmax()]) for index in np.flatnonzero(masks.any(axis=0)).tolist()]


def audit_dataset(data: Dataset) -> dict[str, Any]:
    """Return box counts and sizes by class, and every unusable box. No image is decoded."""
    labels = Detections.merge(sample.labels for sample in data)
    objects = labels[~labels.column("ignore")]
    classes: dict[str, dict[str, Any]] = {}
    for class_id, name in enumerate(data.class_names):
        sizes = boxes.get_sizes(objects.xyxy[objects.class_id == class_id])
        widths, heights = np.quantile(sizes, [0, 0.5, 1], axis=0).T.round(1).tolist() if len(sizes) else ([], [])
        classes[name] = {"boxes": len(sizes), "width": widths, "height": heights}
    return {
        "samples": len(data),
        "empty_samples": sum(not len(sample.labels) for sample in data),
        "boxes": len(objects),
        "ignored_boxes": len(labels) - len(objects),
        "classes": classes,
        "unreachable": [
            {
                "sample": sample.name,
                "class": data.class_names[sample.labels.class_id[index]],
                "box": sample.labels.xyxy[index].round(1).tolist(),
                "reason": reason,
            }
            for sample in data
            for index, reason in find_unusable_boxes(sample.labels, sample.size)
        ],
    }
