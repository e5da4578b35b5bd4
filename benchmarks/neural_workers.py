"""The worker paper's comparison: the cascade against YOLOv3 from the same labels, on pets and the synthetic site.

YOLOv3 has a pretrained ResNet-18 and runs through ONNX, its fastest form here. The parts are
  sizes   Table 1: YOLOv3's time and validation AP50 at each input size
  tracks  detection at IoU 0.6, and Tables 2 and 3: AOS, CER and TL of each track
  speed   time per frame on one core, tracking included
"""

import pickle
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.neural_runs import (
    CachingDetector,
    create_parser,
    format_training_cost,
    get_trained_network,
    load_pets,
    load_site_clip,
    load_site_training_sets,
    to_image_dataset,
)
from benchmarks.support.common import median_seconds, print_table
from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detector import Detector, get_min_confidence
from sitecascade.detectors.onnx import OnnxDetector
from sitecascade.evaluation.evaluate import evaluate, run_detector
from sitecascade.metrics.scores import score
from sitecascade.metrics.tables import format_small_value
from sitecascade.pipeline.pipeline import Pipeline

INPUT_SIZES_PIXELS = (416, 512, 608, 704, 800)
IOU = 0.6
TIMED_FRAME_COUNT = 15


class Experiment:
    """The training, validation and test clips of one footage, and the detectors that are trained on them."""

    def __init__(self, footage: str, data: Path, models: Path) -> None:
        self.footage = footage
        self.data = data
        self.models = models
        self.run = f"{footage}-yolov3-resnet18"
        if footage == "pets":
            self.training = [load_pets(data)]
            self.validation = load_pets(data, 266, 530)
            self.tests = {"pets": load_pets(data, 531, 795, 1)}
        else:
            self.training = load_site_training_sets(models)
            self.validation = load_site_clip(models, "paved", 1).every(10)
            self.tests = {scene: load_site_clip(models, scene, 2) for scene in ("paved", "gravel", "car")}

    def get_yolo(self, input_size: int = 608) -> OnnxDetector:
        path = self.models / f"{self.run}-{input_size}.onnx"
        if not path.exists():
            get_trained_network(self.run, self.data, self.models).with_input_size(input_size).export_onnx(path)
        return OnnxDetector(path, n_jobs=1)

    def get_cascade(self, preset: str) -> CascadeDetector:
        path = self.models / f"{self.footage}-cascade-{preset}.npz"
        if not path.exists():
            CascadeDetector.from_preset(preset, n_jobs=1).fit(self.training).save(path)
        return CascadeDetector.load(path)

    def get_tuned_yolo(self) -> OnnxDetector:
        """Return YOLOv3 at the confidence with the best F1 on the validation frames."""
        return self.get_yolo().with_min_confidence(
            evaluate(self.get_yolo(), to_image_dataset(self.validation), IOU).best_confidence
        )

    def list_detectors(self, yolo: Detector) -> Iterator[tuple[str, Detector, int]]:
        """Yield each detector with its name and its detection interval in frames."""
        yield "cascade", self.get_cascade("default"), 1
        yield "cascade, paper preset", self.get_cascade("paper"), 1
        yield "YOLOv3", yolo, 1
        yield "YOLOv3, every 2nd frame", yolo, 2


def measure_input_sizes(experiment: Experiment) -> None:
    frames = to_image_dataset(experiment.validation)
    rows = []
    for input_size in INPUT_SIZES_PIXELS:
        detector = experiment.get_yolo(input_size)
        scores = evaluate(detector, frames)
        milliseconds = 1000 * median_seconds(lambda detector=detector: detector(frames[0].read()))
        rows.append(["x".join(map(str, detector.input_size_)), f"{milliseconds:.0f}", scores.ap50, scores.ap75])
    print_table([f"{experiment.footage}: input", "ms", "AP50", "AP75"], rows)


def measure_tracks(experiment: Experiment) -> None:
    yolo = CachingDetector.from_detector(experiment.get_tuned_yolo())
    summary = []
    cells_by_track = {}
    cache_path = (
        experiment.models / f"{experiment.run}-detections.pickle"
    )  # so that a new cascade is scored in a minute
    if cache_path.exists():
        yolo.cache.update(pickle.loads(cache_path.read_bytes()))
    for name, detector, every in experiment.list_detectors(yolo):
        detections = []
        tracking_scores = []
        for scene, test in experiment.tests.items():
            predictions = run_detector(detector, test, every=every)
            detections.append(predictions.detections)
            tracking_scores.append(score(test, predictions.tracks).tracking)
            for track in tracking_scores[-1].tracks:
                cells_by_track.setdefault((scene, track.id), []).append(
                    f"{track.aos:.2f} / {format_small_value(track.cer)} / {track.tl:.2f}"
                )
        scores = score(
            concatenate_clips(experiment.tests.values()),
            concatenate_clips(detections),
            IOU,
            min_confidence=get_min_confidence(detector),
        )
        detection = [scores.precision, scores.recall, scores.ap50, scores.ap75] if every == 1 else [None] * 4
        aos, cer, tl = np.nanmean([(t.aos, t.cer, t.tl) for clip in tracking_scores for t in clip.tracks], axis=0)
        mota, idf1 = np.mean([(clip.mota, clip.idf1) for clip in tracking_scores], axis=0)
        summary.append(
            [
                name,
                *detection,
                aos,
                format_small_value(cer),
                tl,
                mota,
                idf1,
                sum(c.false_tracks for c in tracking_scores),
            ]
        )
    cache_path.write_bytes(pickle.dumps(yolo.cache))
    crops, minutes = format_training_cost(experiment.run, experiment.models)
    print(f"YOLOv3: {crops} crops, {minutes} CPU minutes, operating point {yolo.min_confidence_:.2f}.\n")
    header = ["precision", "recall", "AP50", "AP75", "AOS", "CER", "TL", "MOTA", "IDF1", "false tracks"]
    print_table([experiment.footage, *header], summary)
    names = [f"{row[0]}: AOS / CER / TL" for row in summary]
    print_table(["scene", "track", *names], [[*key, *cells] for key, cells in cells_by_track.items()])


def measure_speed(experiment: Experiment) -> None:
    video = next(iter(experiment.tests.values())).video
    rows = []
    for name, detector, every in experiment.list_detectors(experiment.get_tuned_yolo()):
        pipeline = Pipeline(detector, video.fps, every=every)
        frames = iter([frame.image for frame in islice(video, 6 * TIMED_FRAME_COUNT)])

        def process_next_frames(pipeline=pipeline, frames=frames):
            for image in islice(frames, TIMED_FRAME_COUNT):
                pipeline.update(image)

        rows.append([name, f"{1000 * median_seconds(process_next_frames) / TIMED_FRAME_COUNT:.1f}"])
    print_table([experiment.footage, "ms per frame"], rows)


def concatenate_clips(clips) -> Dataset:
    """Return the frames of several clips as one set of independent images."""
    samples = [Sample(f"{i}-{sample.frame}", sample.labels) for i, clip in enumerate(clips) for sample in clip]
    return Dataset(samples)


def main() -> None:
    parts = {"sizes": measure_input_sizes, "tracks": measure_tracks, "speed": measure_speed}
    parser = create_parser(__doc__)
    parser.add_argument("--footage", choices=["pets", "site"], action="append")
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--keep-cascades", action="store_true", help="reuse the cascades of the last run")
    options = parser.parse_args()
    for footage in options.footage or ["pets", "site"]:
        experiment = Experiment(footage, options.data, options.models)
        for stale in [] if options.keep_cascades else options.models.glob(f"{footage}-cascade-*.npz"):
            stale.unlink()
        for name in options.part or parts:
            parts[name](experiment)


if __name__ == "__main__":
    main()
