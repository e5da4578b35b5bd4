"""YOLOv3's anchors: clustering, assignment to objects, and box encoding."""

import numpy as np
import torch
from torch import Tensor

from sitecascade.core import boxes
from sitecascade.neural.backbones import STRIDES
from sitecascade.neural.network import MAX_LOG_SCALE, Size, compute_level_priors

ANCHORS_PER_LEVEL = 3
ANCHOR_COUNT = ANCHORS_PER_LEVEL * len(STRIDES)
_MATCH_IOU = 0.5
_MAX_KMEANS_ITERATIONS = 100


def compute_shape_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, m) IoU matrix of concentric boxes with the (width, height) rows of `first` and `second`."""
    return boxes.compute_iou(*(boxes.from_centres(np.zeros(2), sizes) for sizes in (first, second)))


def cluster_anchors(sizes: np.ndarray, count: int = ANCHOR_COUNT) -> np.ndarray:
    """Cluster (n, 2) box sizes by k-means with distance 1 - IoU, initialised at area quantiles; sorted by area."""
    by_area = sizes[np.argsort(sizes.prod(axis=1))]
    anchors = by_area[((np.arange(count) + 0.5) / count * len(sizes)).astype(int)]
    for _ in range(_MAX_KMEANS_ITERATIONS):
        nearest = compute_shape_iou(sizes, anchors).argmax(axis=1)
        previous_anchors = anchors.copy()
        for index in np.unique(nearest):
            anchors[index] = sizes[nearest == index].mean(axis=0)
        if np.array_equal(anchors, previous_anchors):
            break
    return anchors[np.argsort(anchors.prod(axis=1))]


class AnchorGrid:
    """The anchors at every cell of their feature map, for inputs of `size`. A row is one anchor at one cell."""

    def __init__(self, anchors: np.ndarray, size: Size) -> None:
        self.anchors = anchors
        self.size = size
        shapes_by_level = anchors.reshape(-1, ANCHORS_PER_LEVEL, 2)
        levels = [
            compute_level_priors(shapes, stride, size) for shapes, stride in zip(shapes_by_level, STRIDES, strict=True)
        ]
        counts = [len(level) for level in levels]
        self.priors = np.vstack(levels)
        self.strides = np.repeat(STRIDES, counts)[:, None]
        self._level_offsets = np.cumsum([0, *counts[:-1]])

    def assign(self, xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that are responsible for the objects `xyxy`, and the object index of each.

        In the cell of its centre, an object is assigned the anchor with the highest shape IoU and, as in later Darknet
        versions, every other above 0.5. Strides larger than the object are excluded: if all objects are small,
        clustering would otherwise assign a third of them to the coarsest feature map.
        """
        sizes = boxes.get_sizes(xyxy)
        strides = np.repeat(STRIDES, ANCHORS_PER_LEVEL)
        is_stride_allowed = strides <= np.maximum(np.sqrt(sizes.prod(axis=1, keepdims=True)), STRIDES[0])
        iou = compute_shape_iou(sizes, self.anchors) * is_stride_allowed
        object_index, anchor = np.nonzero((iou > _MATCH_IOU) | (iou == iou.max(axis=1, keepdims=True)))
        column, row = (boxes.get_centres(xyxy)[object_index] // strides[anchor, None]).astype(int).T
        cell = row * (self.size[0] // strides[anchor]) + column
        rows = self._level_offsets[anchor // ANCHORS_PER_LEVEL] + cell * ANCHORS_PER_LEVEL + anchor % ANCHORS_PER_LEVEL
        order = np.argsort(-iou[object_index, anchor], kind="stable")
        rows, first_index = np.unique(rows[order], return_index=True)
        return rows, object_index[order][first_index]

    def encode(self, xyxy: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return (n, 4) targets: the centre as a fraction of the row's cell, and the log ratio of size to anchor."""
        position = (boxes.get_centres(xyxy) - self.priors[rows, :2]) / self.strides[rows] + 0.5
        return np.hstack([position, np.log(boxes.get_sizes(xyxy) / self.priors[rows, 2:])])

    def decode(self, raw: Tensor) -> Tensor:
        """Return the centre and size in pixels from each row's four outputs."""
        priors = raw.new_tensor(self.priors)
        centre = priors[:, :2] + (raw[..., :2].sigmoid() - 0.5) * raw.new_tensor(self.strides)
        return torch.cat([centre, raw[..., 2:].clamp(max=MAX_LOG_SCALE).exp() * priors[:, 2:]], -1)
