"""Intersections of straight paths with polygons, polylines and each other."""

import math

import numpy as np

from sitecascade.core.jit import kernel, kernel_helper

STEPS_PER_HORIZON = 80
MAX_HORIZON_COUNT = 3  # how far ahead the closest point of a dangerous approach is searched for


@kernel
def intersect_polygon(points: np.ndarray, velocity: np.ndarray, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's distance from the polygon, negative inside, and the seconds until its path meets an edge."""
    distance = np.empty(len(points))
    seconds = np.empty(len(points))
    for i in range(len(points)):
        vx, vy = velocity[i, 0], velocity[i, 1]
        min_squared_distance = min_seconds = np.inf
        inside = False
        for vertex in range(len(polygon)):
            x, y = polygon[vertex, 0] - points[i, 0], polygon[vertex, 1] - points[i, 1]
            dx, dy = polygon[vertex - 1, 0] - polygon[vertex, 0], polygon[vertex - 1, 1] - polygon[vertex, 1]
            min_squared_distance = min(min_squared_distance, _compute_squared_distance(x, y, dx, dy))
            if (y > 0) != (polygon[vertex - 1, 1] > points[i, 1]) and x - y * dx / dy > 0:
                inside = not inside
            determinant = vx * dy - vy * dx
            if determinant != 0 and 0 <= (x * vy - y * vx) / determinant <= 1 and (x * dy - y * dx) / determinant >= 0:
                min_seconds = min(min_seconds, (x * dy - y * dx) / determinant)
        distance[i] = -math.sqrt(min_squared_distance) if inside else math.sqrt(min_squared_distance)
        seconds[i] = min_seconds
    return distance, seconds


@kernel
def intersect_polyline(starts: np.ndarray, ends: np.ndarray, polyline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed number of intersections of each step with the polyline, and its end's distance from it.

    A step from the polyline's left to its right counts +1. A point on either line counts as lying on its right, so
    that a path through a vertex, or one that pauses on the polyline, is counted once.
    """
    counts = np.zeros(len(starts), np.int64)
    distance = np.empty(len(starts))
    for i in range(len(starts)):
        step_x, step_y = ends[i, 0] - starts[i, 0], ends[i, 1] - starts[i, 1]
        min_squared_distance = np.inf
        for vertex in range(len(polyline) - 1):
            x, y = polyline[vertex, 0] - ends[i, 0], polyline[vertex, 1] - ends[i, 1]
            next_x, next_y = polyline[vertex + 1, 0] - ends[i, 0], polyline[vertex + 1, 1] - ends[i, 1]
            dx, dy = polyline[vertex + 1, 0] - polyline[vertex, 0], polyline[vertex + 1, 1] - polyline[vertex, 1]
            min_squared_distance = min(min_squared_distance, _compute_squared_distance(x, y, dx, dy))
            if (step_x * y >= step_y * x) != (step_x * next_y >= step_y * next_x):
                start_x, start_y = polyline[vertex, 0] - starts[i, 0], polyline[vertex, 1] - starts[i, 1]
                counts[i] += int(dy * x >= dx * y) - int(dy * start_x >= dx * start_y)
        distance[i] = math.sqrt(min_squared_distance)
    return counts, distance


@kernel
def find_closest_approaches(
    xyxy: np.ndarray, velocity: np.ndarray, is_machine: np.ndarray, limits: np.ndarray, ground: np.ndarray,
    horizon: float, limit_factor: float,
) -> np.ndarray:  # fmt: skip
    """Return the worker and machine pairs whose boxes come closer than `limit_factor` times the limit in the horizon.

    Each row holds the worker, the machine, the seconds until they are inside the limit itself (infinite if not in the
    horizon), their minimum distance and the seconds until then. Distances are measured through the homography `ground`.
    """
    machine_count = 0
    swept = np.empty((len(xyxy), 4))
    for i in range(len(xyxy)):
        machine_count += is_machine[i]
        # Twice the limit, since the scale of the ground changes along the way.
        radius = (
            0.0
            if is_machine[i]
            else 2 * limit_factor * limits[i] * _compute_pixels_per_unit(xyxy[i, 0], xyxy[i, 3], ground)
        )
        for k in range(2):
            swept[i, k] = xyxy[i, k] + min(velocity[i, k] * horizon, 0.0) - radius
            swept[i, k + 2] = xyxy[i, k + 2] + max(velocity[i, k] * horizon, 0.0) + radius
    pairs = np.empty((machine_count * (len(xyxy) - machine_count), 5))
    pair_count = 0
    for j in range(len(xyxy)):
        for i in range(len(xyxy) if is_machine[j] else 0):
            if is_machine[i] or swept[i, 0] > swept[j, 2] or swept[j, 0] > swept[i, 2]:
                continue
            if swept[i, 1] > swept[j, 3] or swept[j, 1] > swept[i, 3]:
                continue
            min_gap = entry_seconds = np.inf
            closest = 0.0
            for step in range(MAX_HORIZON_COUNT * STEPS_PER_HORIZON + 1):
                if step > STEPS_PER_HORIZON and entry_seconds == np.inf:
                    break
                seconds = horizon * step / STEPS_PER_HORIZON
                x, other_x = _find_closest_coordinates(xyxy, velocity, i, j, 0, seconds)
                y, other_y = _find_closest_coordinates(xyxy, velocity, i, j, 1, seconds)
                gap = _compute_ground_distance(x, y, other_x, other_y, ground)
                if gap < min_gap - 1e-6:
                    min_gap, closest = gap, seconds
                if gap < limits[i]:
                    entry_seconds = min(entry_seconds, seconds)
                if gap > min_gap + limits[i]:  # they have passed
                    break
            if min_gap < limit_factor * limits[i]:
                row = pairs[pair_count]
                row[0], row[1], row[2], row[3], row[4] = i, j, entry_seconds, min_gap, closest
                pair_count += 1
    return pairs[:pair_count]


@kernel_helper
def _compute_squared_distance(x: float, y: float, dx: float, dy: float) -> float:
    """Return the squared distance from the origin to the segment from (x, y) to (x + dx, y + dy)."""
    fraction = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy), 0.0), 1.0)
    return (x + fraction * dx) ** 2 + (y + fraction * dy) ** 2


@kernel_helper
def _compute_ground_distance(x: float, y: float, other_x: float, other_y: float, ground: np.ndarray) -> float:
    depth = ground[2, 0] * x + ground[2, 1] * y + ground[2, 2]
    other_depth = ground[2, 0] * other_x + ground[2, 1] * other_y + ground[2, 2]
    if min(depth, other_depth) <= 0:  # above the horizon, only boxes that touch are known to be close
        return 0.0 if x == other_x and y == other_y else np.inf
    total = 0.0
    for k in range(2):
        coordinate = (ground[k, 0] * x + ground[k, 1] * y + ground[k, 2]) / depth
        total += (coordinate - (ground[k, 0] * other_x + ground[k, 1] * other_y + ground[k, 2]) / other_depth) ** 2
    return math.sqrt(total)


@kernel_helper
def _compute_pixels_per_unit(x: float, y: float, ground: np.ndarray) -> float:
    """Return the maximum number of pixels that a unit of ground covers at a point, in any of four directions."""
    horizontal = _compute_ground_distance(x, y, x + 1, y, ground)
    vertical = _compute_ground_distance(x, y, x, y + 1, ground)
    diagonal = min(
        _compute_ground_distance(x, y, x + 0.7, y + 0.7, ground),
        _compute_ground_distance(x, y, x - 0.7, y + 0.7, ground),
    )
    return 1 / min(horizontal, vertical, diagonal)


@kernel_helper
def _find_closest_coordinates(
    xyxy: np.ndarray, velocity: np.ndarray, i: int, j: int, axis: int, seconds: float
) -> tuple[float, float]:
    """Return the coordinates of boxes `i` and `j` along `axis` that are closest to each other after `seconds`."""
    low, high = xyxy[i, axis] + velocity[i, axis] * seconds, xyxy[i, axis + 2] + velocity[i, axis] * seconds
    shift = velocity[j, axis] * seconds
    other = min(max((low + high) / 2, xyxy[j, axis] + shift), xyxy[j, axis + 2] + shift)
    return min(max(other, low), high), other
