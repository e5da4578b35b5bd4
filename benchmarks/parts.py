"""The public parts: Haar responses against scikit-image, and the detection rate on unseen frames.

Detectors are trained on the first third of each video. The second third is split into calibration and unseen frames,
both in alternating blocks and in halves. Times are CPU times on one thread.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
from skimage.feature import haar_like_feature, haar_like_feature_coord
from skimage.transform import integral_image

import sitecascade as sc
from benchmarks.support.common import create_argument_parser, print_skipped, print_table
from benchmarks.support.datasets import Unavailable, load_video_split
from benchmarks.support.models import get_model_path
from sitecascade.cascade.inference.model_detector import create_class_detector
from sitecascade.cascade.model.cascade_model import CascadeModel
from sitecascade.cascade.training.recalibration import (
    CalibrationImage,
    apply_detection_rate,
    collect_object_scores,
    count_applicable_heads,
    iterate_calibration_images,
)
from sitecascade.core.boxes import compute_iou
from sitecascade.features.feature_pool import KIND, PATTERNS

VIDEOS = ("pets", "caviar-corridor", "stanford-drone")
BLOCK_FRAMES = 10
WINDOW_CELLS = 20


def measure_cpu_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum CPU time of `function()`."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds)


def compare_haar_responses(patches: np.ndarray, reference_count: int = 8) -> None:
    """Time the Haar features of `ChannelFeatures` on all `patches`, and scikit-image on the first few."""
    transformer = sc.ChannelFeatures().fit()
    transformer.features_ = features = transformer.features_[transformer.features_[:, KIND] > 0]
    type_names = np.array(list(PATTERNS), object)
    all_coordinates, all_types = haar_like_feature_coord(WINDOW_CELLS, WINDOW_CELLS)
    indices = {
        (name, *rectangles[0][0], max(end[0] for _, end in rectangles), max(end[1] for _, end in rectangles)): index
        for index, (rectangles, name) in enumerate(zip(all_coordinates, all_types, strict=True))
    }
    selected = [indices[type_names[kind], y, x, y + h - 1, x + w - 1] for kind, _, x, y, w, h in features.tolist()]
    # scikit-image is given the grey cells and their integral images, whereas our time includes all channels.
    grey_cells = [sc.compute_integral_channels(patch).cells[..., 0] for patch in patches[:reference_count]]
    integrals = [integral_image(cells.astype(np.int64)) for cells in grey_cells]

    def compute_reference(*arguments: np.ndarray) -> np.ndarray:
        return np.array([haar_like_feature(item, 0, 0, WINDOW_CELLS, WINDOW_CELLS, *arguments) for item in integrals])

    is_equal = np.array_equal(transformer.transform(patches[:reference_count]), compute_reference()[:, selected])
    compute_selected = partial(compute_reference, all_types[selected], all_coordinates[selected])
    runs = [
        ("ChannelFeatures", partial(transformer.transform, patches), len(patches) * len(features)),
        ("scikit-image, the same features", compute_selected, reference_count * len(features)),
        ("scikit-image, all features of the window", compute_reference, reference_count * len(all_types)),
    ]
    nanoseconds = {name: 1e9 * measure_cpu_seconds(function, 2) / count for name, function, count in runs}
    rows = [
        [name, f"{value:.1f}", f"{value / nanoseconds['ChannelFeatures']:.0f}x"] for name, value in nanoseconds.items()
    ]
    print(f"{len(features)} Haar features; equal values: {is_equal}")
    print_table(["implementation", "ns per response", "relative time"], rows)


def measure_detection_rates(models: list[CascadeModel], images: list[CalibrationImage]) -> list[list[object]]:
    """Scan whole frames. Return for each model both heads' detection rates, and the trees per window."""
    model = models[0]
    scanners = [create_class_detector(item.classes[0]) for item in models]
    appearance_head = model.classes[0].appearance_head
    accepting_head = replace(appearance_head, cascade=appearance_head.cascade[:1].without_rejection)
    accepting_scanner = create_class_detector(model.classes[0].replace_heads([accepting_head]))
    detected_counts = np.zeros((len(models), 2))
    object_counts = np.zeros(2)
    work = np.zeros((len(models), 2))
    for pyramid, plan, (objects,) in images:
        (all_windows,) = accepting_scanner.scan_windows(pyramid, plan.scales[0], objects)
        objects = objects[compute_iou(objects, all_windows.xyxy).max(axis=1, initial=0) >= 0.5]
        head_counts = np.array([count_applicable_heads(model.classes[0], pyramid, box) for box in objects])
        object_counts += [(head_counts > head).sum() for head in range(2)]
        for index, scanner in enumerate(scanners):
            for head, windows in enumerate(scanner.scan_windows(pyramid, plan.scales[0])):
                ious = compute_iou(objects[head_counts > head], windows.xyxy)
                detected_counts[index, head] += (ious.max(axis=1, initial=0) >= 0.5).sum()
                work[index] += windows.tree_evaluation_count, windows.window_count
    rates = detected_counts / np.where(object_counts, object_counts, np.nan)
    return [[*rate.tolist(), f"{trees / windows:.2f}"] for rate, (trees, windows) in zip(rates, work, strict=True)]


def compare_detection_rates(name: str, model_path: Path, data: sc.Dataset, rates: list[float], step: int) -> list[list]:
    """Return a table row for each split of `data` and each requested rate."""
    model = sc.CascadeDetector.load(model_path).model_
    images = list(iterate_calibration_images(model, data[::step]))
    indices = np.arange(0, len(data), step)
    splits = {"alternating blocks": indices // BLOCK_FRAMES % 2 == 0, "halves": indices < len(data) // 2}
    rows = []
    for split, is_calibration in splits.items():
        object_scores = collect_object_scores(model, compress(images, is_calibration), 0.5)
        models = [model, *(apply_detection_rate(model, object_scores, rate) for rate in rates)]
        unseen = list(compress(images, ~is_calibration))
        for rate, row in zip(["as trained", *rates], measure_detection_rates(models, unseen), strict=True):
            rows.append([name, split, rate, *row])
    return rows


def measure_curve(name: str, model_path: Path, data: sc.Dataset, rates: list[float], iou: float) -> list[list]:
    """Return the recall, AP and CPU time of `detector(image)` on every fifth frame of the second half of `data`."""
    detector = sc.CascadeDetector.load(model_path)
    half = len(data) // 2
    samples = [sc.Sample(item.name, item.labels, read=image.copy) for item, image in data[half::5].images()]
    images = sc.Dataset(samples, data.class_names)
    rows = []
    for rate in [None, *rates]:
        variant = detector if rate is None else detector.recalibrate(data[:half], rate)
        scores = sc.evaluate(variant, images, iou)
        seconds = measure_cpu_seconds(partial(sc.predict, variant, images)) / len(images)
        rows.append([name, rate or "as trained", scores.recall, scores.ap, f"{1e3 * seconds:.1f}"])
    return rows


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=["haar", "rate", "curve"], default=["haar", "rate", "curve"])
    parser.add_argument("--videos", nargs="+", default=VIDEOS)
    parser.add_argument("--rates", nargs="+", type=float, default=[0.98, 0.95, 0.9, 0.8])
    parser.add_argument("--step", type=int, default=2, help="use every Nth frame for the detection rates")
    parser.add_argument("--model", help="a path in which {} stands for the video's name; by default models are trained")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if "haar" in arguments.only:
        compare_haar_responses(np.random.default_rng(0).integers(0, 256, (1024, 40, 40, 3), np.uint8))
    rate_rows = []
    curve_rows = []
    for name in arguments.videos if arguments.only != ["haar"] else ():
        try:
            split = load_video_split(arguments.data, name, validation=True)
        except Unavailable as error:
            print_skipped(name, str(error))
            continue
        model_path = Path(arguments.model.format(name)) if arguments.model else get_model_path(split)
        if "rate" in arguments.only:
            rate_rows += compare_detection_rates(name, model_path, split.scored[0], arguments.rates, arguments.step)
        if "curve" in arguments.only:
            curve_rows += measure_curve(name, model_path, split.scored[0], arguments.rates, split.iou)
    if rate_rows:
        print_table(["video", "split", "requested", "appearance head", "motion head", "trees per window"], rate_rows)
    if curve_rows:
        print_table(["video", "requested", "recall", "AP", "ms per image"], curve_rows)


if __name__ == "__main__":
    main()
