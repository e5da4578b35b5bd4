"""How accurate is a detector that is trained with few labels or none, and how fast does the labelling page respond?

Labels and the teacher's frames come from the first third of a video; the last third is scored (with --validation,
the second). Each table is one command:

teacher  YOLOX-Nano with two-pass slicing, and the cascade that it teaches without labels
curve    AP from 1, 3, 10 and 30 labelled frames, beside the full protocol's
loop     the page's loop, with the true labels in place of the user, until a third of the protocol's edits are spent
latency  frame changes on a synthetic 1080p video while training runs (--minutes sets its length)
"""

import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support import datasets
from benchmarks.support.common import create_argument_parser, print_table
from benchmarks.support.datasets import Split
from benchmarks.support.models import add_training_arguments, get_trained_detector, run_over_seeds
from benchmarks.support.rows import Figure, Options
from sitecascade.core.detector import Detector
from sitecascade.labelling import active_learning
from sitecascade.labelling.edits import detections_to_boxes
from sitecascade.labelling.frame_reader import FrameReader, FrameSelection
from sitecascade.labelling.session import open_session
from sitecascade.labelling.teacher import Teacher, label_with_teacher

TEACHER_VIDEOS = ("pets", "tud-stadtmitte", "adl-rundle")
TEACHER_THRESHOLDS = (0.4, 0.5, 0.6, 0.7)  # the teacher is reported at the best one for the scored frames
TRACKER_WARM_UP_FRAMES = 10
CURVE_FRAME_COUNTS = (1, 3, 10, 30)
MAX_LOOP_FRAME_COUNT = 12
ACCEPTED_IOU_MARGIN = 0.1  # above the protocol's IoU; the simulated user leaves such a pre-label as it is


def score_teacher(model: Detector, scored: sc.Dataset) -> list[sc.Scores]:
    """Return the teacher's scores at each of `TEACHER_THRESHOLDS`. It runs once on each frame."""
    teacher = Teacher.create(model, ["person"], 0.0)
    numbers = range(max(scored[0].frame - TRACKER_WARM_UP_FRAMES, 1), scored[-1].frame + 1)
    scored = replace(scored, video=FrameSelection(FrameReader(scored.video), numbers))
    detections_by_checksum = {zlib.crc32(frame.image): teacher(frame.image) for frame in scored.video}
    replaying = replace(
        teacher, detector=lambda image: detections_by_checksum[zlib.crc32(image)], source_class_ids=(0,)
    )
    return [sc.evaluate(replaying.with_min_confidence(threshold), scored) for threshold in TEACHER_THRESHOLDS]


def measure_teacher(name: str, options: Options) -> list[Figure]:
    """Label once, since the teacher has no seed, and train a student with each seed."""
    split = datasets.load_video_split(options.data, name, options.validation)
    scored = split.scored[0].as_one_class("person")
    model = sc.load_detector(datasets.get_data_directory(options.data, "yolox-nano") / "yolox_nano.onnx", n_jobs=1)
    cv2.setNumThreads(1)
    start_seconds = time.process_time()
    data = label_with_teacher(scored.video, model, ["person"], frames=datasets.get_third(name, 0))
    students = [sc.CascadeDetector(random_state=0, n_jobs=1).fit(data)]
    cpu_seconds = time.process_time() - start_seconds
    students += [sc.CascadeDetector(random_state=seed, n_jobs=1).fit(data) for seed in range(1, options.seeds)]
    results = [("student", [sc.evaluate(student, scored) for student in students], statistics.median)]
    if not options.no_reference:
        results.append(("teacher", score_teacher(model, scored), max))
    figures = []
    for role, runs, aggregate in results:
        aps = [scores.ap for scores in runs]
        motas = [100 * scores.tracking.mota for scores in runs]
        print(f"{name}, {role}: AP50 {np.round(aps, 3)}, MOTA {np.round(motas, 1)}", file=sys.stderr)
        figures += [Figure(f"{role} AP50", aggregate(aps)), Figure(f"{role} MOTA", aggregate(motas), style="{:.1f}")]
    return [*figures, Figure("CPU seconds", cpu_seconds, style="{:.0f}")]


def compute_ap(split: Split, options: Options) -> float:
    return sc.evaluate(get_trained_detector(split, options), split.scored[0], split.iou).ap


def measure_full_protocol(split: Split, options: Options) -> list[Figure]:
    return [] if options.no_reference else [Figure("full protocol's AP", compute_ap(split, options))]


def load_training_third(name: str, options: Options) -> tuple[sc.Dataset, FrameReader]:
    labelled = datasets.load_video(options.data, name).between(*datasets.get_third(name, 0))
    return labelled, FrameReader(labelled.video)


def measure_curve(name: str, options: Options) -> list[Figure]:
    """The frames are those that `sample` chooses."""
    split = datasets.load_video_split(options.data, name, options.validation)
    labelled, reader = load_training_third(name, options)
    video = FrameSelection(reader, [sample.frame for sample in labelled if not sample.labels.column("ignore").all()])
    figures = []
    for count in options.frame_counts:
        numbers = {sample.frame for sample in sc.sample_frames(video, count)}
        data = labelled[[index for index, sample in enumerate(labelled) if sample.frame in numbers]]
        figures.append(Figure(f"{count} frames", compute_ap(split._replace(train=[data]), options)))
    return [*figures, *measure_full_protocol(split, options)]


def correct_prelabels(prelabels: sc.Detections, truth: sc.Detections, min_iou: float) -> sc.Detections:
    """Return the true labels, with each close enough pre-label in place of its true box."""
    xyxy = truth.xyxy.copy()
    for row, column, _ in active_learning.match_boxes(prelabels.xyxy, truth.xyxy, min_iou):
        xyxy[column] = prelabels.xyxy[row]
    return truth.replace(xyxy=xyxy)


def measure_loop(name: str, options: Options) -> list[Figure]:
    split = datasets.load_video_split(options.data, name, options.validation)
    labelled, reader = load_training_third(name, options)
    truth = {sample.frame: sample for sample in labelled}
    full_edit_count = sum(len(sample.labels) for sample in split.train[0])
    candidates = [n for n in active_learning.select_candidates(reader, datasets.get_third(name, 0)) if n in truth]
    done = {}
    edit_count = 0
    detector = None
    while len(done) < MAX_LOOP_FRAME_COUNT:
        numbers = active_learning.select_distant_frames(candidates, done, active_learning.CONFIG.ranked_count)
        if not numbers:
            break
        number = numbers[0]
        prelabels = sc.Detections()
        if detector is not None:
            predictions = {other: active_learning.predict_frame(detector, reader, other) for other in numbers}
            number = active_learning.rank_by_uncertainty(predictions, detector.min_confidence_)[0]
            prelabels = predictions[number][predictions[number].confidence >= detector.min_confidence_]
        labels = correct_prelabels(prelabels, truth[number].labels, split.iou + ACCEPTED_IOU_MARGIN)
        correction_count = active_learning.count_corrections(prelabels, labels)
        if detector is not None and edit_count + correction_count > full_edit_count / 3:
            break
        edit_count += correction_count
        done[number] = replace(truth[number], labels=labels)
        data = replace(labelled, samples=[done[other] for other in sorted(done)])
        if not all(sample.labels.column("ignore").all() for sample in data):
            detector = get_trained_detector(split._replace(train=[data]), options)
    return [
        Figure("frames", len(done), style="{:.0f}"),
        Figure("edits", edit_count, style="{:.0f}"),
        Figure("AP", sc.evaluate(detector, split.scored[0], split.iou).ap),
        Figure("full protocol's edits", full_edit_count, style="{:.0f}"),
        *measure_full_protocol(split, options),
    ]


def print_latency(minutes: float) -> None:
    """Time the session's answer to a frame change, without HTTP and drawing. The video repeats a 12 s clip."""
    clip = datasets.get_site_clip("paved", 0)
    labelled = sc.load_dataset(clip)
    with tempfile.TemporaryDirectory() as directory:
        video = Path(directory, "long.mp4")
        command = ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", clip / "video.mp4", "-t", str(60 * minutes)]
        subprocess.run([*command, "-c", "copy", video], check=True)
        with closing(open_session(video, Path(directory, "labels"))) as session:
            while session.get_state()["is_selecting"]:
                time.sleep(0.2)
            source = session.get_state()["source"]
            rng = np.random.default_rng(0)
            times = {"suggested frame": [], "timeline": [], "flip": [], "typed frame number": []}

            def change_frame(kind: str, number: int) -> None:
                start_time = time.perf_counter()
                session.get_jpeg(min(number, source["frame_count"]))
                session.get_state(min(number, source["frame_count"]))
                times[kind].append(1000 * (time.perf_counter() - start_time))
                time.sleep(1)  # the user looks at the frame

            for sample in labelled.every(30):
                boxes = detections_to_boxes(sample.labels)
                state = session.apply_action("finish-frame", {"frame": sample.frame, "prelabels": boxes})
                change_frame("suggested frame", state["next_frame"])
                number = int(rng.choice(source["fast_frames"]))
                change_frame("timeline", number)
                change_frame("flip", number - source["flip_step"])
                change_frame("typed frame number", int(rng.integers(1, source["frame_count"])))
    rows = [[kind, f"{statistics.median(values):.0f}", f"{max(values):.0f}"] for kind, values in times.items()]
    print_table(["change", "median ms", "max ms"], rows)


def main() -> None:
    measurements = {"teacher": measure_teacher, "curve": measure_curve, "loop": measure_loop}
    parser = create_argument_parser(__doc__)
    parser.add_argument("table", choices=[*measurements, "latency"])
    parser.add_argument("--only", nargs="+", choices=list(datasets.VIDEO_LENGTHS), metavar="VIDEO")
    parser.add_argument("--no-reference", action="store_true", help="do not score the teacher or the full protocol")
    parser.add_argument("--frame-counts", type=int, nargs="+", default=CURVE_FRAME_COUNTS, metavar="N")
    parser.add_argument("--minutes", type=float, default=60)
    add_training_arguments(parser)
    options = parser.parse_args()
    if options.table == "latency":
        print_latency(options.minutes)
        return
    names = options.only or (TEACHER_VIDEOS if options.table == "teacher" else datasets.VIDEO_LENGTHS)
    measurement_by_name = {name: partial(measurements[options.table], name) for name in names}
    results = run_over_seeds(measurement_by_name, options, unseeded=names if options.table == "teacher" else ())
    if not all(results.values()) or any(figure.name == "FAILED" for row in results.values() for figure in row):
        raise SystemExit("some videos could not be measured; select the others with --only")
    columns = list(zip(*results.values(), strict=True))
    rows = [[name, *(figure.style.format(figure.value) for figure in row)] for name, row in results.items()]
    means = [column[0].style.format(statistics.mean(figure.value for figure in column)) for column in columns]
    print_table(["video", *(column[0].name for column in columns)], [*rows, ["mean", *means]])


if __name__ == "__main__":
    main()
