"""The interface of the three architectures to training, detection and export."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.neural.backbones import Backbone

type Size = tuple[int, int]  # width and height
MAX_LOG_SCALE = 8.0  # keeps exp() finite for an untrained prior
_MIN_SCORE = 0.01  # as in SSD's own evaluation: every prior has a nonzero probability, and would be reported


class Network(nn.Module):
    """A fully convolutional detector. `forward` maps RGB images from 0 to 1 to one raw row per prior box."""

    backbone: Backbone

    def move_to_device(self, device: torch.device) -> None:
        """Move to `device`, in channels-last layout, which is the fastest for convolutions."""
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_loss(self, raw: Tensor, labels: Sequence[Detections], size: Size) -> Tensor:
        """Return the training loss of a batch of images of `size`."""
        raise NotImplementedError

    def decode(self, raw: Tensor, size: Size) -> Tensor:
        """Return (batch, priors, 4 + classes): centre and size in pixels, and each class's probability."""
        raise NotImplementedError

    def predict(self, images: Tensor, size: Size) -> Tensor:
        """Return the decoded boxes as (batch, 4 + classes, priors), the layout of Ultralytics' YOLOv8."""
        rows = self.decode(self(images), size)
        scores = rows[..., 4:]
        return torch.cat([rows[..., :4], scores * (scores >= _MIN_SCORE)], -1).transpose(1, 2)


def flatten_head_outputs(outputs: Sequence[Tensor], columns: int) -> Tensor:
    """Return the head outputs as (batch, priors, columns), ordered by level, row, column and prior shape."""
    return torch.cat(
        [output.permute(0, 2, 3, 1).reshape(output.shape[0], -1, columns) for output in outputs], 1
    ).float()


def compute_level_priors(shapes: np.ndarray, stride: int, size: Size) -> np.ndarray:
    """Return the centre and size of each of `shapes` at every cell, in the order of `flatten_head_outputs`."""
    columns, rows = (-(-length // stride) for length in size)
    centres = (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) * stride
    return np.hstack([np.repeat(centres, len(shapes), axis=0), np.tile(shapes, (len(centres), 1))])


def is_in_ignore_region(xyxy: np.ndarray, labels: Detections) -> np.ndarray:
    """Return a mask of the boxes that have over half of their area in one ignore region of `labels`."""
    intersections = boxes.compute_intersections(xyxy, labels.xyxy[labels.column("ignore")])
    return intersections.max(axis=1, initial=0) > boxes.compute_areas(xyxy) / 2
