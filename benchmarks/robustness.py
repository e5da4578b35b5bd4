"""Accuracy of the default model of pets on footage that violates its assumptions about the scene.

Scores the last third of the video (with --validation, the second).
"""

import logging
from functools import partial
from logging.handlers import BufferingHandler

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.accuracy.scoring import detect_without_motion
from benchmarks.support import datasets
from benchmarks.support.datasets import PETS_FPS
from benchmarks.support.footage import repeat_dataset, transform_dataset
from benchmarks.support.models import add_training_arguments, get_trained_detector, run_over_seeds
from benchmarks.support.rows import Figure, Options, Row, create_row_parser, get_peak_megabytes, print_figures
from sitecascade.core import boxes
from sitecascade.evaluation.evaluate import run_detector

FREEZE_COUNT = 3
FREEZE_SECONDS = 60
WARMUP_SECONDS = 15
SENSOR_NOISE_LEVELS = 1.5
NOISY_FRAME_COUNT = 8
PADDING_PIXELS = 288
ZOOM = 1.5
MATCH_IOU = 0.5
COUNT_STYLE = "{:g}"


def _load_pets(options: Options, step: int = datasets.LABEL_STEP) -> tuple[sc.CascadeDetector, sc.Dataset]:
    split = datasets.load_video_split(options.data, "pets", options.validation, step)
    return get_trained_detector(split, options), split.scored[0]


def measure_single_frames(options: Options) -> list[Figure]:
    detector, scored = _load_pets(options)
    predictions = detect_without_motion(detector.with_min_confidence(0), scored)
    return [Figure("AP50 on single frames", sc.score(scored, predictions).ap50)]


def measure_cold_start(options: Options) -> list[Figure]:
    detector, scored = _load_pets(options)
    clip = repeat_dataset(scored)
    warm_predictions = sc.predict(detector, scored)
    cold_predictions = sc.predict(detector, clip)

    def compute_loss(part: slice) -> float:
        return sc.score(scored[part], warm_predictions[part]).ap50 - sc.score(clip[part], cold_predictions[part]).ap50

    return [
        Figure("AP50 lost against a warm start", compute_loss(slice(None))),
        Figure("in the first 5 s", compute_loss(slice(5 * PETS_FPS))),
    ]


def measure_freeze(options: Options) -> list[Figure]:
    """Repeat one frame with sensor noise, and count the people tracked in that frame who lose their track."""
    detector, scored = _load_pets(options)
    rng = np.random.default_rng(0)
    runs = []
    for index in np.linspace(0, len(scored), 2 * FREEZE_COUNT + 1, dtype=int)[1::2].tolist():
        pipeline = sc.Pipeline(detector, PETS_FPS)
        sample = scored[index]
        for _, frame in scored[[index]].frames():
            if frame.number >= (sample.frame or 0) - WARMUP_SECONDS * PETS_FPS:
                tracks = pipeline.update(frame.image).tracks
        people = sample.labels.xyxy[~sample.labels.column("ignore")]
        track_ids = _match_track_ids(people, tracks)
        is_tracked = track_ids >= 0
        noisy = [frame.image + rng.normal(0, SENSOR_NOISE_LEVELS, frame.image.shape) for _ in range(NOISY_FRAME_COUNT)]
        noisy = [np.clip(image.round(), 0, 255).astype(np.uint8) for image in noisy]
        results = (pipeline.update(noisy[k]) for k in rng.integers(NOISY_FRAME_COUNT, size=FREEZE_SECONDS * PETS_FPS))
        runs.append([_find_retained(people[is_tracked], track_ids[is_tracked], result.tracks) for result in results])
    is_retained = np.hstack(runs)  # (frames, people)
    return [
        Figure("people tracked when all motion stops", is_retained.shape[1], COUNT_STYLE),
        Figure(f"of them, without their box and id after {FREEZE_SECONDS} s", (~is_retained[-1]).sum(), COUNT_STYLE),
        Figure("fraction of that time with box and id", float(is_retained.mean())),
    ]


def _match_track_ids(people: np.ndarray, tracks: sc.Detections) -> np.ndarray:
    """Return the id of the track that matches each box of `people`, or -1."""
    ious = np.c_[np.full(len(people), MATCH_IOU), boxes.compute_iou(people, tracks.xyxy)]
    return np.r_[-1, tracks.column("tracker_id")][ious.argmax(axis=1)]


def _find_retained(people: np.ndarray, track_ids: np.ndarray, tracks: sc.Detections) -> np.ndarray:
    """Return a mask of the `people` whose box is matched by the track with their id."""
    has_same_id = track_ids[:, None] == tracks.column("tracker_id")
    return ((boxes.compute_iou(people, tracks.xyxy) >= MATCH_IOU) & has_same_id).any(axis=1)


def measure_changed_view(change: str, options: Options) -> list[Figure]:
    """Score frames that are "upscaled", or that have a grey "band" added at the top."""
    detector, scored = _load_pets(options)
    if change == "upscaled":
        resize_image = partial(cv2.resize, dsize=None, fx=ZOOM, fy=ZOOM)
        scored = transform_dataset(scored, lambda frame: resize_image(frame.image), lambda xyxy: xyxy * ZOOM)
    else:
        pad_image = partial(np.pad, pad_width=((PADDING_PIXELS, 0), (0, 0), (0, 0)), constant_values=128)
        shift = np.array([0, PADDING_PIXELS, 0, PADDING_PIXELS])
        scored = transform_dataset(scored, lambda frame: pad_image(frame.image), lambda xyxy: xyxy + shift)
    handler = BufferingHandler(10**6)
    handler.setLevel(logging.WARNING)
    logging.getLogger("sitecascade").addHandler(handler)
    ap50 = sc.score(scored, sc.predict(detector, scored)).ap50
    return [Figure("AP50", ap50), Figure("warnings", len(handler.buffer), COUNT_STYLE)]


def measure_brightness_step(options: Options) -> list[Figure]:
    """Count the tracks that start within 10 s of a brightness step and overlap no person in most of their frames."""
    detector, scored = _load_pets(options)
    step_frame = scored[len(scored) // 3].frame or 0
    clip = scored.between(step_frame - 1, step_frame + 12 * PETS_FPS)

    def count_false_tracks(gain: float) -> int:
        def apply_gain(frame: sc.Frame) -> np.ndarray:
            return cv2.convertScaleAbs(frame.image, alpha=gain if frame.number >= step_frame else 1)

        truth = transform_dataset(clip, apply_gain)
        tracks = run_detector(detector, truth).tracks
        assert tracks is not None
        overlaps_by_id: dict[int, list[bool]] = {}
        for expected, predicted in zip(truth, tracks, strict=True):
            ious = boxes.compute_iou(predicted.labels.xyxy, expected.labels.xyxy).max(axis=1, initial=0)
            for track_id, iou in zip(predicted.labels.column("tracker_id").tolist(), ious, strict=True):
                if track_id in overlaps_by_id or (expected.frame or 0) < step_frame + 10 * PETS_FPS:
                    overlaps_by_id.setdefault(track_id, []).append(iou > 0.1)
        initial_ids = set(tracks[0].labels.column("tracker_id").tolist())
        new_tracks = (overlaps for track_id, overlaps in overlaps_by_id.items() if track_id not in initial_ids)
        return sum(2 * sum(overlaps) < len(overlaps) for overlaps in new_tracks)

    return [
        Figure("false tracks, 20% brighter", count_false_tracks(1.2), COUNT_STYLE),
        Figure("false tracks, 20% darker", count_false_tracks(0.8), COUNT_STYLE),
        Figure("false tracks without a step", count_false_tracks(1), COUNT_STYLE),
    ]


def measure_dense_labels(options: Options) -> list[Figure]:
    sparse_ap50, dense_ap50 = (sc.evaluate(*_load_pets(options, step)).ap50 for step in (datasets.LABEL_STEP, 1))
    return [Figure("AP50 from 265 frames", dense_ap50), Figure("AP50 lost against 27 frames", sparse_ap50 - dense_ap50)]


def measure_long_video(options: Options) -> list[Figure]:
    train = repeat_dataset(datasets.load_video_split(options.data, "pets", options.validation, step=1).train[0], 10)
    sc.CascadeDetector.from_preset(options.preset, **dict(options.set)).fit(train)
    return [Figure(f"peak MB, training on {len(train):,} frames", get_peak_megabytes(), style="{:.0f}")]


ROWS: dict[str, Row] = {
    "stills": measure_single_frames,
    "cold-start": measure_cold_start,
    "freeze": measure_freeze,
    "upscaled": partial(measure_changed_view, "upscaled"),
    "band": partial(measure_changed_view, "band"),
    "brightness": measure_brightness_step,
    "more-labels": measure_dense_labels,
    "long-video": measure_long_video,
}


def main() -> None:
    parser = create_row_parser(__doc__, list(ROWS))
    add_training_arguments(parser)
    options = parser.parse_args()
    print_figures(run_over_seeds({name: ROWS[name] for name in options.only}, options, ["long-video"]), "each seed")


if __name__ == "__main__":
    main()
