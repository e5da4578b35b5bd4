"""Sort a teacher's detections into positives, ignore regions and background."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections

_PATCH_SIZE_PIXELS = 16
_MAX_IMAGE_WIDTH_PIXELS = 1920


@dataclass(frozen=True)
class PseudoLabelConfig:
    """The tuned values of pseudo-labelling."""

    positive_confidence: float = 0.6
    ignore_confidence_fraction: float = 0.33  # of `positive_confidence`; weaker detections are background
    support_confidence_fraction: float = 0.67  # of `positive_confidence`, required in the neighbouring frame
    support_iou: float = 0.2  # between a box and the same object in the neighbouring frame
    neighbour_seconds: float = 0.15
    max_neighbour_seconds: float = 0.5  # frames that are further apart, as in time-lapse, confirm nothing
    same_patch_correlation: float = 0.7  # normalised cross-correlation from which two patches show the same thing
    static_frame_fraction: float = 0.8  # of the frames in which a box shows the same thing, from which it is static
    max_standstill_seconds: float = 60.0  # in a shorter clip, a real object may never move
    same_position_iou: float = 0.5
    persistent_frame_fraction: float = 0.5  # of the frames with a confident box at one position
    min_positive_count: int = 10  # for each class

    @property
    def ignore_confidence(self) -> float:
        return self.ignore_confidence_fraction * self.positive_confidence


class StaticBoxDetector:
    """Find boxes whose content is the same throughout a video: posters, poles, parked vehicles."""

    def __init__(self, config: PseudoLabelConfig) -> None:
        self._config = config
        self._images: list[tuple[np.ndarray, float]] = []  # grey, with the scale from frame pixels

    def add_frame(self, image: np.ndarray) -> None:
        """Add a BGR frame. The frames should be spread over the whole video."""
        scale = min(_MAX_IMAGE_WIDTH_PIXELS / image.shape[1], 1.0)
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        self._images.append((cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale))

    def find_static_boxes(self, frame_index: int, xyxy: np.ndarray) -> np.ndarray:
        """Return an (n,) mask of the static boxes among the (n, 4) boxes of the `frame_index`th added frame."""
        is_static = np.zeros(len(xyxy), bool)
        for index, box in enumerate(xyxy):
            patches = np.array([_extract_normalised_patch(image, box * scale) for image, scale in self._images])
            is_same = np.delete(patches @ patches[frame_index], frame_index) >= self._config.same_patch_correlation
            is_static[index] = len(is_same) > 0 and is_same.mean() >= self._config.static_frame_fraction
        return is_static


def find_persistent_boxes(xyxy: np.ndarray, frames: Sequence[Detections], config: PseudoLabelConfig) -> np.ndarray:
    """Return an (n,) mask of the (n, 4) boxes at whose position the teacher is confident in most of the `frames`."""
    frame_counts = np.zeros(len(xyxy))
    for detections in frames:
        confident = detections.xyxy[detections.confidence >= config.positive_confidence]
        frame_counts += (boxes.compute_iou(xyxy, confident) >= config.same_position_iou).any(axis=1)
    return frame_counts >= config.persistent_frame_fraction * len(frames)


def filter_detections(
    detections: Detections, neighbours: Sequence[Detections], is_static: np.ndarray, config: PseudoLabelConfig
) -> Detections:
    """Return the labels of a frame, given the teacher's detections in it and in neighbouring frames.

    A confident box that a neighbouring frame confirms is a positive. Other boxes are ignore regions, as are objects
    that only a neighbouring frame shows. Boxes in the (n,) mask `is_static` are dropped, and so become background.
    """
    nearby = Detections.merge(neighbours)
    nearby = nearby[nearby.confidence >= config.support_confidence_fraction * config.positive_confidence]
    is_same_object = boxes.compute_iou(detections.xyxy, nearby.xyxy) >= config.support_iou
    is_same_object &= detections.class_id[:, None] == nearby.class_id
    is_supported = is_same_object.any(axis=1) if neighbours else True
    is_positive = (detections.confidence >= config.positive_confidence) & is_supported
    is_candidate = detections.confidence >= config.ignore_confidence
    missed = nearby[~is_same_object[is_candidate].any(axis=0)]
    labels = Detections(detections.xyxy, class_id=detections.class_id, ignore=~is_positive)[is_candidate & ~is_static]
    return Detections.merge([labels, Detections(missed.xyxy, class_id=missed.class_id, ignore=[True] * len(missed))])


def _extract_normalised_patch(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    height, width = image.shape
    left, top, right, bottom = boxes.clip_boxes(box, width - 1, height - 1).round().astype(int)
    crop = image[top : bottom + 1, left : right + 1]
    patch = cv2.resize(crop, (_PATCH_SIZE_PIXELS, _PATCH_SIZE_PIXELS), interpolation=cv2.INTER_AREA).ravel()
    # The offset makes two patches without texture correlate, where their noise alone would not.
    centred = np.append(patch - patch.mean(), 2.0 * _PATCH_SIZE_PIXELS)
    return centred / np.linalg.norm(centred)
