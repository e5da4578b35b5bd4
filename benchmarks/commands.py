"""Wall time of whole commands, including start-up and decoding, compared with decoding alone.

The site is synthetic; the images are the frames of pets as JPEG files. Needs two idle cores and a POSIX system.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2  # isort: skip

import av

from benchmarks.support.common import create_argument_parser, pin_to_cores, print_table
from sitecascade.io.images import write_image
from sitecascade.io.video import read_video

SITE_FRAME_COUNT = 1500
PETS_FRAME_COUNT = 795
GROUPS = "start", "decode", "track", "render", "stills", "videos"


def run_command(*arguments: object) -> float:
    """Run `sitecascade arguments`, and return its peak memory in MB."""
    command = [sys.executable, "-m", "sitecascade", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(messages)
    return usage.ru_maxrss / 1024


def prepare_inputs(data_directory: Path, directory: Path) -> None:
    """Write the missing clips, models and images to `directory`, and fill the kernel cache."""
    pets = data_directory / "pets"
    for name, seconds, seed in (("train", 20, 0), ("site", 60, 1)):
        if not (directory / name / "gt.txt").exists():
            run_command("synth", "--seconds", seconds, "--seed", seed, "-o", directory / name)
    if not (directory / "site.npz").exists():
        run_command("train", directory / "train", "--every", 15, "-o", directory / "site.npz")
    if not (directory / "pets.npz").exists():
        run_command("train", pets, "--frames", "1-265", "--every", 10, "--fps", 7, "-o", directory / "pets.npz")
    if not (directory / "images" / f"{PETS_FRAME_COUNT}.jpg").exists():
        (directory / "images").mkdir(exist_ok=True)
        for frame in read_video(pets / "video.avi"):
            write_image(directory / "images" / f"{frame.number}.jpg", frame.image)
    run_command("track", directory / "site.npz", directory / "site", "--frames", "1-50", "-o", directory / "out.txt")
    run_command("detect", directory / "pets.npz", directory / "images" / "1.jpg", "-o", directory / "out.txt")


def decode_with_pyav(path: Path) -> None:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            frame.to_ndarray(format="bgr24")


def decode_with_opencv(path: Path) -> None:
    capture = cv2.VideoCapture(str(path))
    while capture.read()[0]:
        pass


def decode_with_read_video(path: Path) -> None:
    for _ in read_video(path):
        pass


def measure_commands(directory: Path, pets_path: Path, repeats: int, groups: set[str]) -> None:
    site_path = directory / "site" / "video.mp4"
    output_path = directory / "out.txt"
    detect = partial(run_command, "detect", directory / "pets.npz")
    track = partial(run_command, "track", directory / "site.npz", site_path, "-o", output_path)
    rows: list[list[object]] = []

    def add_row(
        name: str, core_count: int, run: Callable[[], float | None], frame_count: int = 0, reference_seconds: float = 0
    ) -> float:
        durations = []
        with pin_to_cores(core_count):
            for _ in range(repeats):
                start = time.perf_counter()
                megabytes = run()
                durations.append(time.perf_counter() - start)
        seconds = statistics.median(durations)
        fps = round(frame_count / seconds) or None
        ratio = f"{seconds / reference_seconds:.2f}" if reference_seconds else None
        rows.append([name, core_count, f"{seconds:.2f}", fps, ratio, megabytes and round(megabytes)])
        return seconds

    if "start" in groups:
        add_row("--help", 1, partial(run_command, "--help"))
        add_row("detect, one image", 1, partial(detect, directory / "images" / "1.jpg", "-o", output_path))
    if groups & {"decode", "track", "render"}:
        pyav_seconds = add_row("60 s of 1080p: PyAV to BGR", 1, partial(decode_with_pyav, site_path), SITE_FRAME_COUNT)
    if "decode" in groups:
        add_row("cv2.VideoCapture", 1, partial(decode_with_opencv, site_path), SITE_FRAME_COUNT, pyav_seconds)
        add_row("read_video", 1, partial(decode_with_read_video, site_path), SITE_FRAME_COUNT, pyav_seconds)
    if "track" in groups:
        add_row("track", 2, track, SITE_FRAME_COUNT, pyav_seconds)
    if "render" in groups:
        add_row("track --render", 2, partial(track, "--render", directory / "out.mp4"), SITE_FRAME_COUNT, pyav_seconds)
    if "stills" in groups:
        detect_all = partial(detect, directory / "images", "-o", output_path)
        serial_seconds = add_row("detect, directory of images", 1, detect_all, PETS_FRAME_COUNT)
        add_row("detect, directory of images", 2, detect_all, PETS_FRAME_COUNT, serial_seconds)
    if "videos" in groups:
        videos = pets_path, pets_path.copy(directory / "copy.avi")
        track_both = partial(run_command, "track", directory / "pets.npz", *videos, "--fps", 7, "-o", directory / "out")
        serial_seconds = add_row("track, pets twice", 1, track_both, 2 * PETS_FRAME_COUNT)
        add_row("track, pets twice", 2, track_both, 2 * PETS_FRAME_COUNT, serial_seconds)
    print_table(["task", "cores", "seconds", "frames/s", "time over the first row of its group", "peak MB"], rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="cache the clips and models in this directory")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="*", choices=GROUPS, default=GROUPS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        prepare_inputs(options.data, directory)
        measure_commands(directory, options.data / "pets" / "video.avi", options.repeats, set(options.only))


if __name__ == "__main__":
    main()
