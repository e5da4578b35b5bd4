"""Small labelled images that train quickly and are hard enough for candidates to differ."""

from functools import partial

import cv2
import numpy as np

from sitecascade import CascadeDetector, Dataset, Detections, Sample

TIMING_KEYS = "fit_time", "score_time", "ms_per_picture"


def create_detector(preset="paper", **parameters):
    return CascadeDetector.from_preset(preset, **{"mining_rounds": 0, "turns": "none", "n_jobs": 1} | parameters)


def draw_rings(count, seed, names=("ring",)):
    """Each image has two rings, of the classes in turn, and a disc of their colour."""
    rng, samples = np.random.default_rng(seed), []
    for i in range(count):
        image = cv2.resize(rng.integers(40, 200, (12, 18, 3), np.uint8), (144, 96))
        centres = np.c_[rng.permutation([24, 72, 120]), rng.integers(20, 76, 3)]
        for k, centre in enumerate(centres.tolist()):
            colour = rng.integers(0, 90, 3) + np.roll([0, 60, 160], k % len(names))
            cv2.circle(image, centre, 12, colour.tolist(), -1 if k == 2 else 4)
        labels = Detections(np.c_[centres[:2] - 15, centres[:2] + 15], class_id=np.arange(2) % len(names))
        samples.append(Sample(f"{seed}-{i}.png", labels, read=partial(np.copy, image)))
    return Dataset(samples, tuple(names))


def drop_timings(results):
    return {key: values for key, values in results.items() if not key.endswith(TIMING_KEYS)}
