"""Boxes, ids, paths and velocity arrows on an image."""

import colorsys
import unicodedata
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.core.images import as_bgr

Colour = tuple[int, int, int]

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
DANGER_COLOUR = (40, 40, 235)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PATH_TIMEOUT_SECONDS = 5.0  # longer than a tracker keeps an occluded track
_MIN_ARROW_WIDTHS_PER_SECOND = 0.3  # below this speed the direction is noise
_IMAGE_PIXELS_PER_LINE_PIXEL = 900


def get_colour(index: int) -> Colour:
    """Return a bright BGR colour that differs clearly from those of the next few indices."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + index * 0.618034) % 1, 0.75, 1)
    return round(255 * blue), round(255 * green), round(255 * red)


def get_line_width(image: np.ndarray) -> int:
    """Return a line width in pixels that stays visible when the image is scaled to fit a screen."""
    return max(1, round(max(image.shape[:2]) / _IMAGE_PIXELS_PER_LINE_PIXEL))


def pixels(points: np.ndarray) -> np.ndarray:
    """Round coordinates to the int32 values that OpenCV's drawing functions accept."""
    return np.rint(np.clip(np.nan_to_num(points), -1e6, 1e6)).astype(np.int32)


def draw_label(image: np.ndarray, text: str, corner: Sequence[int], colour: Colour, scale: float = 1.0) -> int:
    """Draw `text` on a filled rectangle above `corner`, in place and inside the image. Return its height in pixels."""
    text = unicodedata.normalize("NFC", text)
    font_scale = scale * (0.25 + 0.17 * get_line_width(image))
    thickness = max(get_line_width(image) - 1, 1)
    (text_width, text_height), descent = cv2.getTextSize(text, _FONT, font_scale, thickness)
    width = text_width + 4
    height = text_height + descent + 2
    left = max(min(int(corner[0]), image.shape[1] - width), 0)
    bottom = min(max(int(corner[1]), height), image.shape[0])
    cv2.rectangle(image, (left, bottom - height), (left + width, bottom), colour, cv2.FILLED)
    luma = 0.11 * colour[0] + 0.59 * colour[1] + 0.3 * colour[2]
    text_colour = BLACK if luma > 110 else WHITE
    cv2.putText(image, text, (left + 2, bottom - descent), _FONT, font_scale, text_colour, thickness, cv2.LINE_AA)
    return height


def draw_boxes(
    image: np.ndarray, detections: Detections, class_names: Sequence[str] = (), colour: Colour | None = None
) -> np.ndarray:
    """Draw boxes on a copy of an image, each labelled with its id or, if it has none, its confidence.

    Parameters
    ----------
    image : (height, width, 3) uint8 array
    detections : Detections
    class_names : sequence of str
        Included in the labels if there are several.
    colour : (blue, green, red), optional
        By default the colour depends on the id, or on the class of a box without one.

    Returns
    -------
    (height, width, 3) uint8 array

    Examples
    --------
    >>> draw_boxes(np.zeros((120, 160, 3), np.uint8), Detections([[10, 30, 40, 90]])).shape
    (120, 160, 3)
    """
    canvas = as_bgr(image).copy()
    columns = pixels(detections.xyxy), detections.confidence, detections.class_id, detections.column("tracker_id")
    for box, confidence, class_id, track_id in zip(*(column.tolist() for column in columns), strict=True):
        name = f"{class_names[class_id]} " if len(class_names) > max(class_id, 1) else ""
        box_colour = colour or get_colour(track_id if track_id >= 0 else class_id)
        cv2.rectangle(canvas, box[:2], box[2:], box_colour, get_line_width(canvas))
        draw_label(canvas, f"{name}#{track_id}" if track_id >= 0 else f"{name}{confidence:.2f}", box[:2], box_colour)
    return canvas


class TrackPainter:
    """Draw the tracks of one video: boxes, ids, paths, and arrows to the positions predicted one second ahead.

    Parameters
    ----------
    class_names : sequence of str
    path_seconds : float, default 10
        The length of each path.
    foot : bool, default False
        Whether paths follow the middle of a box's lower edge instead of its centre.

    Examples
    --------
    >>> tracks = Detections([[10, 30, 40, 90]], tracker_id=[1], velocity=[[20, 0]])
    >>> TrackPainter().paint(np.zeros((120, 160, 3), np.uint8), tracks, time=0.0).shape
    (120, 160, 3)
    """

    def __init__(self, class_names: Sequence[str] = (), *, path_seconds: float = 10.0, foot: bool = False) -> None:
        self.class_names = class_names
        self.path_seconds = path_seconds
        self.foot = foot
        self._paths: dict[int, deque[tuple[float, float, float]]] = {}

    def paint(self, image: np.ndarray, tracks: Detections, time: float, camera: np.ndarray | None = None) -> np.ndarray:
        """Return a copy of `image` with the tracks at `time` seconds. `camera` is `FrameResult.camera`."""
        canvas = draw_boxes(image, tracks, self.class_names)
        points = boxes.get_centres(tracks.xyxy)
        if self.foot:
            points[:, 1] = tracks.xyxy[:, 3]
        camera = np.eye(2, 3) if camera is None else camera
        reference_points = (points - camera[:, 2]) @ np.linalg.inv(camera[:, :2]).T
        for row, track_id in enumerate(tracks.column("tracker_id").tolist()):
            if track_id < 0:
                continue
            path = self._extend_path(track_id, time, reference_points[row]) @ camera[:, :2].T + camera[:, 2]
            cv2.polylines(canvas, [pixels(path)], False, get_colour(track_id), get_line_width(canvas), cv2.LINE_AA)
            velocity = tracks.column("velocity")[row]
            if np.hypot(*velocity) > max(_MIN_ARROW_WIDTHS_PER_SECOND * boxes.get_sizes(tracks.xyxy[row]).min(), 1):
                draw_arrow(canvas, points[row], velocity, WHITE)
        self._paths = {key: path for key, path in self._paths.items() if time - path[-1][0] < _PATH_TIMEOUT_SECONDS}
        return canvas

    def _extend_path(self, track_id: int, time: float, point: np.ndarray) -> np.ndarray:
        path = self._paths.setdefault(track_id, deque())
        path.append((time, point[0], point[1]))
        while path[0][0] < time - self.path_seconds:
            path.popleft()
        return np.array(path)[:, 1:]


def draw_arrow(image: np.ndarray, origin: np.ndarray, vector: np.ndarray, colour: Colour) -> None:
    """Draw an arrow with a black outline, in place."""
    width = get_line_width(image)
    start, end = pixels(origin).tolist(), pixels(origin + vector).tolist()
    tip_fraction = min(6 * width / float(np.hypot(*vector)), 0.5)
    cv2.arrowedLine(image, start, end, BLACK, width + 2, cv2.LINE_AA, tipLength=tip_fraction)
    cv2.arrowedLine(image, start, end, colour, width, cv2.LINE_AA, tipLength=tip_fraction)


def draw_camera_fault(image: np.ndarray, cause: str) -> None:
    """Draw a red border and the cause of a camera fault, in place."""
    cv2.rectangle(image, (0, 0), image.shape[1::-1], DANGER_COLOUR, 8 * get_line_width(image))
    draw_label(image, f"CAMERA FAULT: {cause.replace('_', ' ')}", (0, 0), DANGER_COLOUR, 2.0)
