"""Detections with their ground truth: recorded from the pipeline on the video suite, public, and simulated."""

import configparser
import hashlib
import pickle
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import sitecascade as sc
from benchmarks.support.common import PEERS, ROOT
from benchmarks.support.datasets import Split, get_data_directory, load_video
from benchmarks.support.models import get_model_path
from benchmarks.support.simulated_detector import simulate_detections
from sitecascade.core import boxes
from sitecascade.tracking.appearance import compute_descriptors

FRAME_COUNTS = {
    "pets": 795, "stanford-drone": 1518, "adl-rundle": 525, "caviar-corridor": 507, "three-flies": 128, "rouen": 601,
    "tud-stadtmitte": 179, "night-highway": 482,
}  # fmt: skip
PEDESTRIAN_VIDEOS = "pets", "adl-rundle", "tud-stadtmitte"
VALIDATION, TEST = 1, 2  # thirds of a video
_PIPELINE_PACKAGES = "cascade", "features", "tracking", "core", "pipeline"


@dataclass(frozen=True)
class Clip:
    """The input of a tracker, frame by frame, and the `truth` of the frames that are scored (`None` for the others)."""

    name: str
    fps: float
    times: list[float]
    detections: list[sc.Detections]
    truth: list[sc.Detections | None]
    start_confidence: float = 0.5
    frame_size: tuple[int, int] | None = None
    descriptors: list[np.ndarray] | None = None
    reported: list[sc.Detections] | None = None  # the detections that a pipeline outputs
    iou: float = 0.5

    def select_frames(self, frames: slice) -> Clip:
        names = "times", "detections", "truth", "descriptors", "reported"
        columns = {name: getattr(self, name)[frames] for name in names if getattr(self, name) is not None}
        return replace(self, fps=self.fps / (frames.step or 1), **columns)

    def select_third(self, index: int, warm_up_seconds: float | None = None) -> Clip:
        """Score one third only. The frames before it are tracked, all of them unless `warm_up_seconds` is given."""
        start, stop = index * len(self.times) // 3, (index + 1) * len(self.times) // 3
        first = 0 if warm_up_seconds is None else max(start - round(warm_up_seconds * self.fps), 0)
        return replace(self, truth=[None] * start + self.truth[start:]).select_frames(slice(first, stop))


class _RecordingTracker(sc.KalmanTracker):
    def __init__(self, fps: float, start_confidence: float) -> None:
        super().__init__(fps, start_confidence=start_confidence)
        self.detections = sc.Detections()  # of the last update, in the pixels of its frame

    def update(self, detections: Any, *arguments: Any, **keywords: Any) -> sc.Detections:
        image_boxes = keywords.get("image_boxes")
        self.detections = detections if image_boxes is None else detections.replace(xyxy=image_boxes)
        return super().update(detections, *arguments, **keywords)


def add_clip_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=1, help="the number of detectors for each video")
    parser.add_argument(
        "--models", type=Path, help="a directory of trained VIDEO-SEED.npz; by default they are trained"
    )
    parser.add_argument("--cache", type=Path, help="keep the detections here, and reuse them even if the code changes")


def load_suite_clip(options: Namespace, name: str, seed: int) -> Clip:
    """Return what the default pipeline gives its tracker on a whole video, which it runs on first use."""

    def record() -> Clip:
        video = load_video(options.data, name)
        third = FRAME_COUNTS[name] // 3
        split = Split(f"{name}-tracker", [video.between(1, third).every(5 if third <= 100 else 10)], [])
        path = options.models / f"{name}-{seed}.npz" if options.models else get_model_path(split, random_state=seed)
        detector = sc.load_detector(path)
        return _record_clip(name, video, detector, detector.min_confidence_)

    return _load_cached(options, f"{name}-{seed}", record)


def load_yolox_clip(options: Namespace, name: str) -> Clip:
    """Return the people that COCO-pretrained YOLOX-Nano detects: another detector's confidences and errors."""

    def record() -> Clip:
        path = get_data_directory(options.data, "yolox-nano") / "yolox_nano.onnx"
        detector = sc.OnnxDetector(path, min_confidence=0.05, n_jobs=1)

        def detect_people(image: np.ndarray) -> sc.Detections:
            detections = detector(image)
            return detections[detections.class_id == 0]

        return _record_clip(name, load_video(options.data, name), detect_people, 0.4)

    return _load_cached(options, f"{name}-yolox", record)


def _load_cached(options: Namespace, key: str, record: Callable[[], Clip]) -> Clip:
    directory = options.cache
    if directory is None:
        files = [file for name in _PIPELINE_PACKAGES for file in sorted((ROOT / "sitecascade" / name).rglob("*.py"))]
        files += sorted(options.models.glob("*.npz")) if options.models else []
        directory = PEERS / "tracker-clips" / hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:10]
    path = directory / f"{key}.pickle"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(record()))
    return pickle.loads(path.read_bytes())


def _record_clip(name: str, video: sc.Dataset, detector: Any, start_confidence: float) -> Clip:
    tracker = _RecordingTracker(video.video.fps, start_confidence)
    pipeline = sc.Pipeline(detector, tracker.fps, tracker=tracker, min_confidence=start_confidence)
    labels = {sample.frame: sample.labels for sample in video}
    columns: dict[str, list] = {key: [] for key in ("times", "detections", "truth", "descriptors", "reported")}
    for frame in video.video:
        result = pipeline.update(frame.image, frame.time)
        detections = tracker.detections
        detections = detections[detections.confidence >= 0.05]
        descriptors = compute_descriptors(frame.image, detections.xyxy)
        row = frame.time, detections, labels.get(frame.number), descriptors, result.detections
        for column, value in zip(columns.values(), row, strict=True):
            column.append(value)
    iou = 0.25 if name == "stanford-drone" else 0.5
    return Clip(name, tracker.fps, start_confidence=start_confidence, frame_size=tracker.frame_size, iou=iou, **columns)


def load_public_pets_clip(data: Path) -> Clip:
    """Return SORT's public Faster R-CNN detections, without images or a frame size."""
    directory = get_data_directory(data, "pets")
    detections, truth = (_load_frames(directory / file, FRAME_COUNTS["pets"]) for file in ("det.txt", "gt.txt"))
    return Clip("pets/det.txt", 7, (np.arange(len(truth)) / 7).tolist(), detections, truth)


def _load_frames(path: Path, frame_count: int) -> list[sc.Detections]:
    labels = {sample.frame: sample.labels for sample in sc.load_labels(path)}
    return [labels.get(number, sc.Detections(tracker_id=[])) for number in range(1, frame_count + 1)]


def load_cmot_clips(data: Path, split: str, clip_count: int) -> Iterator[Clip]:
    """Yield the real tracks of the busiest CMOT sequences at about 8 fps, through a simulated detector."""
    paths = (get_data_directory(data, "cmot-labels") / split).glob("*/gt.txt")
    for seed, path in enumerate(sorted(paths, key=lambda path: (-path.stat().st_size, path))[:clip_count]):
        parser = configparser.ConfigParser()
        parser.read(path.with_name("seqinfo.ini"))
        info = parser["Sequence"]
        truth = _load_frames(path, int(info["seqLength"]))[::3]
        size = int(info["imWidth"]), int(info["imHeight"])
        yield _simulate_clip("CMOT", truth, float(info["frameRate"]) / 3, size, seed)


def create_darting_clip(seed: int, fps: float = 25) -> Clip:
    """Return 12 s of 10 synthetic animals in a tank, which glide and every 2 s dart off in a new direction."""
    rng = np.random.default_rng(seed)
    size = np.array([900, 600])
    centres = rng.uniform(50, size - 50, (10, 2))
    velocity = np.zeros((10, 2))
    truth = []
    for _ in range(round(12 * fps)):
        velocity *= np.exp(-1 / (0.5 * fps))
        velocity += rng.normal(0, 300, (10, 2)) * (rng.random((10, 1)) < 0.5 / fps)
        velocity *= np.where(np.abs(centres + velocity / fps - size / 2) > size / 2 - 25, -1, 1)
        centres = centres + velocity / fps
        truth.append(sc.Detections(boxes.from_centres(centres, np.array([40, 32])), tracker_id=np.arange(10)))
    return _simulate_clip("synthetic animals", truth, fps, (900, 600), seed)


def create_traffic_clip(seed: int, fps: float, speed: float) -> Clip:
    """Return 200 frames of synthetic two-way traffic in four lanes, at about `speed` car lengths per second."""
    rng = np.random.default_rng(seed)
    lanes = np.repeat(np.arange(4), 100)
    direction = np.where(lanes < 2, 1, -1)
    offsets = np.cumsum(2 + rng.exponential(6, (4, 100)), axis=1).ravel() * 60
    sizes = np.array([60, 36]) * rng.uniform(0.85, 1.2, (400, 1))
    truth = []
    for frame in range(200):
        x = 640 + direction * (60 * speed * (0.85 + 0.3 * (lanes % 2)) * frame / fps - offsets - 400)
        xyxy = boxes.from_centres(np.column_stack([x, 200 + 60 * lanes]), sizes)
        truth.append(sc.Detections(xyxy, tracker_id=np.arange(400))[(x > 30) & (x < 1250)])
    return _simulate_clip("synthetic traffic", truth, fps, (1280, 720), seed)


def _simulate_clip(name: str, truth: list[sc.Detections], fps: float, size: tuple[int, int], seed: int) -> Clip:
    times = (np.arange(len(truth)) / fps).tolist()
    return Clip(name, fps, times, simulate_detections(truth, fps, seed=seed), list(truth), frame_size=size)
