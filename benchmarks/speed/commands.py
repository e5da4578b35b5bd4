"""The rows of `benchmarks.speed` that time whole commands, including start-up and decoding."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import sitecascade as sc
from benchmarks.commands import decode_with_pyav, run_command
from benchmarks.support import datasets
from benchmarks.support.common import median_seconds, pin_to_cores, time_interleaved
from benchmarks.support.models import prepare_timing_model
from benchmarks.support.rows import (
    Figure,
    Options,
    compute_slowdown,
    compute_speedup,
    format_duration,
    run_in_new_process,
)


def _get_pets_image_directory(options: Options) -> Path:
    count = options.frames or datasets.VIDEO_LENGTHS["pets"]

    def write_images(output_directory: Path) -> None:
        for sample, image in datasets.load_video(options.data, "pets").between(1, count).images():
            sc.write_image(output_directory / f"{sample.frame}.jpg", image)

    return datasets.get_cached_directory(f"clips/pets-{count}-images", write_images)


def measure_track_command(options: Options) -> list[Figure]:
    clip_seconds = 12 if options.frames else 60
    # A child inherits the peak memory of this process, so other processes prepare the inputs.
    model_path = prepare_timing_model(options.data, "site")
    video_path = run_in_new_process(datasets.get_site_clip, "paved", 1, clip_seconds) / "video.mp4"
    peak_megabytes = []
    with tempfile.TemporaryDirectory() as directory:
        track = partial(run_command, "track", model_path, video_path, "-o", Path(directory, "tracks.txt"))
        track("--frames", "1-30")  # warm-up
        jobs = (lambda: peak_megabytes.append(track()), 2), (partial(decode_with_pyav, video_path), 1)
        seconds, decoding_seconds = time_interleaved(jobs, options.repeats)
    name = f"`track` on {clip_seconds} s of 1080p, two cores, over PyAV to BGR on one"
    return [
        compute_slowdown(name, seconds, decoding_seconds),
        Figure("frames per second", clip_seconds * sc.SyntheticSite.fps / seconds, style="{:.0f}"),
        Figure("peak MB", max(peak_megabytes), style="{:.0f}"),
    ]


def measure_parallel_detection(options: Options) -> list[Figure]:
    model_path = prepare_timing_model(options.data, "pets")
    image_directory = _get_pets_image_directory(options)
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "detections.csv")
        run_command("detect", model_path, image_directory / "1.jpg", "-o", output_path)  # warm-up
        detect = partial(run_command, "detect", model_path, image_directory, "-o", output_path)
        serial_seconds, parallel_seconds = time_interleaved([(detect, 1), (detect, 2)], options.repeats)
    name = f"`detect` on {len([*image_directory.iterdir()])} images, two cores against one"
    return [compute_speedup(name, parallel_seconds, serial_seconds)]


def measure_startup(options: Options) -> list[Figure]:
    model_path = prepare_timing_model(options.data, "pets")
    image_path = _get_pets_image_directory(options) / "1.jpg"
    with tempfile.TemporaryDirectory() as directory:
        detect = partial(run_command, "detect", model_path, image_path, "-o", Path(directory, "detections.csv"))
        detection_seconds = median_seconds(detect, options.repeats)
    return [
        Figure("`--help`", median_seconds(partial(run_command, "--help"), options.repeats), style="{:.2f} s"),
        Figure("first detection in a new process", detection_seconds, style="{:.2f} s"),
    ]


def measure_compilation(options: Options) -> list[Figure]:
    """Time a short training and tracking run with an empty kernel cache, minus the same run with a full one."""
    pets = datasets.get_data_directory(options.data, "pets")
    with tempfile.TemporaryDirectory() as directory, pin_to_cores():
        model_path = Path(directory, "model.npz")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(directory, "kernels"))}
        commands = [
            ["train", pets, "--frames", "1-60", "--every", 10, "--stages", 16, "-o", model_path],
            ["track", model_path, pets / "video.avi", "--frames", "1-30", "-o", Path(directory, "tracks.txt")],
        ]

        def run_commands() -> tuple[float, int]:
            start = time.perf_counter()
            notice_count = 0
            for arguments in commands:
                command = [sys.executable, "-m", "sitecascade", *map(str, arguments)]
                process = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
                notice_count += "Compiling" in process.stderr
            return time.perf_counter() - start, notice_count

        cold_seconds, notice_count = run_commands()
        warm_seconds, _ = run_commands()
    detail = f"{format_duration(cold_seconds)} minus {format_duration(warm_seconds)}"
    return [
        Figure("one-off compilation for `train` and `track`", cold_seconds - warm_seconds, "{:.1f} s", detail),
        Figure("commands that print the compilation notice", notice_count, style="{:g}"),
    ]
