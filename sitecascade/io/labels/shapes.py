"""Axis-aligned bounding boxes of the shapes that labelling tools draw. Angles are clockwise, in degrees."""

import cmath
import math
from collections.abc import Sequence

Bounds = tuple[float, float, float, float]


def compute_bounds(xs: Sequence[float], ys: Sequence[float]) -> Bounds:
    """The `xyxy` box around points."""
    if not xs:
        raise ValueError("a shape has no points")
    return min(xs), min(ys), max(xs), max(ys)


def compute_rotated_bounds(xyxy: Sequence[float], degrees: float, pivot: Sequence[float] | None = None) -> Bounds:
    """The box around the rectangle `xyxy` after rotation about `pivot`, by default its centre."""
    left, top, right, bottom = xyxy
    if not degrees:
        return left, top, right, bottom
    rotation = cmath.rect(1, math.radians(degrees))
    origin = complex((left + right) / 2, (top + bottom) / 2) if pivot is None else complex(*pivot)
    corners = [(complex(x, y) - origin) * rotation + origin for x in (left, right) for y in (top, bottom)]
    # Rounding keeps the result of a right angle exact.
    return compute_bounds([round(point.real, 9) for point in corners], [round(point.imag, 9) for point in corners])


def compute_ellipse_bounds(x: float, y: float, x_radius: float, y_radius: float, degrees: float) -> Bounds:
    """The box around an ellipse that is rotated about its centre (`x`, `y`)."""
    rotation = cmath.rect(1, math.radians(degrees))
    half_width = math.hypot(x_radius * rotation.real, y_radius * rotation.imag)
    half_height = math.hypot(x_radius * rotation.imag, y_radius * rotation.real)
    return x - half_width, y - half_height, x + half_width, y + half_height
