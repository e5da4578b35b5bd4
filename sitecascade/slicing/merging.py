"""Merging of per-tile detections into detections of the image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.nms import apply_nms, find_suppressors
from sitecascade.slicing.border_fragments import compute_tile_interiors, merge_border_fragments
from sitecascade.slicing.scales import compute_scales
from sitecascade.slicing.voting import compute_voted_confidence

type Threshold = float | Mapping[Any, float]


@dataclass(frozen=True, kw_only=True)
class Merger:
    """A confidence filter, then NMS per tile and class, per class, and across classes.

    Each threshold is a number, or a mapping from class names or ids to numbers; omitted classes keep the default.
    With `seams=False, vote=False` this is the slicing paper's procedure.

    Parameters
    ----------
    min_confidence : float or mapping
        Applied in addition to the detector's own operating point.
    max_overlap_tile, max_overlap_class, max_overlap_across : float or mapping
        The IoU thresholds of the three NMS steps. Between two classes the higher threshold applies.
    seams : bool
        After the first NMS, remove or join the boxes that tile borders truncate.
    vote : bool
        Lower the confidence of a box that other tiles containing it score lower or do not detect.

    Examples
    --------
    >>> tiles = np.array([[0, 0, 100, 100], [80, 0, 180, 100]])
    >>> halves = [Detections([[60, 10, 100, 50]]), Detections([[0, 10, 50, 50]])]
    >>> Merger()(halves, tiles, (180, 100)).xyxy.tolist()
    [[60.0, 10.0, 130.0, 50.0]]
    """

    min_confidence: Threshold = -np.inf
    max_overlap_tile: Threshold = 0.5
    max_overlap_class: Threshold = 0.5
    max_overlap_across: Threshold = 0.8
    seams: bool = True
    vote: bool = True

    def __call__(
        self,
        parts: Sequence[Detections],
        tiles: np.ndarray,
        size: tuple[int, int],
        class_names: Sequence[str] = (),
        floor: float | None = None,
        max_scales: np.ndarray | None = None,
    ) -> Detections:
        """Merge the detections of all tiles of one image.

        Parameters
        ----------
        parts : sequence of Detections
            One for each tile, in that tile's coordinates.
        tiles : ndarray of shape (n_tiles, 4)
            `xyxy` in pixels.
        size : (width, height)
            Of the image, in pixels.
        class_names : sequence of str
            Needed for thresholds that are given by class name.
        floor : float, optional
            The detector's operating point, the lower bound of voted confidences; by default the lowest confidence.
        max_scales : ndarray of shape (n_tiles,), optional
            Each tile reports, and votes on, only boxes whose sqrt(area) is below its value, in pixels.

        Returns
        -------
        Detections
            In image coordinates, by descending confidence.
        """

        def get_thresholds(name: str, detections: Detections) -> np.ndarray:
            return _expand_threshold(getattr(self, name), getattr(Merger, name), detections.class_id, class_names)

        def get_nms_arguments(name: str, detections: Detections) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return detections.xyxy, detections.confidence, get_thresholds(name, detections)

        detections, tile_index = to_image_coordinates(parts, tiles)
        is_valid = np.isfinite(detections.xyxy.sum(axis=1))
        is_valid &= detections.confidence >= get_thresholds("min_confidence", detections)
        if max_scales is None:
            max_scales = np.full(len(tiles), np.inf)
        else:
            is_valid &= compute_scales(detections.xyxy) < max_scales[tile_index]
        if not is_valid.all():
            detections, tile_index = detections[is_valid], tile_index[is_valid]

        groups = detections.class_id * len(tiles) + tile_index
        kept = np.sort(apply_nms(*get_nms_arguments("max_overlap_tile", detections), groups))
        detections, tile_index = detections[kept], tile_index[kept]

        interiors = compute_tile_interiors(tiles, size)
        if self.seams:
            detections, tile_index = merge_border_fragments(detections, tile_index, tiles, interiors)

        suppressor = find_suppressors(*get_nms_arguments("max_overlap_class", detections), detections.class_id)
        if self.vote and len(detections):
            operating_point = detections.confidence.min() if floor is None else floor
            lower_bound = np.maximum(operating_point, get_thresholds("min_confidence", detections))
            confidence = compute_voted_confidence(
                detections, suppressor, tile_index, tiles, interiors, lower_bound, max_scales
            )
            detections = detections.replace(confidence=confidence)
        detections = detections[np.flatnonzero(suppressor == np.arange(len(detections)))]

        return detections[apply_nms(*get_nms_arguments("max_overlap_across", detections))]


def to_image_coordinates(parts: Sequence[Detections], tiles: np.ndarray) -> tuple[Detections, np.ndarray]:
    """Return the boxes of all tiles in image coordinates, and the tile index of each."""
    if tiles.shape != (len(parts), 4):
        raise InputError(f"tiles must have shape ({len(parts)}, 4) for {len(parts)} parts, not {tiles.shape}")
    detections = Detections.merge(parts)
    tile_index = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    offsets = tiles[:, [0, 1, 0, 1]].take(tile_index, axis=0)
    return detections.replace(xyxy=detections.xyxy + offsets), tile_index


def resolve_class_id(name_or_id: str | int, class_names: Sequence[str]) -> int:
    """Return the id of a class that is given by name or id."""
    if not isinstance(name_or_id, str):
        return name_or_id
    if name_or_id not in class_names:
        available = ", ".join(class_names) or "no class names"
        raise InputError(f"no class is named {name_or_id!r}; the detector has {available}")
    return class_names.index(name_or_id)


def _expand_threshold(
    threshold: Threshold, default: float, class_id: np.ndarray, class_names: Sequence[str]
) -> np.ndarray:
    """Return a scalar threshold as it is, and a per-class one as one value for each box."""
    if not isinstance(threshold, Mapping):
        return np.asarray(threshold)
    values = np.full(len(class_id), default)
    for name_or_id, value in threshold.items():
        values[class_id == resolve_class_id(name_or_id, class_names)] = value
    return values
