"""SSD512's prior boxes, its box encoding and the MultiBox loss (Liu et al., 2016)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.neural.network import MAX_LOG_SCALE, Size, compute_level_priors, is_in_ignore_region

STRIDES = (8, 16, 32, 64, 128, 256, 512)
# The SSD paper's scales for COCO, which suit smaller objects than those for VOC.
_PRIOR_SCALES_PIXELS = 512 * np.array([0.04, 0.1, 0.26, 0.42, 0.58, 0.74, 0.9, 1.06])
_ASPECT_RATIOS = ((2,), (2, 3), (2, 3), (2, 3), (2, 3), (2,), (2,))
_CENTRE_VARIANCE = 0.1
_SIZE_VARIANCE = 0.2
_MATCH_IOU = 0.5
_NEGATIVES_PER_POSITIVE = 3
BACKGROUND = 0  # object classes start at 1
IGNORED = -1


def _compute_prior_shapes(scale: float, next_scale: float, ratios: Sequence[int]) -> np.ndarray:
    stretch = np.sqrt([1, *ratios, *(1 / ratio for ratio in ratios)])
    return np.vstack([np.column_stack([scale * stretch, scale / stretch]), np.full(2, np.sqrt(scale * next_scale))])


PRIOR_SHAPES = tuple(
    map(_compute_prior_shapes, _PRIOR_SCALES_PIXELS, _PRIOR_SCALES_PIXELS[1:], _ASPECT_RATIOS, strict=False)
)


@lru_cache(maxsize=8)
def compute_priors(size: Size) -> np.ndarray:
    """Return the centre and size in pixels of each prior: 24,564 at 512x512."""
    return np.vstack(
        [compute_level_priors(shapes, stride, size) for shapes, stride in zip(PRIOR_SHAPES, STRIDES, strict=True)]
    )


def encode_boxes(xyxy: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return the (n, 4) regression targets from each prior to its box."""
    shift = (boxes.get_centres(xyxy) - priors[:, :2]) / priors[:, 2:]
    return np.hstack([shift / _CENTRE_VARIANCE, np.log(boxes.get_sizes(xyxy) / priors[:, 2:]) / _SIZE_VARIANCE])


def decode_boxes(offsets: Tensor, priors: Tensor) -> Tensor:
    """Return the centre and size in pixels of the priors after regression by `offsets`."""
    centre = priors[:, :2] + offsets[..., :2] * _CENTRE_VARIANCE * priors[:, 2:]
    return torch.cat([centre, (offsets[..., 2:] * _SIZE_VARIANCE).clamp(max=MAX_LOG_SCALE).exp() * priors[:, 2:]], -1)


def match_priors(labels: Detections, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each prior's target class, and the regression targets of the matched priors.

    An object is matched to every prior with an IoU of 0.5 or more, and always to its best unclaimed prior.
    """
    xyxy = boxes.from_centres(priors[:, :2], priors[:, 2:])
    target = np.where(is_in_ignore_region(xyxy, labels), IGNORED, BACKGROUND)
    objects = labels[~labels.column("ignore")]
    if not len(objects):
        return target, np.empty((0, 4))
    iou = boxes.compute_iou(objects.xyxy, xyxy)
    object_index = iou.argmax(axis=0)
    matched = iou.max(axis=0) >= _MATCH_IOU
    # Every prior that encloses a tiny object has the same IoU, so centre distance breaks the tie.
    iou -= 1e-6 * np.abs(boxes.get_centres(objects.xyxy)[:, None] - priors[:, :2]).sum(axis=-1)
    for index in np.argsort(-iou.max(axis=1)):
        best = iou[index].argmax()
        object_index[best] = index
        matched[best] = True
        iou[:, best] = -1
    target[matched] = objects.class_id[object_index[matched]] + 1
    return target, encode_boxes(objects.xyxy[object_index[matched]], priors[matched])


def compute_loss(raw: Tensor, labels: Sequence[Detections], priors: np.ndarray) -> Tensor:
    """Return smooth L1 on the matched priors plus cross-entropy on them and on hard negatives, per matched prior.

    Negatives are mined over the whole batch, so that images without objects contribute.
    """
    classes, offsets = zip(*(match_priors(image_labels, priors) for image_labels in labels), strict=True)
    target = torch.as_tensor(np.concatenate(classes), device=raw.device)
    rows = raw.flatten(0, 1)
    positive = target > BACKGROUND
    match_count = int(positive.sum())
    box_loss = functional.smooth_l1_loss(rows[positive, :4], raw.new_tensor(np.vstack(offsets)), reduction="sum")
    class_losses = functional.cross_entropy(rows[:, 4:], target.clamp(min=BACKGROUND), reduction="none")
    background = class_losses[target == BACKGROUND]
    hard_negative_losses = background.topk(min(_NEGATIVES_PER_POSITIVE * match_count, len(background))).values
    return (box_loss + class_losses[positive].sum() + hard_negative_losses.sum()) / max(match_count, 1)
