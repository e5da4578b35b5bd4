"""Polygons of the reference view in which nothing is detected."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.safety.validation import prefix_errors
from sitecascade.safety.zones import validate_polygon
from sitecascade.tracking.camera.reference_view import map_to_reference

_SUBPIXEL_BITS = 4


class Exclusions:
    """A box is excluded if its centre lies in one of the (n, 2) `polygons`. An instance without polygons is false."""

    def __init__(self, polygons: Iterable[ArrayLike] = ()) -> None:
        with prefix_errors("exclusions"):
            self.polygons = [validate_polygon(polygon).astype(np.float32) for polygon in polygons]
        self._mask_key: object = None
        self._mask = np.zeros((0, 0), np.uint8)

    def __bool__(self) -> bool:
        return bool(self.polygons)

    def filter_detections(self, detections: Detections, camera: np.ndarray | None = None) -> Detections:
        """Return the detections that are not excluded. They are in the pixels of a frame with the affine `camera`."""
        if not self.polygons or not len(detections):
            return detections
        centres = boxes.get_centres(map_to_reference(detections, camera).xyxy).tolist()
        return detections[
            [all(cv2.pointPolygonTest(polygon, centre, False) < 0 for polygon in self.polygons) for centre in centres]
        ]

    def get_mask(self, shape: tuple[int, int], scale: float = 1.0, camera: np.ndarray | None = None) -> np.ndarray:
        """Return a read-only uint8 mask of `shape`, (height, width), that is 1 where centres are excluded.

        The mask's pixels are those of the frame with the affine `camera`, multiplied by `scale`. The same array is
        returned until an argument changes.
        """
        key = shape, scale, None if camera is None else camera.tobytes()
        if key != self._mask_key:
            affine = scale * (np.eye(2, 3) if camera is None else camera)
            mask = np.zeros(shape, np.uint8)
            for polygon in self.polygons:  # one at a time, or their overlaps would cancel
                vertices = (polygon @ affine[:, :2].T + affine[:, 2] - 0.5) * 2**_SUBPIXEL_BITS
                cv2.fillPoly(mask, [np.rint(vertices).astype(np.int32)], 1, shift=_SUBPIXEL_BITS)
            mask.flags.writeable = False
            self._mask_key, self._mask = key, mask
        return self._mask
