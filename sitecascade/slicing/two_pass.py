"""Detection in tiles whose scale and position are chosen from the detections of a first pass."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_class_names, get_min_confidence, with_min_confidence
from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.slicing.grid import (
    MAX_TILES,
    Grid,
    choose_grid,
    compute_grid_with_whole_image,
    compute_tile_grid,
    parse_grid,
)
from sitecascade.slicing.merging import Merger
from sitecascade.slicing.planning import TilePlan
from sitecascade.slicing.scales import TrainedScaleRange, compute_scales, get_trained_scale_range
from sitecascade.slicing.tiled import TiledDetector, Trace, get_image_size

_DEFAULT_TILE_TO_OBJECT_RATIO = 5.0
_FALLBACK_BELOW_CONFIDENCE = 0.3  # a first pass without a box of this confidence is followed by the fallback grid

_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "adaptive": False,
        "rec_coeff": 6.0,
        "first_min_confidence": 0.3,
        "min_tile_side": 1,
        "merger": Merger(seams=False, vote=False),
    },
}


@dataclass(frozen=True)
class TwoPassDetector(TiledDetector):
    """Run any detector on tiles that are adapted to the objects of each image.

    A first pass over the whole image and a coarse grid estimates the scales and positions of the objects. Finer tiles
    are then run only on the small objects, and on further objects that those tiles detect. Scale is sqrt(area).

    Parameters
    ----------
    detector : callable
        Maps an image to `Detections`. Its `detect_batch(images)` is used if it has one.
    first_detector : callable, optional
        A cheaper detector for the first pass. Its boxes select tiles and are never reported.
    first_tiles : (columns, rows) or str such as "3x2"
    first_min_confidence : float
        Boxes of at least this confidence select tiles, even below the detector's operating point.
    rec_coeff : float, optional
        The target ratio of tile scale to object scale. By default, a detector with `object_size_range_` and
        `input_size_` gets tiles that bring objects into that range, and any other detector a ratio of 5.
    min_tile_side : int
        The minimum tile scale in pixels; upsampling a smaller crop adds no detail.
    max_tiles : int
        The maximum number of tiles after the first pass.
    adaptive : bool
        If false, the second pass is one complete grid for the mean scale of the first-pass boxes, as in the slicing
        paper.
    overlap, merger, classes, batch_size, n_jobs
        As for `SlicedDetector`. Only `classes` select tiles.

    Examples
    --------
    >>> two_pass = TwoPassDetector(lambda tile: Detections())
    >>> len(two_pass.trace(np.zeros((1080, 1920, 3), np.uint8)).tiles)  # the first pass, then the fallback grid
    52
    """

    first_detector: Detector | None = None
    _: KW_ONLY
    first_tiles: str | Grid = (3, 2)
    first_min_confidence: float = 0.1
    rec_coeff: float | None = None
    min_tile_side: int = 192
    max_tiles: int = 64
    adaptive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_grid(self.first_tiles)
        if not (self._get_tile_to_object_ratio() > 0 and self.min_tile_side > 0):
            raise InputError(
                f"rec_coeff and min_tile_side must be positive, not {self.rec_coeff}, {self.min_tile_side}"
            )
        if not 1 <= self.max_tiles <= MAX_TILES:
            raise InputError(f"max_tiles must be from 1 to {MAX_TILES}, not {self.max_tiles}")

    @classmethod
    def from_preset(cls, name: str, detector: Detector, **params: Any) -> TwoPassDetector:
        """Build the "default" method or the slicing paper's ("paper"); `params` override the preset's values."""
        if name not in _PRESETS:
            raise InputError(f"no preset is named {name!r}; choose from {', '.join(_PRESETS)}")
        return cls(detector, **(_PRESETS[name] | params))

    @property
    def thread_safe(self) -> bool:
        return super().thread_safe and (
            self.first_detector is None or getattr(self.first_detector, "thread_safe", False)
        )

    def for_video(self, refresh: int = 10) -> VideoSlicer:
        """Return a stateful detector for consecutive frames that runs the first pass once in `refresh` frames."""
        return VideoSlicer(self, refresh)

    def trace(self, image: np.ndarray) -> Trace:
        return self._run_both_passes(as_bgr(image))[0]

    def _get_trained_range(self) -> TrainedScaleRange | None:
        return get_trained_scale_range(self.detector) if self.rec_coeff is None else None

    def _get_tile_to_object_ratio(self) -> float:
        if (trained_range := self._get_trained_range()) is not None:
            return trained_range.tile_to_object_ratio
        return _DEFAULT_TILE_TO_OBJECT_RATIO if self.rec_coeff is None else self.rec_coeff

    def _run_both_passes(self, image: np.ndarray) -> tuple[Trace, TilePlan | None]:
        """Return the result and, if `adaptive`, a plan that covers the same objects without a first pass."""
        size = get_image_size(image)
        first_tiles = compute_grid_with_whole_image(size, self.first_tiles, self.overlap)
        first_parts = self._detect_candidates(image, first_tiles, self.first_detector)
        if not self.adaptive:
            return self.trace_tiles(image, self._compute_mean_scale_tiles(first_parts, size)), None

        whole_image = first_tiles[:1]
        reuses_first_pass = self.first_detector is None
        plan = TilePlan(
            image_size=size,
            overlap=self.overlap,
            tile_to_object_ratio=self._get_tile_to_object_ratio(),
            trained_range=self._get_trained_range(),
            min_tile_scale=self.min_tile_side,
            grids=[whole_image, compute_tile_grid(size, self.first_tiles, self.overlap)],
            remaining_tile_count=self.max_tiles,
            cover_whole_boxes=not reuses_first_pass,
            tiles=first_tiles if reuses_first_pass else whole_image,
        )
        parts = first_parts if reuses_first_pass else self._detect_candidates(image, plan.tiles)
        objects = self._merge_candidates(first_parts, first_tiles, size)
        if (objects.confidence >= _FALLBACK_BELOW_CONFIDENCE).any():
            new_tiles = plan.add_object_tiles(objects.xyxy, objects.confidence)
        else:
            new_tiles = plan.add_fallback_grid()
        while len(new_tiles):
            parts = parts + self._detect_candidates(image, new_tiles)
            objects = self._merge_candidates(parts, plan.tiles, size)
            new_tiles = plan.add_object_tiles(objects.xyxy, objects.confidence)

        next_plan = replace(plan, tiles=whole_image, remaining_tile_count=self.max_tiles, cover_whole_boxes=True)
        next_plan.add_object_tiles(objects.xyxy, objects.confidence)
        return self._merge_reported(image, plan.tiles, parts), next_plan

    def _run_planned_pass(self, image: np.ndarray, plan: TilePlan) -> Trace:
        """Run the tiles of `plan`, and add to it the tiles that objects are moving into."""
        tiles = plan.tiles
        parts = self._detect_candidates(image, tiles)
        objects = self._merge_candidates(parts, tiles, plan.image_size)
        plan.add_object_tiles(objects.xyxy, objects.confidence)
        return self._merge_reported(image, tiles, parts)

    def _detect_candidates(
        self, image: np.ndarray, tiles: np.ndarray, detector: Detector | None = None
    ) -> list[Detections]:
        """Return the detections of each tile, including those that are only confident enough to select tiles."""
        detector = self.detector if detector is None else detector
        operating_point = get_min_confidence(detector)
        if operating_point is not None and operating_point > self.first_min_confidence:
            detector = with_min_confidence(detector, self.first_min_confidence)
        classes = self.classes if get_class_names(detector) == self.class_names_ else None
        return replace(self, detector=detector, classes=classes).detect_tiles(image, tiles)

    def _merge_candidates(self, parts: list[Detections], tiles: np.ndarray, size: tuple[int, int]) -> Detections:
        return Merger(min_confidence=self.first_min_confidence, vote=False)(parts, tiles, size)

    def _merge_reported(self, image: np.ndarray, tiles: np.ndarray, parts: list[Detections]) -> Trace:
        if self.min_confidence_ is not None:
            parts = [part[part.confidence >= self.min_confidence_] for part in parts]
        if (trained_range := self._get_trained_range()) is None:
            return self.merge(image, tiles, parts)
        size = get_image_size(image)
        max_scales = trained_range.compute_max_scales(tiles, compute_tile_grid(size, self.first_tiles, self.overlap)[0])
        return Trace(tiles, parts, self.merger(parts, tiles, size, self.class_names_, self.min_confidence_, max_scales))

    def _compute_mean_scale_tiles(self, parts: list[Detections], size: tuple[int, int]) -> np.ndarray:
        detections = Detections.merge(parts)
        scales = compute_scales(detections.xyxy)
        scales = scales[(detections.confidence >= self.first_min_confidence) & np.isfinite(scales)]
        if not len(scales):
            return compute_grid_with_whole_image(size, self.first_tiles, self.overlap)
        tile_scale = max(scales.mean() * self._get_tile_to_object_ratio(), self.min_tile_side)
        grid = choose_grid(size, tile_scale, self.overlap, self.max_tiles)
        return compute_grid_with_whole_image(size, grid, self.overlap)


class VideoSlicer:
    """A `TwoPassDetector` for the frames of one camera. Between first passes, tiles are added as the objects move.

    A small object that appears outside the selected tiles is detected at the next first pass. A call is an `update`.
    """

    def __init__(self, two_pass: TwoPassDetector, refresh: int = 10) -> None:
        if refresh < 1:
            raise InputError(f"refresh must be 1 or more, not {refresh}")
        self.two_pass = two_pass
        self.refresh = refresh
        self.class_names_ = two_pass.class_names_
        self.min_confidence_ = two_pass.min_confidence_
        self._frame_size = (0, 0)
        self._frames_since_first_pass = 0
        self._tiles = np.empty((0, 4), int)
        self._plan: TilePlan | None = None

    def with_min_confidence(self, min_confidence: float) -> VideoSlicer:
        """Return a slicer in its initial state, with another operating point."""
        return VideoSlicer(self.two_pass.with_min_confidence(min_confidence), self.refresh)

    def for_video(self) -> VideoSlicer:
        """Return a slicer in its initial state, for another camera."""
        return VideoSlicer(self.two_pass, self.refresh)

    def update(self, image: np.ndarray) -> Detections:
        """Return the detections of the next frame."""
        image = as_bgr(image)
        self._frames_since_first_pass += 1
        if self._frames_since_first_pass >= self.refresh or get_image_size(image) != self._frame_size:
            trace, self._plan = self.two_pass._run_both_passes(image)
            self._frame_size = get_image_size(image)
            self._frames_since_first_pass = 0
            self._tiles = trace.tiles
            return trace.merged
        if self._plan is None:
            return self.two_pass.trace_tiles(image, self._tiles).merged
        return self.two_pass._run_planned_pass(image, self._plan).merged

    __call__ = update
