"""Visualisation of slicing: the tiles, and the boxes before and after merging."""

from collections.abc import Sequence

import cv2
import numpy as np

from sitecascade.core.images import as_bgr
from sitecascade.report.draw import draw_boxes, draw_label, get_colour, get_line_width, pixels
from sitecascade.slicing.tiled import Trace


def draw_tiles(image: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Draw the outline of each tile; larger tiles get thicker lines.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3), uint8
    tiles : ndarray of shape (n_tiles, 4)
        `xyxy` in pixels.

    Returns
    -------
    ndarray of shape (height, width, 3), uint8
        A BGR copy of `image`.

    Examples
    --------
    >>> draw_tiles(np.zeros((90, 160, 3), np.uint8), np.array([[0, 0, 90, 90]])).shape
    (90, 160, 3)
    """
    canvas = as_bgr(image).copy()
    for index, (left, top, right, bottom) in enumerate(pixels(tiles).tolist()):
        width = get_line_width(canvas) * (2 if right - left > canvas.shape[1] / 3 else 1)
        inset = index % 3 * width  # adjacent tiles have collinear edges, which would be drawn over each other
        corners = (left + inset, top + inset), (right - 1 - inset, bottom - 1 - inset)
        cv2.rectangle(canvas, *corners, get_colour(index), width)
    return canvas


def draw_merging(image: np.ndarray, trace: Trace, class_names: Sequence[str] = ()) -> np.ndarray:
    """Draw three panels in a row: the tiles, the boxes of all tiles, and the merged boxes.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3), uint8
    trace : Trace
        From the `trace` method of a `SlicedDetector` or `TwoPassDetector`.
    class_names : sequence of str

    Returns
    -------
    ndarray of shape (height, 3 x width + gaps, 3), uint8
        BGR.

    Examples
    --------
    >>> from sitecascade import Detections, SlicedDetector
    >>> image = np.zeros((90, 160, 3), np.uint8)
    >>> draw_merging(image, SlicedDetector(lambda tile: Detections()).trace(image)).shape
    (90, 488, 3)
    """
    panels = {
        f"{len(trace.tiles)} tiles": draw_tiles(image, trace.tiles),
        f"{len(trace.unmerged)} boxes before merging": draw_boxes(image, trace.unmerged, class_names),
        f"{len(trace.merged)} after": draw_boxes(image, trace.merged, class_names),
    }
    for title, panel in panels.items():
        draw_label(panel, title, (0, panel.shape[0]), (255, 255, 255), scale=2.5)
    gap = 4 * get_line_width(image)
    padded_panels = [np.pad(panel, ((0, 0), (gap, 0), (0, 0)), constant_values=255) for panel in panels.values()]
    return np.hstack(padded_panels)[:, gap:]
