"""Renderer for an oblique orthographic view, as from a mast at the edge of a site."""

from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.synth.meshes import Mesh

_OVERSAMPLING = 2
_FRACTION_BITS = 4


@dataclass(frozen=True)
class SlantedView:
    """`elevation` is the camera's angle above the ground; `sun` is the shadow of a one-metre pole."""

    elevation: float
    sun: tuple[float, float]

    def project(self, points: np.ndarray) -> np.ndarray:
        """Transform `points` to camera axes: x right, y down and z towards the camera."""
        cos, sin = np.cos(self.elevation), np.sin(self.elevation)
        return points @ np.array([[1, 0, 0], [0, sin, cos], [0, -cos, sin]])

    def compute_box(self, mesh: Mesh) -> np.ndarray:
        """Return the xyxy bounding box of `mesh`, whose unit is the pixel, with its origin at (0, 0)."""
        points = self.project(mesh.corners).reshape(-1, 3)[:, :2]
        return np.concatenate([points.min(axis=0), points.max(axis=0)])

    def draw(self, image: np.ndarray, mesh: Mesh, position: np.ndarray) -> None:
        """Render `mesh` and its shadow into `image`, with its origin at the pixel `position`."""
        faces = self.project(mesh.corners)
        shadows = self.project(mesh.corners + mesh.corners[..., 2:] * np.array([*self.sun, -1]))
        points = np.vstack([faces, shadows]).reshape(-1, 3)[:, :2] + position
        start = np.maximum(points.min(axis=0) - 2, 0).astype(int)
        stop = np.maximum(points.max(axis=0) + 3, 0).astype(int)
        patch = image[start[1] : stop[1], start[0] : stop[0]]
        if not patch.size:
            return
        shift = np.append(position - start, 0)
        layer = np.zeros((patch.shape[0] * _OVERSAMPLING, patch.shape[1] * _OVERSAMPLING, 4), np.uint8)
        for outline in _to_fixed_point((shadows + shift) * _OVERSAMPLING):
            cv2.fillConvexPoly(layer, outline, (10, 4, 0, 110), cv2.LINE_8, _FRACTION_BITS)
        _paint_nearest(
            layer, (faces + shift) * _OVERSAMPLING, self.project(mesh.compute_normals()), self._shade_faces(mesh)
        )
        soft = cv2.GaussianBlur(cv2.resize(layer, patch.shape[1::-1], interpolation=cv2.INTER_AREA), (3, 3), 0.5)
        patch[:] = np.minimum(patch * (1 - soft[..., 3:] / np.float32(255)) + soft[..., :3], 255)

    def _shade_faces(self, mesh: Mesh) -> np.ndarray:
        towards_sun = np.array([-self.sun[0], -self.sun[1], 1]) / np.hypot(np.hypot(*self.sun), 1)
        return mesh.colours * (0.62 + 0.42 * np.maximum(mesh.compute_normals() @ towards_sun, 0))[:, None]


def _paint_nearest(layer: np.ndarray, faces: np.ndarray, normals: np.ndarray, colours: np.ndarray) -> None:
    """Rasterise with a depth buffer, since the parts of a machine intersect and have no valid painting order."""
    nearest = np.full(layer.shape[:2], -np.inf, np.float32)
    for index in np.flatnonzero(normals[:, 2] > 0.02):
        face = faces[index]
        nx, ny, nz = normals[index]
        left, top = np.maximum(face[:, :2].min(axis=0), 0).astype(int)
        right, bottom = np.maximum(face[:, :2].max(axis=0) + 1, 0).astype(int)
        depth_buffer = nearest[top:bottom, left:right]
        if not depth_buffer.size:
            continue
        inside = np.zeros(depth_buffer.shape, np.uint8)
        cv2.fillConvexPoly(inside, _to_fixed_point(face - (left, top, 0)), (1,), cv2.LINE_8, _FRACTION_BITS)
        x, y = np.arange(depth_buffer.shape[1]) + left - face[0, 0], np.arange(depth_buffer.shape[0]) + top - face[0, 1]
        depth = (face[0, 2] - x * nx / nz).astype(np.float32) - (y * ny / nz).astype(np.float32)[:, None]
        visible = inside.view(bool) & (depth > depth_buffer)
        depth_buffer[visible] = depth[visible]
        layer[top:bottom, left:right][visible] = (*np.minimum(colours[index], 255), 255)


def _to_fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint((points[..., :2] - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
