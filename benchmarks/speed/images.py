"""The row of `benchmarks.speed` on single images: validation frames of pets, without motion.

The peers scan the labelled size range and the cascade at least that. The cascade has a size prior for this camera view,
so it is also timed on horizontally flipped frames, which match no training view.
"""

from collections.abc import Sequence

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.accuracy.scoring import detect_without_motion
from benchmarks.baselines.hog import PETS_HOG
from benchmarks.baselines.lbp import LbpDetector
from benchmarks.speed.video import compute_trees_per_window, record_scans
from benchmarks.support import datasets
from benchmarks.support.common import median_seconds
from benchmarks.support.models import prepare_timing_model
from benchmarks.support.rows import Figure, Options, compute_speedup, measure_if_available
from sitecascade.core.detector import Detector


def measure_images(options: Options) -> list[Figure]:
    cv2.setNumThreads(1)
    split = datasets.load_video_split(options.data, "pets", validation=True)
    frames = split.scored[0].every(10)[: options.frames]
    cascade = sc.CascadeDetector.load(prepare_timing_model(options.data, "pets"))
    images = [image for _, image in frames.images()]
    images_by_view = {"known view": images, "unknown view": [cv2.flip(image, 1) for image in images]}
    with record_scans() as scans:
        cascade_ap50 = sc.score(frames, detect_without_motion(cascade.with_min_confidence(0), frames)).ap50

    def time_detection(detector: Detector, inputs: Sequence[np.ndarray]) -> float:
        return median_seconds(lambda: [detector(image) for image in inputs], options.repeats) / len(inputs)

    def compare_with_peer(name: str, predictions: sc.Dataset, peer_seconds: float) -> list[Figure]:
        """Time the cascade directly after the peer, so that both see the same system load."""
        speedups = [
            compute_speedup(f"{view}, against {name}", time_detection(cascade, inputs), peer_seconds)
            for view, inputs in images_by_view.items()
        ]
        ap50 = sc.score(frames, predictions).ap50
        return [*speedups, Figure(f"AP50 of {name}", ap50, detail=f"the cascade: {cascade_ap50:.3f}")]

    def measure_hog() -> list[Figure]:
        peer = PETS_HOG.load_or_train(split.train[0], "pets")
        return compare_with_peer("dlib HOG", peer.predict(frames), peer.time_detection(frames, options.repeats))

    def measure_lbp() -> list[Figure]:
        peer = LbpDetector(split.train[0])
        predictions = detect_without_motion(peer, frames)
        return compare_with_peer("OpenCV's LBP cascade", predictions, time_detection(peer, images))

    return [
        *measure_if_available("dlib HOG", measure_hog),
        *measure_if_available("OpenCV's LBP cascade", measure_lbp),
        compute_trees_per_window(scans, "image", len(images)),
    ]
