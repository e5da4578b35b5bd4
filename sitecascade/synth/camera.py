"""Renderer for a nadir camera at a height of 20 m, with directional sunlight."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.synth.meshes import Mesh

FULL_SIZE = (1920, 1080)
ALTITUDE_METRES = 20.0
PIXELS_PER_METRE = 66.0  # on the ground
_SHADOW_DEPTH = (0.36, 0.44, 0.48)  # the sky lights shadows, so they keep more of their blue
_OVERSAMPLING = 2
_FRACTION_BITS = 4
_MARGIN = 4

type Region = tuple[slice, slice]


@dataclass(frozen=True)
class Camera:
    """`size` is the central crop of the full frame; `sun` is the shadow vector of a one-metre pole."""

    size: tuple[int, int]
    sun: tuple[float, float]

    @property
    def half_extent(self) -> np.ndarray:
        """Ground distance in metres from the image centre to its edges."""
        return np.array(self.size) / 2 / PIXELS_PER_METRE

    def project(self, points: np.ndarray) -> np.ndarray:
        """Project (..., 3) points in metres to (..., 2) pixels."""
        return (
            points[..., :2] * (PIXELS_PER_METRE * ALTITUDE_METRES / (ALTITUDE_METRES - points[..., 2:]))
            + np.array(self.size) / 2
        )

    def draw(self, image: np.ndarray, meshes: Iterable[Mesh]) -> list[Region]:
        """Paint the shadows and then the solids, in order, and return the regions that changed."""
        solids = [(mesh, mesh.compute_normals()) for mesh in meshes]
        regions = [paint(image, *solid) for paint in (self._draw_shadow, self._draw_solid) for solid in solids]
        return [region for region in regions if region]

    def _draw_shadow(self, image: np.ndarray, mesh: Mesh, normals: np.ndarray) -> Region | None:
        corners = mesh.corners[normals @ self._get_sun_direction() > 0]
        outlines = self.project(corners + corners[..., 2:] * np.array([*self.sun, -1]))
        if not (region := self._get_bounding_region(outlines)):
            return None
        patch = image[region]
        shade = np.zeros(patch.shape[:2], np.uint8)
        for outline in _to_fixed_point(outlines, region, 1):
            cv2.fillConvexPoly(shade, outline, (255,), cv2.LINE_8, _FRACTION_BITS)
        soft = cv2.GaussianBlur(shade, (5, 5), 1.4)
        light = cv2.merge([cv2.convertScaleAbs(soft, alpha=-depth, beta=255) for depth in _SHADOW_DEPTH])
        patch[:] = cv2.multiply(patch, light, scale=1 / 255)
        return region

    def _draw_solid(self, image: np.ndarray, mesh: Mesh, normals: np.ndarray) -> Region | None:
        centres = mesh.corners.mean(axis=1)
        visible = np.flatnonzero(np.sum(normals * (np.array([0, 0, ALTITUDE_METRES]) - centres), axis=1) > 0)
        visible = visible[np.argsort(centres[visible, 2], kind="stable")]  # higher faces occlude lower ones
        outlines = self.project(mesh.corners[visible])
        if not (region := self._get_bounding_region(outlines)):
            return None
        light = 0.5 + 0.12 * normals[visible, 2] + 0.5 * np.maximum(normals[visible] @ self._get_sun_direction(), 0)
        patch = image[region]
        height, width = patch.shape[:2]
        layer = np.zeros((height * _OVERSAMPLING, width * _OVERSAMPLING, 4), np.uint8)
        colours = (mesh.colours[visible] * light[:, None]).tolist()
        for outline, colour in zip(_to_fixed_point(outlines, region, _OVERSAMPLING), colours, strict=True):
            cv2.fillConvexPoly(layer, outline, (*colour, 255), cv2.LINE_8, _FRACTION_BITS)
        soft = cv2.GaussianBlur(cv2.resize(layer, (width, height), interpolation=cv2.INTER_AREA), (3, 3), 0.6)
        behind = cv2.multiply(patch, cv2.cvtColor(255 - soft[..., 3], cv2.COLOR_GRAY2BGR), scale=1 / 255)
        patch[:] = cv2.add(behind, cv2.cvtColor(soft, cv2.COLOR_BGRA2BGR))
        return region

    def _get_sun_direction(self) -> np.ndarray:
        return np.array([-self.sun[0], -self.sun[1], 1]) / np.hypot(np.hypot(*self.sun), 1)

    def _get_bounding_region(self, outlines: np.ndarray) -> Region | None:
        if not len(outlines):
            return None
        x, y = outlines[..., 0], outlines[..., 1]
        left, right = max(int(x.min()) - _MARGIN, 0), min(int(x.max()) + _MARGIN, self.size[0])
        top, bottom = max(int(y.min()) - _MARGIN, 0), min(int(y.max()) + _MARGIN, self.size[1])
        return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def _to_fixed_point(outlines: np.ndarray, region: Region, scale: int) -> np.ndarray:
    """Convert to OpenCV's drawing coordinates, whose integers are pixel centres rather than pixel corners."""
    inside = (outlines - (region[1].start, region[0].start)) * scale - 0.5
    return np.rint(inside * 2**_FRACTION_BITS).astype(np.int32)
