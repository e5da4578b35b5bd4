"""Growth of time and memory when the frames, pixels, objects or labels increase tenfold.

Times are on one pinned core. The site and the crowds are synthetic.
"""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks import tracker
from benchmarks.support import datasets
from benchmarks.support.common import median_seconds, pin_to_cores, time_call, time_within_budget
from benchmarks.support.models import get_model_path, prepare_timing_model
from benchmarks.support.rows import (
    Figure,
    Options,
    Row,
    compute_slowdown,
    create_row_parser,
    get_peak_megabytes,
    print_rows,
    run_in_new_process,
)

_BUDGET_SECONDS = 8
_WARMUP_FRAME_COUNT = 5


def _load_pets(options: Options, frame_count: int) -> tuple[sc.CascadeDetector, list[np.ndarray]]:
    cv2.setNumThreads(1)
    frames = datasets.load_video_split(options.data, "pets", validation=True).scored[0][:frame_count]
    return sc.CascadeDetector.load(prepare_timing_model(options.data, "pets")), [image for _, image in frames.images()]


def _time_pipeline(detector: sc.CascadeDetector, images: Sequence[np.ndarray], fps: float, repeats: int) -> float:
    def run_pipeline(frame_count: int) -> None:
        pipeline = sc.Pipeline(detector, fps)
        for image in images[:frame_count]:
            pipeline.update(image)

    run_pipeline(_WARMUP_FRAME_COUNT)
    return time_within_budget(_BUDGET_SECONDS, partial(run_pipeline, len(images)), repeats)


def measure_frame_scaling(options: Options) -> list[Figure]:
    detector, images = _load_pets(options, 80)
    loop = images + images[::-1]
    short_seconds = _time_pipeline(detector, loop, datasets.PETS_FPS, options.repeats)
    long_seconds = _time_pipeline(detector, loop * 10, datasets.PETS_FPS, options.repeats)
    return [compute_slowdown("`Pipeline` on 1,600 frames over 160", long_seconds, short_seconds)]


def measure_pixel_scaling(options: Options) -> list[Figure]:
    """The frames are flipped horizontally, so that neither size matches a training view."""
    detector, images = _load_pets(options, 30)
    small = [cv2.flip(image, 1) for image in images]
    wide = [np.tile(image, (1, 10, 1)) for image in small]

    def time_images(inputs: list[np.ndarray]) -> float:
        return median_seconds(lambda: [detector(image) for image in inputs[::10]], options.repeats)

    time_video = partial(_time_pipeline, detector, fps=datasets.PETS_FPS, repeats=options.repeats)
    return [
        compute_slowdown("ten images tiled horizontally, over one", time_images(wide), time_images(small)),
        compute_slowdown("`Pipeline` on the same", time_video(wide), time_video(small)),
    ]


def measure_object_scaling(options: Options) -> list[Figure]:
    cv2.setNumThreads(1)
    detector = sc.CascadeDetector.load(prepare_timing_model(options.data, "site"))

    def time_site(worker_count: int) -> float:
        site = sc.SyntheticSite(seconds=3, seed=1, workers=worker_count, in_view=True)
        return _time_pipeline(detector, [frame.image for frame in site], site.fps, options.repeats)

    def time_tracker(object_count: int) -> float:
        return median_seconds(partial(tracker.track, tracker.create_crowd(object_count, 100), 25), options.repeats)

    return [
        compute_slowdown("`Pipeline` on 40 workers over 4", time_site(40), time_site(4)),
        compute_slowdown("the tracker on 2,000 objects over 200", time_tracker(2000), time_tracker(200)),
    ]


def measure_label_scaling(options: Options) -> list[Figure]:
    cv2.setNumThreads(1)
    prepare_timing_model(options.data, "pets")  # fills the kernel cache

    def time_training(step: int) -> float:
        train = datasets.load_video_split(options.data, "pets", True, step).train
        with pin_to_cores():
            return time_call(partial(sc.CascadeDetector(n_jobs=1).fit, train))

    return [compute_slowdown("training on 265 labelled frames over 27", time_training(1), time_training(10))]


def measure_tracking_memory(options: Options) -> list[Figure]:
    """Loop forwards and backwards through a small clip in which workers enter and leave."""
    clip = sc.SyntheticSite(seconds=8, seed=1, size=(480, 270))
    pipeline = sc.Pipeline(sc.CascadeDetector.load(run_in_new_process(_train_small_site_model)), clip.fps)
    images = [frame.image for frame in clip]
    peaks = []
    max_track_id = 0
    for number, image in enumerate(islice(cycle(images + images[::-1]), options.frames), 1):
        max_track_id = pipeline.update(image).tracks.column("tracker_id").max(initial=max_track_id)
        if number in (options.frames // 10, options.frames):
            peaks.append(get_peak_megabytes())
    name = f"growth of `Pipeline` from frame {options.frames // 10:,} to {options.frames:,}, MB"
    detail = f"{peaks[0]:.0f} MB, then {peaks[1]:.0f} MB; {max_track_id:,} tracks"
    return [Figure(name, peaks[1] - peaks[0], "{:.1f}", detail)]


def _train_small_site_model() -> Path:
    clip = sc.SyntheticSite(seconds=12, size=(480, 270), in_view=True).dataset().every(datasets.LABEL_STEP)
    return get_model_path(datasets.Split("small-site", [clip], []))


def measure_training_memory(options: Options) -> list[Figure]:
    data = sc.load_dataset(run_in_new_process(datasets.get_site_clip, "paved", 1, 60))
    sc.CascadeDetector().fit(data)
    return [
        Figure(f"peak MB, training on {len(data):,} labelled frames of 1080p", get_peak_megabytes(), style="{:.0f}")
    ]


ROWS: dict[str, Row] = {
    "frames": measure_frame_scaling,
    "boxes": measure_label_scaling,
    "pixels": measure_pixel_scaling,
    "objects": measure_object_scaling,
    "tracking-memory": measure_tracking_memory,
    "training-memory": measure_training_memory,
}


def main() -> None:
    parser = create_row_parser(__doc__, list(ROWS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--frames", type=int, default=100_000, help="number of frames of the row tracking-memory")
    print_rows(ROWS, parser.parse_args())


if __name__ == "__main__":
    main()
