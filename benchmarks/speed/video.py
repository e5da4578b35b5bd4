"""The rows of `benchmarks.speed` on video: `Pipeline.update` and the tracker."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import cv2  # isort: skip

import av
import numpy as np

import sitecascade as sc
from benchmarks import tracker
from benchmarks.baselines.detectors import install_bytetrack, load_yolox
from benchmarks.support import datasets
from benchmarks.support.common import median_seconds, pin_to_cores
from benchmarks.support.models import prepare_timing_model
from benchmarks.support.rows import Figure, Options, compute_slowdown, compute_speedup, run_in_new_process
from sitecascade.cascade.inference import class_detector
from sitecascade.cascade.inference.sliding_window import AcceptedWindows, scan_grids
from sitecascade.core.downsampling import downsample_2x
from sitecascade.io.video import VideoFile

type FrameFunction = Callable[[np.ndarray], object]
_FRAME_BATCH_SIZE = 25
_MAX_WARMUP_FRAMES = 150


def _measure_against_yolox(name: str, options: Options) -> list[Figure]:
    video = datasets.load_video(options.data, name).video
    assert isinstance(video, VideoFile)
    return _measure_pipeline(name, video, options, "one YOLOX-Nano call", load_yolox(options.data))


measure_pets = partial(_measure_against_yolox, "pets")
measure_adl_rundle = partial(_measure_against_yolox, "adl-rundle")


def measure_site(options: Options) -> list[Figure]:
    video = sc.read_video(run_in_new_process(datasets.get_site_clip, "paved", 1) / "video.mp4")
    assert isinstance(video, VideoFile)
    mog2 = cv2.createBackgroundSubtractorMOG2(detectShadows=False)  # its faster setting
    return _measure_pipeline("site", video, options, "MOG2 at full size", mog2.apply)


def _measure_pipeline(
    name: str, video: VideoFile, options: Options, peer_name: str, run_peer: FrameFunction
) -> list[Figure]:
    """Compare the pipeline's mean frame time with the median frame time of the peer, whose cost is nearly constant."""
    cv2.setNumThreads(1)
    detector = sc.CascadeDetector.load(prepare_timing_model(options.data, name))
    warmup_frame_count = min(options.frames or _MAX_WARMUP_FRAMES, _MAX_WARMUP_FRAMES)
    with record_scans() as scans, _record_mog2_shapes() as mog2_shapes:
        pipeline = sc.Pipeline(detector, video.fps)
        for image in islice(_decode_images(video.path), warmup_frame_count):
            pipeline.update(image)
    height, width = mog2_shapes[-1][:2]
    updates = [sc.Pipeline(detector, video.fps).update for _ in range(options.repeats)]
    functions = [*updates, run_peer, _create_mog2_baseline(height)]
    decoding_times, *runs, peer_times, mog2_times = _time_frames(video.path, functions, options.frames)
    seconds = float(np.median(np.mean(runs, axis=1)))
    tail_seconds, median_frame_seconds = np.percentile(np.median(runs, axis=0), [99, 50]).tolist()
    return [
        compute_speedup(f"`Pipeline.update` against {peer_name}", seconds, float(np.median(peer_times))),
        compute_slowdown("99th-percentile frame over the median", tail_seconds, median_frame_seconds),
        compute_slowdown("time over decoding", seconds, decoding_times.mean()),
        compute_slowdown(f"time over downsampling to {width}x{height} and MOG2", seconds, mog2_times.mean()),
        compute_trees_per_window(scans, "frame", warmup_frame_count),
    ]


def _create_mog2_baseline(height: int) -> FrameFunction:
    """Return a function that downsamples a frame to `height` and applies MOG2 with the pipeline's settings."""
    mog2 = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    mog2.setNMixtures(3)

    def subtract_background(image: np.ndarray) -> None:
        while image.shape[0] >= 2 * height:
            image = downsample_2x(image)
        mog2.apply(image)

    return subtract_background


def _time_frames(path: Path, functions: Sequence[FrameFunction], max_frames: int | None) -> np.ndarray:
    """Return (1 + len(functions), frame count) seconds: decoding first, then each of `functions`.

    The functions are interleaved on short batches of frames, so that all see the same system load.
    """
    durations: list[list[float]] = [[] for _ in range(len(functions) + 1)]
    with pin_to_cores():
        images = islice(_decode_images(path), max_frames)
        while True:
            start = time.perf_counter()
            batch = list(islice(images, _FRAME_BATCH_SIZE))
            if not batch:
                return np.array(durations)
            durations[0] += [(time.perf_counter() - start) / len(batch)] * len(batch)
            for function, function_durations in zip(functions, durations[1:], strict=True):
                for image in batch:
                    start = time.perf_counter()
                    function(image)
                    function_durations.append(time.perf_counter() - start)


def _decode_images(path: Path) -> Iterator[np.ndarray]:
    """Decode without `read_video`, whose prefetch thread would run while a function is timed."""
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from (frame.to_ndarray(format="bgr24") for frame in container.decode(video=0))


@contextmanager
def _record_mog2_shapes() -> Iterator[list[tuple[int, ...]]]:
    """Collect the shape of each image that is passed to a MOG2 created in this context."""
    shapes = []
    create_mog2 = cv2.createBackgroundSubtractorMOG2

    def create_spy(*arguments: Any, **keywords: Any) -> mock.Mock:
        mog2 = create_mog2(*arguments, **keywords)

        def apply(image: np.ndarray, *arguments: Any, **keywords: Any) -> np.ndarray:
            shapes.append(image.shape)
            return mog2.apply(image, *arguments, **keywords)

        return mock.Mock(wraps=mog2, apply=apply)

    with mock.patch.object(cv2, "createBackgroundSubtractorMOG2", create_spy):
        yield shapes


@contextmanager
def record_scans() -> Iterator[list[AcceptedWindows]]:
    """Collect the result of each sliding-window scan in this context."""
    scans: list[AcceptedWindows] = []

    def scan_and_record(*arguments: Any, **keywords: Any) -> list[AcceptedWindows]:
        results = scan_grids(*arguments, **keywords)
        scans.extend(results)
        return results

    with mock.patch.object(class_detector, "scan_grids", scan_and_record):
        yield scans


def compute_trees_per_window(scans: Sequence[AcceptedWindows], unit: str, image_count: int) -> Figure:
    window_count = sum(scan.window_count for scan in scans)
    tree_count = sum(scan.tree_evaluation_count for scan in scans)
    detail = f"{window_count / image_count:,.0f} windows per {unit}"
    return Figure("trees evaluated per window", tree_count / window_count, "{:.1f}", detail)


def measure_tracker(options: Options) -> list[Figure]:
    samples = sc.load_labels(datasets.get_data_directory(options.data, "pets") / "det.txt")
    by_frame = {sample.frame: sample.labels for sample in samples}
    pets = [by_frame.get(number, sc.Detections()) for number in range(1, datasets.VIDEO_LENGTHS["pets"] + 1)]
    python = install_bytetrack()

    def compare_with_bytetrack(name: str, frames: list[sc.Detections], fps: float) -> Figure:
        seconds = median_seconds(lambda: tracker.track(frames, fps), options.repeats) / len(frames)
        peer_seconds = tracker.run_bytetrack(python, frames, fps, [{}], timed=True) / len(frames)
        return compute_speedup(f"a frame of {name}, against ByteTrack", seconds, peer_seconds)

    return [
        compare_with_bytetrack("pets/det.txt", pets[: options.frames], datasets.PETS_FPS),
        compare_with_bytetrack("200 objects", tracker.create_crowd(200, 100), 25),
    ]
