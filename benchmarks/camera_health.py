"""How soon are camera faults reported, and are any reported on usable video?

`faults` alters each video after 2.1 s, and runs the health check without a detector. `clean` runs it on
every frame of each video and time-lapse, and measures its CPU time. `long-run` monitors 100,000 synthetic frames with
outages and changes of resolution.
"""

import csv
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support.common import create_argument_parser, print_skipped, print_table
from benchmarks.support.datasets import PETS_FPS
from benchmarks.support.rows import get_peak_megabytes, run_in_new_process
from sitecascade.io.video import FrameDirectory, VideoFile
from sitecascade.jobs.monitoring import MonitoringOptions, MonitoringSession
from sitecascade.pipeline.frame_loop import run_pipeline
from sitecascade.tracking.camera.health import CameraHealth
from sitecascade.tracking.camera.reference_view import ReferenceView

VIDEOS = (
    *("pets", "stanford-drone", "adl-rundle", "caviar-corridor"),
    *("three-flies", "rouen", "tud-stadtmitte", "night-highway"),
)
TIME_LAPSES = "site-foundation", "site-shaft", "site-building"
TIME_LAPSE_FPS = 0.002
ONSET_SECONDS = 2.1
END_SECONDS = 7.0
ALTERED_FPS = 5

type Alteration = Callable[[np.ndarray], np.ndarray]


def add_noise(image: np.ndarray, gain: float, sigma: float) -> np.ndarray:
    noise = cv2.randn(np.empty(image.shape, np.int16), (0,) * 3, (sigma,) * 3)
    return cv2.addWeighted(image, gain, noise, 1, 0, dtype=cv2.CV_8U)


def cover(image: np.ndarray, fraction: float) -> np.ndarray:
    covered = image.copy()
    covered[:, : round(fraction * image.shape[1])] = 110
    return add_noise(covered, 1, 2)


def move_camera(image: np.ndarray, shift: float, degrees: float) -> np.ndarray:
    size = image.shape[1::-1]
    affine = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1) + np.array([[0, 0, shift], [0, 0, 0]])
    return cv2.warpAffine(image, affine, size, borderMode=cv2.BORDER_CONSTANT, borderValue=(100,) * 3)


FAULTS: dict[str, Alteration] = {
    "frozen": lambda image: image,  # gets the last frame before the onset
    "black": np.zeros_like,
    "gain 0.15": lambda image: add_noise(image, 0.15, 4),
    "covered": lambda image: cover(image, 1),
    "three quarters covered": lambda image: cover(image, 0.75),
    "turned away": lambda image: np.roll(image, image.shape[1] // 2, axis=1)[::-1].copy(),
}
USABLE_CONDITIONS: dict[str, Alteration] = {
    "gain 0.6": lambda image: add_noise(image, 0.6, 3),
    "overexposure": lambda image: cv2.convertScaleAbs(image, alpha=1.6),
    "fog": lambda image: cv2.convertScaleAbs(image, alpha=0.4, beta=120),
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), 2),
    "knock": lambda image: move_camera(image, 30, 3),
    "half resolution": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
}


class HealthProbe:
    """The health check of a `Pipeline`, without detection and tracking."""

    def __init__(self, fps: float) -> None:
        self._estimator = sc.SwayEstimator()
        self._health = CameraHealth(fps, ReferenceView())
        self.reports: list[tuple[float, str]] = []
        self.cpu_seconds = 0.0

    def update(self, image: np.ndarray, frame_time: float) -> None:
        motion = self._estimator.update(image)
        start = time.thread_time()
        fault = self._health.update(image, frame_time, motion, sc.Detections())
        self.cpu_seconds += time.thread_time() - start
        if fault:
            self.reports.append((frame_time, fault.cause))


def open_videos(data: Path, names: tuple[str, ...]) -> Iterator[tuple[str, VideoFile | FrameDirectory]]:
    for name in names:
        if not (data / name).is_dir():
            print_skipped(name, "not in the data directory")
        elif name in TIME_LAPSES:
            yield name, sc.read_video(data / name / "frames", TIME_LAPSE_FPS)
        else:
            yield name, sc.read_video(next((data / name).glob("video.*")), PETS_FPS if name == "pets" else None)


def measure_clean(data: Path) -> None:
    rows = []
    for name, video in open_videos(data, VIDEOS + TIME_LAPSES):
        probe = HealthProbe(video.fps)
        for frame in video:
            probe.update(frame.image, frame.time)
        rows.append([name, frame.number, len(probe.reports), f"{1000 * probe.cpu_seconds / frame.number:.3f}"])
    print_table(["video", "frames", "frames with a fault", "CPU ms per frame"], rows)


def measure_faults(data: Path) -> None:
    alterations = FAULTS | USABLE_CONDITIONS
    first_reports = defaultdict(dict)
    video_count = 0
    for name, video in open_videos(data, VIDEOS):
        step = round(video.fps / ALTERED_FPS)
        probes = {condition: HealthProbe(video.fps / step) for condition in alterations}
        for frame in video.up_to(round(END_SECONDS * video.fps)):
            if (frame.number - 1) % step:
                continue
            if frame.time < ONSET_SECONDS:
                last_image = frame.image
            for condition, probe in probes.items():
                image = last_image if condition == "frozen" else frame.image
                probe.update(image if frame.time < ONSET_SECONDS else alterations[condition](image), frame.time)
        video_count += 1
        for condition, probe in probes.items():
            if probe.reports:
                first_reports[condition][name] = probe.reports[0]
    rows = []
    for condition in alterations:
        reports = first_reports[condition].values()
        delay = f"{max(report[0] for report in reports) - ONSET_SECONDS:.1f}" if reports else None
        causes = ", ".join(f"{cause} {count}" for cause, count in Counter(report[1] for report in reports).items())
        rows.append(
            [
                condition,
                "yes" if condition in FAULTS else "no",
                f"{len(reports)} of {video_count}",
                delay,
                causes or None,
            ]
        )
    print_table(["condition", "is a fault", "reported", "longest delay (s)", "causes"], rows)


def measure_long_run(frame_count: int) -> list[object]:
    """Monitor a walker who crosses a zone and a line every 100 frames. Every 5,000 frames the stream reconnects."""
    rng = np.random.default_rng(0)
    background = cv2.resize(rng.integers(40, 220, (24, 32, 3), np.uint8), (320, 240))
    images = [[cv2.resize(add_noise(background, 1, 2), size) for _ in range(7)] for size in [(320, 240), (160, 120)]]
    indices = iter(range(frame_count))

    def detect(image: np.ndarray) -> sc.Detections:
        x = 4 * (next(indices) % 100)
        return sc.Detections(np.array([[x, 100, x + 20, 140]] if x < 300 else []) * image.shape[1] / 320)

    frames = (sc.Frame(images[k // 5000 % 2][k % 7], k + 1, k / 10 + 20 * (k // 5000)) for k in range(frame_count))
    zone = sc.Zone("zone", [[100, 50], [200, 50], [200, 200], [100, 200]], hazard=False)
    options = MonitoringOptions(sc.SiteLayout([zone], [sc.Line("line", [[240, 200], [240, 50]])]))
    megabytes = []
    with tempfile.TemporaryDirectory() as directory:
        paths = {role: Path(directory, f"{role}.csv") for role in ("events", "counts", "visits")}
        with MonitoringSession(options, paths, ["walker"], None, (320, 240), "", is_live=True) as session:
            for output in run_pipeline(frames, sc.Pipeline(detect, 10)):
                session.update(output, output.tracks)
                if output.number in (frame_count // 5, frame_count):
                    megabytes.append(f"{get_peak_megabytes():.1f}")
        with paths["events"].open() as file:
            counts = Counter(row["type"] for row in csv.DictReader(file))
    expected = dict.fromkeys(("enter", "leave", "cross"), frame_count // 100)
    expected |= dict.fromkeys(("camera_fault", "camera_recovered"), (frame_count - 1) // 5000)
    missing, extra = Counter(expected) - counts, counts - Counter(expected)
    return [frame_count, *megabytes, sum(expected.values()), missing.total(), extra.total()]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parts = ["faults", "clean", "long-run"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--frames", type=int, default=100_000, help="of the long run; a multiple of 100")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if "faults" in arguments.only:
        measure_faults(arguments.data)
    if "clean" in arguments.only:
        measure_clean(arguments.data)
    if "long-run" in arguments.only:
        header = ["frames", "peak MB after a fifth", "at the end", "expected events", "missing", "extra"]
        print_table(header, [run_in_new_process(measure_long_run, arguments.frames)])


if __name__ == "__main__":
    main()
