"""Accuracy of the detector and the tracker, with one set of defaults on every data set.

Video: train on every 10th frame of the first third (every 5th in a short video), run from the first frame, and score
the last third, or with --validation the second. Time-lapse: the same with 30 evenly spaced frames. Images: score the
test part, or with --validation the validation part or a held-out fifth of the training images. The row `site` is
synthetic. The peers' rows run only when they are named.
"""

import statistics
from dataclasses import replace
from functools import partial

import numpy as np

import sitecascade as sc
from benchmarks.accuracy.scoring import compute_uiuc_figures, get_nwpu_figures, get_tracking_figures
from benchmarks.accuracy.uiuc import load_uiuc_split
from benchmarks.baselines import detectors
from benchmarks.support import datasets
from benchmarks.support.models import add_training_arguments, get_trained_detector, run_over_seeds
from benchmarks.support.rows import Figure, Options, Row, create_row_parser, print_figures
from sitecascade.evaluation.evaluate import run_detector

THRESHOLDS = np.arange(0.05, 1, 0.05)
OMITTED_FRACTION = 1 / 3


def compute_moda(scores: sc.Scores) -> float:
    """Return 100 x (1 - (false positives + false negatives) / objects)."""
    return 100 * (scores.tp - scores.fp) / (scores.tp + scores.fn)


def score_video(split: datasets.Split, options: Options, preset: str | None = None) -> list[Figure]:
    """Score detections and tracks; "best MODA" is that of the best threshold for the scored frames."""
    detector = get_trained_detector(split, options, preset)
    truth = split.scored[0]
    detections, tracks = run_detector(detector, truth)
    assert tracks is not None
    scores = sc.score(truth, detections, split.iou, min_confidence=detector.min_confidence_)
    track_scores = sc.score(truth, tracks, split.iou)
    modas = [compute_moda(sc.score(truth, detections, split.iou, min_confidence=value)) for value in THRESHOLDS]
    figures = [
        Figure(f"AP{100 * split.iou:.0f}", scores.ap),
        Figure("MODA", compute_moda(scores), style="{:.1f}"),
        Figure("best MODA", max(*modas, compute_moda(scores)), style="{:.1f}"),
    ]
    if truth.video is not None and truth.video.fps > datasets.TIME_LAPSE_FPS:
        figures.append(Figure("MODA of tracks", compute_moda(track_scores), style="{:.1f}"))
    return figures + (get_tracking_figures(track_scores) if track_scores.tracking else [])


def measure_video(name: str, options: Options, preset: str | None = None) -> list[Figure]:
    return score_video(datasets.load_video_split(options.data, name, options.validation), options, preset)


def measure_time_lapse(name: str, options: Options) -> list[Figure]:
    return score_video(datasets.load_time_lapse_split(options.data, name, options.validation), options)


def measure_time_lapse_as_images(name: str, options: Options) -> list[Figure]:
    """Run the time-lapse model on each frame alone, without change evidence."""
    split = datasets.load_time_lapse_split(options.data, name, options.validation)
    scores = sc.evaluate(get_trained_detector(split, options), datasets.convert_to_images(split.scored[0]), split.iou)
    return [Figure("AP25", scores.ap)]


def measure_pets_from_images(options: Options) -> list[Figure]:
    split = datasets.load_video_split(options.data, "pets", options.validation)
    return score_video(split._replace(train=[datasets.convert_to_images(split.train[0])]), options)


def measure_pets_with_omitted_labels(options: Options) -> list[Figure]:
    split = datasets.load_video_split(options.data, "pets", options.validation)
    rng = np.random.default_rng(options.seed)
    samples = [
        replace(sample, labels=sample.labels[rng.random(len(sample.labels)) >= OMITTED_FRACTION])
        for sample in split.train[0]
    ]
    return score_video(split._replace(train=[replace(split.train[0], samples=samples)]), options)


def measure_drone_classes(options: Options) -> list[Figure]:
    """Keep the walkers and the cyclists of Stanford Drone as two classes."""
    name = "stanford-drone"
    video = sc.load_dataset(datasets.get_data_directory(options.data, name))
    train = video.between(*datasets.get_third(name, 0)).every(datasets.LABEL_STEP)
    scored = video.between(*datasets.get_third(name, 1 if options.validation else 2))
    return score_video(datasets.Split(f"{name}-two-classes", [train], [scored], 0.25), options)


def measure_nwpu(options: Options, all_classes: bool = False) -> list[Figure]:
    split = datasets.load_nwpu_split(options.data, options.validation, all_classes)
    return get_nwpu_figures(_compute_ap_by_class(split, options))


def measure_vests_and_helmets(options: Options) -> list[Figure]:
    ap_by_class = _compute_ap_by_class(datasets.load_safety_split(options.data, options.validation), options)
    return [Figure(f"AP50, {name}", value) for name, value in ap_by_class.items()]


def measure_uiuc(options: Options) -> list[Figure]:
    split = load_uiuc_split(options.data, options.validation)
    return compute_uiuc_figures(split, partial(sc.predict, get_trained_detector(split, options)))


def measure_synthetic_site(options: Options, preset: str | None = None) -> list[Figure]:
    """Pool the boxes and tracks of all clips."""
    split = datasets.load_site_split(options.validation)
    detector = get_trained_detector(split, options, preset)
    clips = [sc.evaluate(detector, clip, split.iou) for clip in split.scored]
    tp, fp, fn = (sum(getattr(clip, count) for clip in clips) for count in ("tp", "fp", "fn"))
    tracking = [clip.tracking for clip in clips if clip.tracking]  # a clip without any track has no such scores
    tracks = [track for scores in tracking for track in scores.tracks]
    return [
        Figure("precision", tp / max(tp + fp, 1), style="{:.4f}"),
        Figure("recall", tp / (tp + fn)),
        Figure("AOS", statistics.mean([track.aos for track in tracks if track.tracked] or [0.0])),
        Figure("TL", sum(track.tl for track in tracks) / sum(map(_count_workers, split.scored))),
        Figure("tracks on distractors", sum(scores.false_tracks for scores in tracking), style="{:g}"),
    ]


def _compute_ap_by_class(split: datasets.Split, options: Options) -> dict[str, float]:
    scores = sc.evaluate(get_trained_detector(split, options), split.scored[0])
    return {name: part.ap50 for name, part in scores.per_class.items()}


def _count_workers(clip: sc.Dataset) -> int:
    labels = sc.Detections.merge(sample.labels for sample in clip)
    return len(set(labels.column("tracker_id")[~labels.column("ignore")].tolist()))


ROWS: dict[str, Row] = {
    **{name: partial(measure_time_lapse, name) for name in datasets.TIME_LAPSE_LENGTHS},
    **{f"{name}-as-images": partial(measure_time_lapse_as_images, name) for name in datasets.TIME_LAPSE_LENGTHS},
    **{name: partial(measure_video, name) for name in datasets.VIDEO_LENGTHS},
    "stanford-drone-two-classes": measure_drone_classes,
    "pets-from-images": measure_pets_from_images,
    "pets-omitted-labels": measure_pets_with_omitted_labels,
    "nwpu": measure_nwpu,
    "nwpu-all-classes": partial(measure_nwpu, all_classes=True),
    "uiuc": measure_uiuc,
    "vests-and-helmets": measure_vests_and_helmets,
    "site": measure_synthetic_site,
    "paper-pets": partial(measure_video, "pets", preset="paper"),
    "paper-site": partial(measure_synthetic_site, preset="paper"),
    **detectors.ROWS,
}


def main() -> None:
    parser = create_row_parser(__doc__, list(ROWS), left_out=["nwpu-all-classes", *detectors.ROWS])
    add_training_arguments(parser)
    options = parser.parse_args()
    rows = run_over_seeds({name: ROWS[name] for name in options.only}, options, list(detectors.ROWS))
    print(f"Scored on the {'validation' if options.validation else 'test'} parts.\n")
    print_figures(rows, "each seed")
