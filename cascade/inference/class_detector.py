"""The steps that the single-stage and the two-stage detector have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from sitecascade.cascade.inference import scoring
from sitecascade.cascade.inference.config import DEFAULT_INFERENCE_CONFIG, InferenceConfig
from sitecascade.cascade.inference.postprocessing import apply_box_voting
from sitecascade.cascade.inference.sliding_window import AcceptedWindows, plan_grids, scan_grids
from sitecascade.cascade.model.class_model import ClassModel
from sitecascade.cascade.model.size_prior import Scales
from sitecascade.core import boxes
from sitecascade.features.pyramid import Pyramid


class ScanRegions(NamedTuple):
    """The parts of a video frame to scan.

    Attributes
    ----------
    static_regions, motion_regions : (n, 4) float64
        The tiles that the periodic sweep has scheduled, and the foreground regions; xyxy in pixels.
    frame_index, max_scan_period : int
        A long scan of the motion regions may be spread over `max_scan_period` frames.
    """

    static_regions: np.ndarray
    motion_regions: np.ndarray
    frame_index: int = 0
    max_scan_period: int = 1


class ClassDetector(ABC):
    """Stateless inference for one class: `scan_windows`, then `score_proposals`."""

    supports_smoothing: ClassVar[bool]

    def __init__(self, model: ClassModel, config: InferenceConfig = DEFAULT_INFERENCE_CONFIG) -> None:
        self.model = model
        self.geometry = model.geometry
        self.config = config

    def scan_windows(
        self, pyramid: Pyramid, scales: Scales, regions: ScanRegions | np.ndarray | None = None
    ) -> list[AcceptedWindows]:
        """Return the accepted windows of each usable head.

        With `ScanRegions`, the appearance head scans the static regions and the motion head the motion regions.
        Otherwise every head scans the (n, 4) `regions`, by default the whole image.
        """
        window = self.geometry.window
        heads = self.model.heads if pyramid.has_motion else (self.model.appearance_head,)
        if not isinstance(regions, ScanRegions):
            return scan_grids(pyramid, window, plan_grids(window, scales, regions), [head.cascade for head in heads])
        static_grids = plan_grids(window, scales, regions.static_regions)
        motion_grids = self._schedule_grids(plan_grids(window, scales, regions.motion_regions), regions)
        (static,) = scan_grids(pyramid, window, static_grids, [heads[0].cascade])
        (moving,) = scan_grids(pyramid, window, motion_grids, [heads[-1].cascade])
        if self._uses_motion_head(pyramid):
            return [static, moving]
        return [self._penalise_static_windows(static).concatenate(moving)]

    def score_proposals(
        self,
        pyramid: Pyramid,
        windows: list[AcceptedWindows],
        prior_boxes: np.ndarray | None = None,
        size_map: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert accepted windows to final (n, 4) boxes and (n,) logits, by descending logit.

        `prior_boxes` are the boxes expected from earlier frames, and None for an image that is not part of a video.
        """
        config = self.config
        image_size = pyramid.width, pyramid.height
        xyxy, logits = self._compute_logits(pyramid, windows, prior_boxes)
        if size_map is not None and len(xyxy):
            xyxy, penalties = scoring.apply_size_prior(
                xyxy, size_map, image_size, self._log_scale_error, config.scoring
            )
            logits -= penalties
        xyxy, logits, _ = apply_box_voting(xyxy, logits, self.geometry.nms_iou, config.voting_temperature_logit)
        xyxy = boxes.clip_boxes(xyxy, *image_size)
        logits = logits - scoring.compute_containment_penalty(xyxy, logits, self._penalises_contact, config.scoring)
        order = np.argsort(-logits, kind="stable")
        order = order[boxes.compute_areas(xyxy)[order] > 0]
        return xyxy[order], logits[order]

    def assign_classes(self, pyramid: Pyramid, xyxy: np.ndarray) -> np.ndarray:
        """Return the class id of each of (n, 4) final boxes."""
        return np.full(len(xyxy), self.model.class_ids[0])

    def _uses_motion_head(self, pyramid: Pyramid) -> bool:
        return self.model.motion_head is not None and pyramid.has_motion

    @property
    @abstractmethod
    def _log_scale_error(self) -> float:
        """The standard deviation of the log scale of a box from `_compute_logits`."""

    @property
    @abstractmethod
    def _penalises_contact(self) -> bool:
        """Whether a box is penalised for merely touching a better one."""

    @abstractmethod
    def _schedule_grids(self, grids: np.ndarray, regions: ScanRegions) -> np.ndarray:
        """Select the grids of the motion regions to scan in this frame."""

    @abstractmethod
    def _penalise_static_windows(self, windows: AcceptedWindows) -> AcceptedWindows:
        """Adjust the scores of windows in static regions when no motion head is used."""

    @abstractmethod
    def _compute_logits(
        self, pyramid: Pyramid, windows: list[AcceptedWindows], prior_boxes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return boxes and logits before the size prior and NMS."""
