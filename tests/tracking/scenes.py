"""Synthetic input for the tracker tests."""

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections

RED, BLUE, GREEN = (40, 40, 200), (200, 90, 40), (60, 170, 60)


def create_boxes(*centres, size=(40, 40), confidence=0.9, class_id=None):
    xyxy = boxes.from_centres(np.array(centres, float).reshape(-1, 2), np.array(size, float))
    return Detections(xyxy, np.broadcast_to(confidence, len(xyxy)), class_id)


def run_tracker(tracker, seconds, get_detections):
    return [tracker.update(get_detections(frame / tracker.fps)) for frame in range(round(seconds * tracker.fps))]


def render_objects(objects):
    """Return the detections and the image of {BGR colour: centre}."""
    detections = create_boxes(*objects.values())
    image = np.full((240, 640, 3), 110, np.uint8)
    for colour, (left, top, right, bottom) in zip(objects, detections.xyxy.round().astype(int), strict=True):
        image[top:bottom, left:right] = colour
    return detections, image


def run_on_images(tracker, seconds, get_objects):
    frames = (render_objects(get_objects(frame / tracker.fps)) for frame in range(round(seconds * tracker.fps)))
    return [tracker.update(detections, image=image) for detections, image in frames]


def collect_ids(history):
    return sorted({track_id for tracks in history for track_id in tracks.tracker_id.tolist()})
