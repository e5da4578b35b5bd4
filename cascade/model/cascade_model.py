"""A trained model: all classes on shared channels, and the camera views of its training videos."""

import logging
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from sitecascade.cascade.model.camera_views import CameraViews
from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.cascade.model.size_prior import Scales, select_finest_octave
from sitecascade.features.pyramid import Pyramid

log = logging.getLogger(__name__)


class ScanPlan(NamedTuple):
    """For one frame size: the matched view, each class's scales, the smallest scale in pixels and the first octave."""

    view: int | None
    scales: list[Scales]
    min_scale: float
    octave: int


class TrainingSummary(NamedTuple):
    """What a model was trained on, and its scores at the operating point on the images held out for calibration.

    Attributes
    ----------
    image_count, box_count : int
        The images and the usable boxes, the held-out ones included.
    held_out_box_count : int
        0 if each class is in one image only. The scores are then from training images.
    precision, recall : float
    """

    image_count: int
    box_count: int
    held_out_box_count: int
    precision: float
    recall: float

    @property
    def is_at_chance_level(self) -> bool:
        """Whether enough boxes were held out to show that the labels and the images are unrelated."""
        return self.held_out_box_count >= 5 and 2 * self.precision * self.recall <= 0.1 * (self.precision + self.recall)


@dataclass(frozen=True, eq=False)
class CascadeModel:
    """All classes of a detector.

    Attributes
    ----------
    channels : str
        A key of `CHANNEL_SETS`.
    class_names : tuple of str
    classes : tuple of ClassModel
        One for each class, or for each group of look-alike classes.
    views : CameraViews
    cross_class_nms_iou : float
        The maximum overlap between boxes of different classes.
    min_confidence : float
        The operating point.
    uses_history : bool
        Whether the motion heads read the change from earlier time-lapse frames, not the difference from a background.
    summary : TrainingSummary, optional
        Absent in a model of format 1.
    """

    channels: str
    class_names: tuple[str, ...]
    classes: tuple[ClassModel, ...]
    views: CameraViews
    cross_class_nms_iou: float
    min_confidence: float
    uses_history: bool = False
    summary: TrainingSummary | None = None

    @property
    def group_names(self) -> list[str]:
        """A name for each of `classes`."""
        return [" + ".join(self.class_names[class_id] for class_id in model.class_ids) for model in self.classes]

    @cached_property
    def uses_motion(self) -> bool:
        return any(model.motion_head is not None for model in self.classes)

    @property
    def min_scale(self) -> float:
        """The scale of the smallest labelled objects of any class, in pixels."""
        return min(model.geometry.size_prior.min_scale for model in self.classes)

    def plan_scan(self, pyramid: Pyramid) -> ScanPlan:
        """Select the scales for an image, from the size maps if it shows a training view."""
        view, zoom = self.views.match_view(pyramid)
        if view is None and len(self.views):
            _warn_once("this is not a view that the model was trained on, so every scale is scanned at every position")
        scales = [
            model.geometry.size_prior.plan_scales(pyramid.width, pyramid.height, view, zoom) for model in self.classes
        ]
        min_scale = self.min_scale * (min(zoom, 1) if view is None else zoom)
        return ScanPlan(view, scales, min_scale, select_finest_octave(min_scale))


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
