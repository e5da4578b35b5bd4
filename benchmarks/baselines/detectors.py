"""The peers' rows of `benchmarks.accuracy`, measured with the same protocols."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import sitecascade as sc
from benchmarks import tracker
from benchmarks.accuracy.scoring import (
    compute_uiuc_figures,
    detect_without_motion,
    get_nwpu_figures,
    get_tracking_figures,
)
from benchmarks.accuracy.uiuc import PATCH_HEIGHT, PATCH_WIDTH, create_mosaics, load_uiuc_split
from benchmarks.baselines.hog import PETS_HOG, HogDetector
from benchmarks.baselines.lbp import LbpDetector
from benchmarks.support import datasets
from benchmarks.support.common import peer_python
from benchmarks.support.rows import Figure, Options, Row
from sitecascade.core import boxes

BYTETRACK_GRID: dict[str, list[float]] = {
    "lost_track_buffer": [30, 90],
    "track_activation_threshold": [0.5, 0.7],
    "high_conf_det_threshold": [0.5],
    "minimum_iou_threshold": [0.1, 0.25],
}
MIN_CONFIDENCES = 0.1, 0.3, 0.4, 0.5
NWPU_WINDOW_PIXELS = 48


def load_yolox(data_directory: Path, min_confidence: float | None = None) -> sc.OnnxDetector:
    path = datasets.get_data_directory(data_directory, "yolox-nano") / "yolox_nano.onnx"
    return sc.OnnxDetector(path, min_confidence=min_confidence, n_jobs=1)


def install_bytetrack() -> Path:
    """Return the interpreter of ByteTrack's environment."""
    if python := peer_python("trackers", "trackers==2.6.1"):
        return python
    raise datasets.Unavailable("ByteTrack cannot be installed")


def measure_yolox(name: str, options: Options) -> list[Figure]:
    """Score YOLOX-Nano with ByteTrack, whose setting is the best of a grid on the validation frames."""
    detector = load_yolox(options.data, 0.01)
    truth = datasets.load_video(options.data, name)
    assert truth.video is not None
    scored_range = datasets.get_third(name, 1 if options.validation else 2)
    person_id = detector.class_names_.index("person")
    frames = [detector(frame.image) for _, frame in truth.between(*scored_range).frames()]
    frames = [detections[detections.class_id == person_id] for detections in frames]
    grid = [dict(zip(BYTETRACK_GRID, values, strict=True)) for values in product(*BYTETRACK_GRID.values())]
    runs = []
    for min_confidence in MIN_CONFIDENCES:
        confident = [detections[detections.confidence >= min_confidence] for detections in frames]
        for run in tracker.run_bytetrack(install_bytetrack(), confident, truth.video.fps, grid, timed=False):
            tables = (np.reshape(rows, (-1, 5)) for rows in run)
            runs.append([sc.Detections(table[:, :4], tracker_id=table[:, 4])[table[:, 4] >= 0] for table in tables])
    best_run = max(runs, key=lambda tracks: sum(tracker.scores(truth, tracks, datasets.get_third(name, 1))))
    detection_scores = sc.score(truth, _create_dataset(frames), frames=scored_range)
    track_scores = sc.score(truth, _create_dataset(best_run), frames=scored_range)
    return [
        Figure("AP50", detection_scores.ap50),
        Figure("AP75", detection_scores.ap75),
        *get_tracking_figures(track_scores),
    ]


def _create_dataset(frames: list[sc.Detections]) -> sc.Dataset:
    return sc.Dataset([sc.Sample(f"frame {number}", labels, number) for number, labels in enumerate(frames, 1)])


def measure_dlib_pets(options: Options) -> list[Figure]:
    split = datasets.load_video_split(options.data, "pets", options.validation)
    predictions = PETS_HOG.load_or_train(split.train[0], "pets").predict(split.scored[0])
    return [Figure("AP50", sc.score(split.scored[0], predictions).ap50)]


def measure_lbp_pets(options: Options) -> list[Figure]:
    split = datasets.load_video_split(options.data, "pets", options.validation)
    predictions = detect_without_motion(LbpDetector(split.train[0]), split.scored[0])
    return [Figure("AP50", sc.score(split.scored[0], predictions).ap50)]


def measure_dlib_nwpu(options: Options) -> list[Figure]:
    """Train one template per class on the images that contain it, zoomed so that 90% of its objects fill a window."""
    split = datasets.load_nwpu_split(options.data, options.validation)
    ap50_by_class = {}
    for name in datasets.NWPU_CLASSES:
        train = split.train[0].with_classes([name])
        train = train[[index for index, sample in enumerate(train) if len(sample.labels)]]
        scored = split.scored[0].with_classes([name])
        scales = np.sqrt(boxes.compute_areas(np.vstack([sample.labels.xyxy for sample in train])))
        detector = HogDetector(NWPU_WINDOW_PIXELS**2, zoom=0.85 * NWPU_WINDOW_PIXELS / np.quantile(scales, 0.1))
        ap50_by_class[name] = sc.score(scored, detector.load_or_train(train, f"nwpu-{name}").predict(scored)).ap50
    return get_nwpu_figures(ap50_by_class)


def measure_dlib_uiuc(options: Options) -> list[Figure]:
    """Train on mosaics of the patches, since dlib needs whole images.

    The cars overlap in two mosaics, because dlib derives its NMS threshold from the overlap of the labels.
    """
    split = load_uiuc_split(options.data, options.validation)
    train = sc.Dataset([*create_mosaics(split.train[0]), *create_mosaics(split.train[0], step_pixels=65)[:2]])
    return compute_uiuc_figures(split, HogDetector(PATCH_WIDTH * PATCH_HEIGHT).load_or_train(train, "uiuc").predict)


ROWS: dict[str, Row] = {
    **{f"yolox-{name}": partial(measure_yolox, name) for name in ("pets", "adl-rundle", "caviar-corridor")},
    "dlib-pets": measure_dlib_pets,
    "lbp-pets": measure_lbp_pets,
    "dlib-nwpu": measure_dlib_nwpu,
    "dlib-uiuc": measure_dlib_uiuc,
}
