"""Detections made from true tracks, with the errors of a real detector, to evaluate the stages after it."""

from collections.abc import Sequence

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections


def simulate_detections(
    truth: Sequence[Detections], fps: float, noise: float = 0.04, seed: int = 0
) -> list[Detections]:
    """Return one `Detections` per frame, with confidences from 0.1.

    The box error is `noise` times the box's scale, and half of its variance is correlated over 0.3 s. The confidence
    varies in the same way, and falls where a nearer object of the class occludes the box. Each object is missed for
    about 0.4 s every 10 s, and in 3% of single frames. False positives of about 0.2 s appear on and beside the objects.
    """
    rng = np.random.default_rng(seed)
    id_count = 1 + max(frame.column("tracker_id").max(initial=0) for frame in truth)
    correlation = np.exp(-1 / (0.3 * fps))
    correlated_error = rng.normal(size=(id_count, 5))
    is_missed = np.zeros(id_count, bool)
    false_positives = np.empty((0, 6))  # xyxy, logit and class
    frames = []
    for frame in truth:
        correlated_error *= correlation
        correlated_error += np.sqrt(1 - correlation**2) * rng.normal(size=correlated_error.shape)
        is_missed ^= rng.random(id_count) < 1 / (np.where(is_missed, 0.4, 10) * fps)
        ids = frame.column("tracker_id")
        scale = np.sqrt(boxes.compute_areas(frame.xyxy))[:, None]
        error = (correlated_error[ids] + rng.normal(size=(len(ids), 5))) / np.sqrt(2)
        is_nearer = (frame.xyxy[:, 3] > frame.xyxy[:, None, 3]) & (frame.class_id == frame.class_id[:, None])
        occluded_area = (boxes.compute_intersections(frame.xyxy, frame.xyxy) * is_nearer).max(axis=1, initial=0)
        occlusion = occluded_area / scale[:, 0] ** 2
        deviation = noise * (1 + 2 * occlusion[:, None]) * rng.chisquare(6, (len(ids), 1)) ** -0.5 * 2
        xyxy = boxes.from_centres(
            boxes.get_centres(frame.xyxy) + scale * deviation * error[:, :2],
            boxes.get_sizes(frame.xyxy) * np.exp(1.5 * deviation * error[:, 2:4]),
        )
        logits = np.where(is_missed[ids] | (rng.random(len(ids)) < 0.03), -9, 3 + 1.5 * error[:, 4] - 9 * occlusion**2)
        is_source = rng.random(len(ids)) < 0.4 / fps
        offsets = np.tile(scale[is_source] * rng.normal(0, 1, (is_source.sum(), 2)), 2)
        new_rows = np.column_stack(
            [frame.xyxy[is_source] + offsets, rng.normal(-1, 1, is_source.sum()), frame.class_id[is_source]]
        )
        false_positives = np.concatenate(
            [false_positives[rng.random(len(false_positives)) > 1 / (0.2 * fps)], new_rows]
        )
        logits = np.concatenate([logits, false_positives[:, 4] + rng.normal(0, 0.7, len(false_positives))])
        detections = Detections(
            np.concatenate([xyxy, false_positives[:, :4]]),
            1 / (1 + np.exp(-logits)),
            np.concatenate([frame.class_id, false_positives[:, 5]]),
        )
        frames.append(detections[detections.confidence >= 0.1])
    return frames
