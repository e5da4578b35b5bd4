"""Letterboxing of images for a network's input, and the inverse mapping of its boxes."""

from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.nms import apply_nms
from sitecascade.core.output_layouts import Layout

PADDING_LEVEL = 114  # grey level from 0 to 255


class LetterboxTransform(NamedTuple):
    """Maps `xyxy` in the network's input to `(xyxy - offset) * scale` in an image of `size` (width, height)."""

    offset: np.ndarray
    scale: np.ndarray
    size: tuple[int, int]


def get_padding_value(layout: Layout) -> float:
    """Return the padding grey level in the range of the network's input."""
    return PADDING_LEVEL if layout.name == "yolox" else PADDING_LEVEL / 255


def apply_letterbox(image: np.ndarray, planes: np.ndarray, layout: Layout) -> LetterboxTransform:
    """Resize a BGR `image` into `planes`, a (3, height, width) array that is filled with the padding value.

    YOLOX takes BGR from 0 to 255, aligned top left; the other layouts take RGB from 0 to 1, centred.
    """
    image_height, image_width = image.shape[:2]
    input_height, input_width = planes.shape[1:]
    zoom = min(input_width / image_width, input_height / image_height)
    width, height = max(round(image_width * zoom), 1), max(round(image_height * zoom), 1)
    channels = cv2.split(cv2.resize(image, (width, height)))
    left = top = 0
    if layout.name == "yolox":
        for plane, channel in zip(planes, channels, strict=True):
            plane[:height, :width] = channel
    else:
        left, top = (input_width - width) // 2, (input_height - height) // 2
        for plane, channel in zip(planes, channels[::-1], strict=True):
            np.multiply(channel, np.float32(1 / 255), out=plane[top : top + height, left : left + width])
    scale = np.array([image_width / width, image_height / height] * 2)
    return LetterboxTransform(np.array([left, top] * 2), scale, (image_width, image_height))


def decode_output_boxes(
    output: np.ndarray, layout: Layout, transform: LetterboxTransform, min_confidence: float, max_overlap: float
) -> Detections:
    """Decode one image's `output`, apply NMS per class at the IoU `max_overlap`, and return boxes in image pixels."""
    detections = layout.decode_output(output, min_confidence)
    detections = detections[(detections.confidence >= min_confidence) & (detections.confidence > 0)]
    if layout.name != "end-to-end":
        detections = detections[apply_nms(detections.xyxy, detections.confidence, max_overlap, detections.class_id)]
    xyxy = boxes.clip_boxes((detections.xyxy - transform.offset) * transform.scale, *transform.size)
    return detections.replace(xyxy=xyxy)[boxes.compute_areas(xyxy) > 0]
