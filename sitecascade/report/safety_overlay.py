"""Zones, lines, exclusions and active warnings on a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.report.draw import (
    DANGER_COLOUR,
    Colour,
    draw_arrow,
    draw_camera_fault,
    draw_label,
    get_line_width,
    pixels,
)
from sitecascade.safety.monitor import SafetyMonitor

IDLE_COLOUR = (235, 190, 70)
WARNING_COLOUR = (0, 190, 255)
OCCUPIED_COLOUR = (110, 210, 90)
LINE_COLOUR = (230, 110, 230)
EXCLUSION_COLOUR = (70, 70, 70)
MAX_CAPTION_COUNT = 8
_ARROW_LINE_WIDTHS = 22


def draw_safety(
    image: np.ndarray,
    monitor: SafetyMonitor,
    tracks: Detections,
    camera: np.ndarray | None = None,
    captions: bool = True,
    *,
    exclusions: Sequence[np.ndarray] = (),
) -> None:
    """Draw the zones, the lines, the active warnings and any camera fault, in place.

    Parameters
    ----------
    image : (height, width, 3) uint8 array
    monitor : SafetyMonitor
        After `update` for this frame.
    tracks : Detections
    camera : (2, 3) array, optional
        `FrameResult.camera`.
    captions : bool, default True
        Whether warnings and the camera fault are also drawn as text.
    exclusions : sequence of (n, 2) arrays
        Polygons to shade.

    Examples
    --------
    >>> draw_safety(np.zeros((120, 160, 3), np.uint8), SafetyMonitor(), Detections())
    """
    warnings: list[tuple[Sequence[int], str, Colour]] = [
        (pair, f"NEAR MISS: worker #{pair[0]}, machine #{pair[1]}", DANGER_COLOUR) for pair in monitor.endangered
    ]
    zones = {zone.name: zone for zone in monitor.zones}
    zone_colours = {name: WARNING_COLOUR for _, name in monitor.approaching}
    for (track_id, name), seconds in monitor.inside.items():
        time_limit = zones[name].time_limit
        if zones[name].hazard or (time_limit is not None and seconds >= time_limit):
            warnings.append(([track_id], f"#{track_id} in {name} for {seconds:.0f} s", DANGER_COLOUR))
            zone_colours[name] = DANGER_COLOUR
        else:
            zone_colours.setdefault(name, OCCUPIED_COLOUR)
    warnings += [([key[0]], f"#{key[0]} approaches {key[1]}", WARNING_COLOUR) for key in monitor.approaching]
    for polygon in exclusions:
        _draw_polygon(image, _map_points(polygon, camera), "", EXCLUSION_COLOUR, opacity=0.5)
    for zone in monitor.zones:
        _draw_polygon(image, _map_points(zone.polygon, camera), zone.name, zone_colours.get(zone.name, IDLE_COLOUR))
    for line in monitor.lines:
        counts = monitor.crossing_counts
        label = f"{line.name}: {counts[line.name, 'in']} in, {counts[line.name, 'out']} out" if captions else line.name
        _draw_line(image, _map_points(line.points, camera), label)
    _highlight_tracks(image, tracks, warnings)
    if captions:
        bottom = len(image)
        for _, text, colour in warnings[:MAX_CAPTION_COUNT]:
            bottom -= draw_label(image, text, (0, bottom), colour, 1.6) + 2
        if monitor.camera_fault:
            draw_camera_fault(image, monitor.camera_fault.cause)


def get_direction_arrow(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the midpoint of a polyline's longest segment, and the unit vector of the direction `in` there."""
    segments = np.diff(points, axis=0)
    index = np.hypot(*segments.T).argmax()
    dx, dy = segments[index]
    return points[index] + segments[index] / 2, np.array([-dy, dx]) / np.hypot(dx, dy)


def _map_points(points: np.ndarray, camera: np.ndarray | None) -> np.ndarray:
    return points if camera is None else points @ camera[:, :2].T + camera[:, 2]


def _draw_polygon(image: np.ndarray, polygon: np.ndarray, label: str, colour: Colour, opacity: float = 0.2) -> None:
    outline = pixels(polygon)
    start, end = np.maximum(outline.min(axis=0), 0), np.maximum(outline.max(axis=0) + 1, 0)
    patch = image[start[1] : end[1], start[0] : end[0]]
    if not patch.size:
        return
    patch[:] = cv2.addWeighted(patch, 1 - opacity, cv2.fillPoly(patch.copy(), [outline - start], colour), opacity, 0)
    cv2.polylines(image, [outline], True, colour, get_line_width(image) + 1, cv2.LINE_AA)
    if label:
        draw_label(image, label, outline[outline.sum(axis=1).argmin()].tolist(), colour, 1.2)


def _draw_line(image: np.ndarray, points: np.ndarray, label: str) -> None:
    if (points.max(axis=0) < 0).any() or (points.min(axis=0) > image.shape[1::-1]).any():
        return
    cv2.polylines(image, [pixels(points)], False, LINE_COLOUR, get_line_width(image) + 1, cv2.LINE_AA)
    midpoint, direction = get_direction_arrow(points)
    draw_arrow(image, midpoint, _ARROW_LINE_WIDTHS * get_line_width(image) * direction, LINE_COLOUR)
    draw_label(image, label, pixels(points[0]).tolist(), LINE_COLOUR, 1.2)


def _highlight_tracks(
    image: np.ndarray, tracks: Detections, warnings: Sequence[tuple[Sequence[int], str, Colour]]
) -> None:
    boxes_by_id = dict(zip(tracks.column("tracker_id").tolist(), tracks.xyxy, strict=True))
    width = get_line_width(image)
    for track_ids, _, colour in reversed(warnings):
        xyxy = np.reshape([boxes_by_id[track_id] for track_id in track_ids if track_id in boxes_by_id], (-1, 4))
        for box in pixels(xyxy + 4 * width * np.array([-1, -1, 1, 1])).tolist():
            cv2.rectangle(image, box[:2], box[2:], colour, 2 * width)
        if len(xyxy) == 2:
            cv2.polylines(image, [pixels(boxes.get_centres(xyxy))], False, colour, 2 * width, cv2.LINE_AA)
