"""YOLOv3's loss."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.neural.anchors import AnchorGrid
from sitecascade.neural.network import is_in_ignore_region

_IGNORE_IOU = 0.7  # as in yolov3.cfg: a prediction above this IoU with an object is not a negative
_compute_cross_entropy = partial(functional.binary_cross_entropy_with_logits, reduction="none")


def compute_loss(raw: Tensor, labels: Sequence[Detections], grid: AnchorGrid) -> Tensor:
    """Return Darknet's loss per assigned anchor.

    Objectness, classes and the position in the cell use binary cross-entropy, and the size squared error. A box's
    terms are weighted by 2 minus its fraction of the image area.
    """
    predictions = grid.decode(raw[..., :4].detach()).cpu().numpy()
    predictions = boxes.from_centres(predictions[..., :2], predictions[..., 2:])
    objectness, objectness_mask = np.zeros((2, *raw.shape[:2]))
    outputs = []
    targets = []
    for index, image_labels in enumerate(labels):
        objects = image_labels[~image_labels.column("ignore")]
        rows, object_index = grid.assign(objects.xyxy)
        overlaps_object = boxes.compute_iou(objects.xyxy, predictions[index]).max(axis=0, initial=0) > _IGNORE_IOU
        objectness_mask[index] = ~(overlaps_object | is_in_ignore_region(predictions[index], image_labels))
        objectness[index, rows] = 1
        objectness_mask[index, rows] = 1
        assigned_objects = objects[object_index]
        weight = 2 - boxes.compute_areas(assigned_objects.xyxy) / np.prod(grid.size)
        classes = assigned_objects.class_id[:, None] == np.arange(raw.shape[-1] - 5)
        outputs.append(raw[index, rows])
        targets.append(np.column_stack([grid.encode(assigned_objects.xyxy, rows), weight, classes]))

    output, target = torch.cat(outputs), raw.new_tensor(np.vstack(targets))
    box = _compute_cross_entropy(output[:, :2], target[:, :2]) + (output[:, 2:4] - target[:, 2:4]).square() / 2
    objectness_loss = _compute_cross_entropy(raw[..., 4], raw.new_tensor(objectness)) * raw.new_tensor(objectness_mask)
    total = (
        (box * target[:, 4:5]).sum()
        + objectness_loss.sum()
        + _compute_cross_entropy(output[:, 5:], target[:, 5:]).sum()
    )
    return total / max(len(output), 1)
