"""Zones and counting lines, in the pixels of the reference view."""

import math
from dataclasses import dataclass
from numbers import Real

import cv2
import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.errors import InputError
from sitecascade.safety.validation import prefix_errors, validate_name, validate_points

MAX_VERTEX_COUNT = 1000
FRAME_TOLERANCE_FRACTION = 0.02  # drawing tools allow a vertex slightly outside the image


@dataclass(frozen=True, eq=False, init=False)
class Zone:
    """A named simple polygon.

    Parameters
    ----------
    name : str
    polygon : (n, 2) array
        Vertices in pixels of the reference view, which is the first frame unless a reference image is given.
    hazard : bool, default True
        Whether a track that heads for the zone raises `approach`.
    time_limit : float, optional
        Seconds inside the zone after which a track raises `loiter`.

    Examples
    --------
    >>> Zone("pit", [[0, 0], [40, 0], [40, 30], [0, 0]]).polygon.shape
    (3, 2)
    """

    name: str
    polygon: np.ndarray
    hazard: bool
    time_limit: float | None

    def __init__(self, name: str, polygon: ArrayLike, *, hazard: bool = True, time_limit: float | None = None) -> None:
        object.__setattr__(self, "name", validate_name(name, "zone"))
        with prefix_errors(f"zone {self.name!r}"):
            object.__setattr__(self, "polygon", validate_polygon(polygon))
            if not isinstance(hazard, bool | np.bool_):
                raise InputError(f'"hazard" must be true or false, not {hazard!r}')
            is_number = isinstance(time_limit, Real) and not isinstance(time_limit, bool)
            if time_limit is not None and not (is_number and 0 < time_limit < 1e9):
                raise InputError(f'"time_limit" must be a positive number of seconds, not {time_limit!r}')
        object.__setattr__(self, "hazard", bool(hazard))
        object.__setattr__(self, "time_limit", None if time_limit is None else float(time_limit))


@dataclass(frozen=True, eq=False, init=False)
class Line:
    """A named counting line.

    Parameters
    ----------
    name : str
    points : (n, 2) array
        Two or more points in pixels of the reference view. Looking along the line from its first point, a crossing
        from left to right has the direction `in`: downwards, for a line drawn from left to right.

    Examples
    --------
    >>> Line("gate", [[0, 50], [100, 50]]).points.shape
    (2, 2)
    """

    name: str
    points: np.ndarray

    def __init__(self, name: str, points: ArrayLike) -> None:
        object.__setattr__(self, "name", validate_name(name, "line"))
        with prefix_errors(f"line {self.name!r}"):
            vertices = validate_points(points, '"points"')
            vertices = vertices[np.diff(vertices, axis=0, prepend=np.nan).any(axis=1)]
            _validate_vertices(vertices, "line", min_count=2)
        object.__setattr__(self, "points", vertices)


def validate_polygon(polygon: ArrayLike) -> np.ndarray:
    """Return the (n, 2) vertices of a simple polygon with an area, without repeated vertices."""
    vertices = validate_points(polygon, "the polygon")
    vertices = vertices[(vertices != np.roll(vertices, -1, axis=0)).any(axis=1)]
    _validate_vertices(vertices, "polygon", min_count=3)
    if edges := _find_intersecting_edges(vertices):
        raise InputError(f"the polygon crosses itself: the edges from vertices {edges[0]} and {edges[1]} intersect")
    if cv2.contourArea(vertices.astype(np.float32)) < 1:
        raise InputError("the polygon has no area: its vertices are collinear")
    return vertices


def validate_inside_frame(vertices: np.ndarray, frame_size: tuple[float, float] | None, description: str) -> None:
    """Reject a shape that was drawn on a larger image. Without `frame_size`, only the top and left are checked."""
    size = np.array(frame_size or (math.inf, math.inf))
    tolerance = FRAME_TOLERANCE_FRACTION * (size if frame_size else np.abs(vertices).max())
    is_outside = ((vertices < -tolerance) | (vertices > size + tolerance)).any(axis=1)
    is_outside |= ((vertices <= 0).all(axis=0) | (vertices >= size).all(axis=0)).any()
    if is_outside.any():
        x, y = vertices[is_outside.argmax()]
        frame = f"{size[0]:g}x{size[1]:g} frame" if frame_size else "frame"
        raise InputError(f"{description}: the vertex ({x:g}, {y:g}) lies outside the {frame}")


def _validate_vertices(vertices: np.ndarray, kind: str, min_count: int) -> None:
    if not min_count <= len(vertices) <= MAX_VERTEX_COUNT:
        raise InputError(
            f"a {kind} needs from {min_count} to {MAX_VERTEX_COUNT} distinct vertices, not {len(vertices)}"
        )
    if np.abs(vertices).max() <= 1:
        raise InputError("the vertices must be in pixels, not fractions of the frame")


def _find_intersecting_edges(vertices: np.ndarray) -> list[int]:
    """Return the numbers, from 1, of the first two non-adjacent edges that intersect; an empty list if none do."""
    ends = np.roll(vertices, -1, axis=0)
    edges = (ends - vertices)[:, None]
    offsets = vertices - vertices[:, None]
    sides = np.sign(edges[..., 0] * offsets[..., 1] - edges[..., 1] * offsets[..., 0])
    straddles = sides * np.roll(sides, -1, axis=1) <= 0  # edge j has an end on each side of edge i's line, or on it
    bounds_overlap = (np.minimum(vertices, ends)[:, None] <= np.maximum(vertices, ends)).all(axis=2)
    intersects = np.triu(straddles & straddles.T & bounds_overlap & bounds_overlap.T, 2)
    intersects[0, -1] = False
    return (np.argwhere(intersects)[:1].ravel() + 1).tolist()
