"""Wall time of each feature through Python and as a command, on a small and a large input.

One run each, on two cores; a command's time includes its start-up. The inputs are synthetic, except for NWPU.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.commands import run_command
from benchmarks.support import datasets
from benchmarks.support.common import parse_data_directory, pin_to_cores, print_table, time_call
from benchmarks.support.models import get_model_path, prepare_timing_model
from benchmarks.support.rows import run_in_new_process
from sitecascade.core.detector import Detector
from sitecascade.jobs.images import detect_images
from sitecascade.report.evaluation import evaluation_page

ZONE = {"name": "pit", "polygon": [[300, 200], [900, 200], [900, 700], [300, 700]]}
OBJECT_COUNT = 100
FPS = 25


class Job(NamedTuple):
    """One task, as a Python call and as the arguments of the equivalent command."""

    name: str
    run_in_python: Callable[[], object]
    arguments: tuple[object, ...]


def write_crowd_files(directory: Path, frame_count: int) -> tuple[Path, Path]:
    """Write the ground truth and noisy tracks of slowly moving objects, and return both paths."""
    rng = np.random.default_rng(0)
    frames, track_ids = np.indices((frame_count, OBJECT_COUNT)).reshape(2, -1) + 1
    origins = rng.uniform(50, 950, (OBJECT_COUNT + 1, 2))[track_ids]
    corners = origins + 40 * np.sin(frames[:, None] / 50 + track_ids[:, None] * (1, 2))
    constant_columns = np.tile([30, 30, 1, -1, -1, -1], (len(frames), 1))
    paths = directory / f"truth-{frame_count}.txt", directory / f"tracks-{frame_count}.txt"
    for path, noise_pixels in zip(paths, (0, 2), strict=True):
        noisy_corners = corners + rng.normal(0, noise_pixels, corners.shape)
        np.savetxt(path, np.c_[frames, track_ids, noisy_corners, constant_columns], "%.6g", ",")
    return paths


def create_box_jobs(directory: Path, frame_count: int) -> Iterator[Job]:
    truth_path, tracks_path = write_crowd_files(directory, frame_count)
    report_path = directory / "report.html"
    zones_path = directory / "zones.json"
    zones_path.write_text(json.dumps({"zones": [ZONE]}))

    def score_tracks() -> sc.Scores:
        return sc.score(sc.load_labels(truth_path), sc.load_labels(tracks_path))

    def write_report() -> None:
        evaluation_page(score_tracks()).save(report_path)

    def monitor_zone() -> None:
        tracker = sc.KalmanTracker(FPS)
        monitor = sc.SafetyMonitor(sc.load_zones(zones_path))
        for sample in sc.load_labels(tracks_path):
            assert sample.frame is not None
            monitor.update(tracker.update(sample.labels), sample.frame, sample.frame / FPS)

    evaluate = "eval", truth_path, tracks_path
    yield Job(f"read and score {OBJECT_COUNT * frame_count:,} boxes", score_tracks, evaluate)
    yield Job("with a report", write_report, (*evaluate, "--report", report_path))
    track = "track", "--detections", tracks_path, "--fps", FPS, "-o", directory / "out.txt"
    zone_flags = "--zones", zones_path, "--events", directory / f"events-{frame_count}.jsonl"
    yield Job("track them, with a zone", monitor_zone, (*track, *zone_flags))


def create_video_jobs(directory: Path, size: tuple[int, int], model_path: Path) -> Iterator[Job]:
    video_path = directory / f"{size[0]}.mp4"
    detector = sc.load_detector(model_path)
    with sc.VideoWriter(video_path, FPS) as writer:
        for frame in sc.read_video(datasets.get_site_clip("paved", 1) / "video.mp4"):
            writer.write(cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA))

    def track_frames() -> Iterator[tuple[np.ndarray, sc.FrameResult]]:
        pipeline = sc.Pipeline(detector, FPS)
        return ((frame.image, pipeline.update(frame.image, frame.time)) for frame in sc.read_video(video_path))

    def render_tracks() -> None:
        painter = sc.TrackPainter()
        with sc.VideoWriter(directory / "out.mp4", FPS) as writer:
            for image, result in track_frames():
                writer.write(painter.paint(image, result.tracks, result.time))

    track = "track", model_path, video_path, "-o", directory / "out.txt"
    yield Job(f"track 300 frames of {size[0]}x{size[1]}", lambda: sum(1 for _ in track_frames()), track)
    yield Job("with a rendered video", render_tracks, (*track, "--render", directory / "out.mp4"))


def create_image_jobs(directory: Path, name: str, data: sc.Dataset, model_path: Path) -> Iterator[Job]:
    image_directory = directory / name
    image_directory.mkdir()
    for index, (_, image) in enumerate(data.images()):
        sc.write_image(image_directory / f"{index}.jpg", image)
    cascade = sc.load_detector(model_path)
    samples = sc.load_negatives(image_directory).samples

    def detect_all(detector: Detector) -> int:
        return sum(1 for _ in detect_images(detector, samples))

    detect = "detect", model_path, image_directory, "-o", directory / "out.csv"
    yield Job(f"detect in {len(samples)} {name}", partial(detect_all, cascade), detect)
    yield Job("with 3x2 tiles", partial(detect_all, sc.SlicedDetector(cascade)), (*detect, "--tiles", "3x2"))


def train_nwpu_model(data_directory: Path) -> Path:
    """Train all ten classes on two images of each, which is fast."""
    split = datasets.load_nwpu_split(data_directory, validation=False, all_classes=True)
    train = split.train[0]
    selected = set()
    for class_id in range(len(train.class_names)):
        selected.update([index for index, sample in enumerate(train) if class_id in sample.labels.class_id][:2])
    return get_model_path(split._replace(train=[train[sorted(selected)]]))


def create_jobs(data_directory: Path, directory: Path) -> Iterator[Job]:
    site_model_path = prepare_timing_model(data_directory, "site")
    for frame_count in (100, 10_000):
        yield from create_box_jobs(directory, frame_count)
    for size in ((960, 540), (3840, 2160)):
        yield from create_video_jobs(directory, size, site_model_path)
    site = sc.load_dataset(datasets.get_site_clip("paved", 1)).every(3)
    yield from create_image_jobs(directory, "images of 1080p", site, site_model_path)
    nwpu = datasets.load_nwpu_split(data_directory, validation=False, all_classes=True).scored[0].every(6)
    nwpu_model_path = run_in_new_process(train_nwpu_model, data_directory)
    yield from create_image_jobs(directory, "NWPU images, ten classes", nwpu, nwpu_model_path)


def main() -> None:
    data_directory = parse_data_directory(__doc__)
    rows = []
    with tempfile.TemporaryDirectory() as directory, pin_to_cores(2):
        for job in create_jobs(data_directory, Path(directory)):
            python_seconds = time_call(job.run_in_python)
            command_seconds = time_call(partial(run_command, *job.arguments))
            rows.append([job.name, f"{python_seconds:.1f}", f"{command_seconds:.1f}"])
    print_table(["task", "Python, s", "command, s"], rows)


if __name__ == "__main__":
    main()
