"""Meshes of coloured quadrilaterals, in metres: x to the right, y down the image, z up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Mesh:
    """Corners (n, 4, 3) and BGR colours (n, 3) of the faces, and each corner's displacement at full swing."""

    corners: np.ndarray
    colours: np.ndarray
    swing: np.ndarray

    @classmethod
    def merge(cls, *parts: Mesh) -> Mesh:
        """Concatenate meshes."""
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in cls.__dataclass_fields__))

    def transform(self, x: float, y: float, z: float = 0, heading: float = 0, swing: float = 0) -> Mesh:
        """Apply `swing`, rotate by `heading` radians about the z axis, and translate."""
        cos, sin = np.cos(heading), np.sin(heading)
        rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        return Mesh(
            (self.corners + swing * self.swing) @ rotation + np.array([x, y, z]), self.colours, self.swing @ rotation
        )

    def compute_normals(self) -> np.ndarray:
        """Return the (n, 3) unit normals of the faces."""
        normals = np.cross(self.corners[:, 2] - self.corners[:, 0], self.corners[:, 3] - self.corners[:, 1])
        return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)

    def rotate_to_horizontal(self) -> Mesh:
        """Rotate the z axis onto the x axis."""
        return Mesh(self.corners[..., [2, 0, 1]], self.colours, self.swing[..., [2, 0, 1]])

    def scale(self, factor: float) -> Mesh:
        """Scale about the origin."""
        return Mesh(self.corners * factor, self.colours, self.swing * factor)

    def add_hinge(self, height: float, amplitude: float) -> Mesh:
        """Make the mesh swing along x, by `amplitude` for each metre below `height`."""
        return Mesh(self.corners, self.colours, (height - self.corners[..., 2:]) * np.array([amplitude, 0, 0]))


def build_loft(rings: Sequence[Sequence[float]], colours: ArrayLike, sides: int = 10, squareness: float = 0) -> Mesh:
    """Build a closed mesh through `rings` of (z, half length, half width[, x]), ordered from bottom to top.

    `colours` is one colour, or one for each band between two rings; an end has the colour of its band.
    """
    angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    outline = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    outline = np.sign(outline) * np.abs(outline) ** (1 - squareness)
    table = np.array([[*ring, 0][:4] for ring in rings], float)
    table = np.vstack([table[0] * [1, 0, 0, 1], table, table[-1] * [1, 0, 0, 1]])
    points = np.empty((len(table), sides + 1, 3))
    points[..., :2] = outline * table[:, None, 1:3]
    points[..., 2] = table[:, :1]
    points[..., 0] += table[:, 3:]
    corners = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], axis=2).reshape(-1, 4, 3)
    bands = np.pad(np.broadcast_to(np.array(colours, float), (len(rings) - 1, 3)), ((1, 1), (0, 0)), "edge")
    return Mesh(corners, np.repeat(bands, sides, axis=0), np.zeros_like(corners))


def build_block(length: float, width: float, bottom: float, top: float, colour: ArrayLike) -> Mesh:
    """Build a cuboid around the vertical axis."""
    return build_loft([(z, length / 2, width / 2) for z in (bottom, top)], colour, sides=4, squareness=1)


def build_cylinder(radius: float, bottom: float, top: float, colour: ArrayLike, sides: int = 12) -> Mesh:
    """Build an upright cylinder."""
    return build_loft([(z, radius, radius) for z in (bottom, top)], colour, sides)
