"""A cascade on video: it scans motion regions, rescores predicted boxes, and sweeps the rest of the frame slowly."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.cascade.inference.class_detector import ScanRegions
from sitecascade.cascade.inference.config import DEFAULT_INFERENCE_CONFIG, InferenceConfig
from sitecascade.cascade.inference.model_detector import ModelDetector
from sitecascade.cascade.model.cascade_model import CascadeModel, ScanPlan
from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.features.pyramid import Pyramid
from sitecascade.pipeline.clutter_map import ClutterMap
from sitecascade.pipeline.smoothing import smooth_detections
from sitecascade.tracking.motion.frame_history import MIN_TIME_LAPSE_INTERVAL_SECONDS, FrameHistory
from sitecascade.tracking.motion.front_end import FrameMotion, MotionFrontEnd


@dataclass(frozen=True)
class VideoConfig:
    """Tuned values of the scan schedule."""

    sweep_seconds: float = 4.0  # in which every tile is scanned once, to find static objects
    tiles_per_side: int = 5
    max_tiled_fraction: float = (
        0.7  # of a frame with exclusions; above it, the tiles' overlap costs more than they save
    )
    max_scan_period_seconds: float = 0.27  # over which the scan of the motion regions may be spread
    min_protected_confidence: float = 0.5  # a false track that blocked background updates would sustain itself
    min_prior_confidence: float = 0.1  # for an untracked box to be rescored in the next frame
    prior_duplicate_iou: float = 0.5
    view_check_seconds: float = 1.0
    view_loss_check_count: int = 2  # a vehicle that passes the lens fails only one check
    max_small_motion_fraction: float = 0.1  # of the frame width, for twice the shift


VIDEO = VideoConfig()
MASK_CELL_PIXELS = 8


class CascadeVideoDetector:
    """A cascade model with the state of one camera."""

    def __init__(self, model: CascadeModel, config: InferenceConfig = DEFAULT_INFERENCE_CONFIG) -> None:
        self._model = model
        self._detector = ModelDetector(model, config)
        self._scoring = config.scoring
        self._frame_size = 0, 0
        self._time = 0.0
        self._frame_index = 0
        self._previous_elapsed = math.inf
        self._exclusion_mask: np.ndarray | None = None
        self._smoothed = Detections(), 0.0

    def update(
        self,
        image: np.ndarray,
        time: float,
        predicted: Detections,
        camera: np.ndarray | None,
        exclusion_mask: np.ndarray | None = None,
    ) -> Detections:
        """Return all boxes in the frame at `time` seconds, without a threshold.

        `predicted` holds the tracks' boxes, and `camera` the 2x3 transform from the reference frame, if any.
        `exclusion_mask` has a value for each cell of `MASK_CELL_PIXELS`, and is 1 where box centres are excluded.
        """
        pyramid = Pyramid(image, self._model.channels)
        self._update_scan_plan(pyramid, time, camera)
        self._exclusion_mask = exclusion_mask
        elapsed = time - self._time
        change = self._update_history(pyramid, time, elapsed)
        if self._is_time_lapse(elapsed):
            detections = self._detect_in_whole_frame(pyramid, time, change)
        else:
            detections = self._detect_in_regions(pyramid, time, predicted, camera)
        self._previous = detections
        self._previous_elapsed = elapsed if self._frame_index else math.inf
        self._time = time
        self._frame_index += 1
        return detections

    def smooth(self, detections: Detections) -> Detections:
        """Smooth the last result of `update` over time. A tracker should receive the unsmoothed boxes."""
        if not self._detector.supports_smoothing:
            return detections
        previous, previous_time = self._smoothed
        detections = smooth_detections(detections, previous, self._time - previous_time, self._scoring)
        detections.xyxy = boxes.clip_boxes(detections.xyxy, *self._frame_size)
        self._smoothed = detections, self._time
        return detections

    def _is_time_lapse(self, elapsed: float) -> bool:
        """A single long interval is a gap in a continuous video, unless the model was trained on time-lapse."""
        is_long = elapsed >= MIN_TIME_LAPSE_INTERVAL_SECONDS
        return is_long and (self._model.uses_history or self._previous_elapsed >= MIN_TIME_LAPSE_INTERVAL_SECONDS)

    def _update_history(self, pyramid: Pyramid, time: float, elapsed: float) -> np.ndarray | None:
        if not self._model.uses_history or (self._frame_index and not self._is_time_lapse(elapsed)):
            return None
        return self._history.update(pyramid.get_image(pyramid.finest + 1), time)

    def _detect_in_whole_frame(self, pyramid: Pyramid, time: float, change: np.ndarray | None) -> Detections:
        """Scan a time-lapse frame, to which neither a background nor a box of the previous frame carries over."""
        if change is not None:
            pyramid.set_motion(change)
        self._smoothed = Detections(), time
        frame = self._clip_regions(np.array([[0, 0, *self._frame_size]], np.float64))
        tiles = self._clip_regions(self._get_tiles(range(VIDEO.tiles_per_side**2)))
        uses_tiles = boxes.compute_areas(tiles).sum() < VIDEO.max_tiled_fraction * boxes.compute_areas(frame).sum()
        return self._detector.detect_objects(pyramid, self._plan, tiles if uses_tiles else frame)

    def _detect_in_regions(
        self, pyramid: Pyramid, time: float, predicted: Detections, camera: np.ndarray | None
    ) -> Detections:
        """Scan the motion regions and the scheduled tiles, and rescore the boxes of earlier frames."""
        elapsed = time - self._time
        motion = self._update_motion(pyramid, time, predicted, camera)
        tiles = self._schedule_tiles(time, motion.has_background)
        max_scan_period = max(int(VIDEO.max_scan_period_seconds / max(elapsed, 1e-3)), 1)
        regions = ScanRegions(
            self._clip_regions(tiles), self._clip_regions(motion.regions), self._frame_index, max_scan_period
        )
        priors = self._add_previous_detections(predicted) if max_scan_period > 1 else predicted
        detections = self._detector.detect_objects(pyramid, self._plan, regions, priors)
        return self._clutter.penalise_detections(detections, predicted, elapsed)

    def _clip_regions(self, regions: np.ndarray) -> np.ndarray:
        """Shrink each of (n, 4) regions to the bounding box of its part that is not excluded."""
        if (mask := self._exclusion_mask) is None:
            return regions
        clipped = []
        for region in regions:
            left, top, right, bottom = (region / MASK_CELL_PIXELS).clip(0).astype(int)
            is_scanned = 1 - mask[top : bottom + 1, left : right + 1]
            x, y, width, height = cv2.boundingRect(is_scanned) if is_scanned.size else (0, 0, 0, 0)
            if width:  # one more cell on each side covers the rounding of the mask
                bounds = MASK_CELL_PIXELS * np.array(
                    [left + x - 1, top + y - 1, left + x + width + 1, top + y + height + 1]
                )
                clipped.append([*np.maximum(region[:2], bounds[:2]), *np.minimum(region[2:], bounds[2:])])
        return np.array(clipped).reshape(-1, 4)

    def _update_scan_plan(self, pyramid: Pyramid, time: float, camera: np.ndarray | None) -> None:
        if (pyramid.width, pyramid.height) != self._frame_size:
            self._reset_state(pyramid, self._model.plan_scan(pyramid), time)
        elif time - self._view_check_time >= VIDEO.view_check_seconds and not self._is_small_motion(camera):
            self._check_view(pyramid, time)
        pyramid.set_finest_octave(self._plan.octave)

    def _update_motion(
        self, pyramid: Pyramid, time: float, predicted: Detections, camera: np.ndarray | None
    ) -> FrameMotion:
        """Update the background, and set the motion channels of `pyramid`."""
        protected = predicted.xyxy[predicted.confidence >= VIDEO.min_protected_confidence]
        motion = self._front_end.update(pyramid.get_image, time, camera, predicted.xyxy, protected)
        if self._model.uses_motion and not self._model.uses_history and motion.has_background:
            pyramid.set_motion(motion.difference)
        return motion

    def _add_previous_detections(self, predicted: Detections) -> Detections:
        previous = self._previous[self._previous.confidence >= VIDEO.min_prior_confidence]
        is_new = boxes.compute_iou(previous.xyxy, predicted.xyxy).max(axis=1, initial=0) < VIDEO.prior_duplicate_iou
        xyxy = np.vstack([predicted.xyxy, previous.xyxy[is_new]])
        return Detections(xyxy, class_id=np.hstack([predicted.class_id, previous.class_id[is_new]]))

    def _reset_state(self, pyramid: Pyramid, plan: ScanPlan, time: float) -> None:
        self._frame_size = pyramid.width, pyramid.height
        self._plan = plan
        self._history = FrameHistory()
        self._front_end = MotionFrontEnd(plan.min_scale, min(plan.octave, pyramid.coarsest))
        self._clutter: ClutterMap = ClutterMap(self._frame_size, plan.min_scale, self._scoring)
        self._previous = Detections()
        self._smoothed = Detections(), time
        self._time = self._view_check_time = self._sweep_time = time
        self._frame_index = self._next_tile = self._view_mismatch_count = 0

    def _is_small_motion(self, camera: np.ndarray | None) -> bool:
        """A shift of a few pixels breaks the descriptor match, but leaves the size maps valid."""
        size = self._frame_size
        limit = VIDEO.max_small_motion_fraction * size[0]
        return camera is not None and np.abs(camera @ (*size, 2) - size).max() < limit

    def _check_view(self, pyramid: Pyramid, time: float) -> None:
        """Replan the scan when the camera has left a training view or returned to one."""
        self._view_check_time = time
        if self._plan.view is not None and self._history.is_aligned:
            return  # over weeks of time-lapse, the scene is rebuilt while the camera stays
        view, _ = self._model.views.match_view(pyramid)
        self._view_mismatch_count = self._view_mismatch_count + 1 if view != self._plan.view else 0
        if self._view_mismatch_count >= (1 if self._plan.view is None else VIDEO.view_loss_check_count):
            self._view_mismatch_count = 0
            plan = self._model.plan_scan(pyramid)
            if plan.octave == self._plan.octave:
                self._plan = plan
            else:
                self._reset_state(pyramid, plan, time)

    def _schedule_tiles(self, time: float, has_background: bool) -> np.ndarray:
        """Return the (n, 4) tiles to sweep in this frame; the whole frame while there is no background."""
        tile_count = VIDEO.tiles_per_side**2
        scheduled_count = int((time - self._sweep_time) * tile_count / VIDEO.sweep_seconds)
        if not has_background or scheduled_count >= tile_count:
            self._sweep_time = time
            return np.array([[0, 0, *self._frame_size]], np.float64)
        indices = range(self._next_tile, self._next_tile + scheduled_count)
        self._next_tile += scheduled_count
        self._sweep_time += scheduled_count * VIDEO.sweep_seconds / tile_count
        return self._get_tiles(indices)

    def _get_tiles(self, indices: range) -> np.ndarray:
        width, height = self._frame_size
        positions = [divmod(index % VIDEO.tiles_per_side**2, VIDEO.tiles_per_side) for index in indices]
        tiles = [(x * width, y * height, (x + 1) * width, (y + 1) * height) for y, x in positions]
        return np.array(tiles).reshape(-1, 4) / VIDEO.tiles_per_side
