"""How close are line counts and occupancy from our tracks to those from the true tracks?

Each video gets ten seeded lines and ten seeded zones on its true paths, and the pipeline runs over it once. The peer is
supervision's LineZone on ByteTrack, with the same detections. It gets the best of a grid of settings on the scored
frames themselves, against either counter's reading of the true tracks.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import sitecascade as sc
from benchmarks.support.common import create_argument_parser, peer_python, print_skipped, print_table, run_peer
from benchmarks.support.datasets import LABEL_STEP, Split, Unavailable, load_video
from benchmarks.support.models import get_model_path
from sitecascade.core import boxes
from sitecascade.tracking.camera.reference_view import map_to_frame

FRAME_COUNTS = {"pets": 795, "rouen": 601, "stanford-drone": 1518}
SHAPE_COUNT = 10
LINE_LENGTH_FRACTION = 0.4  # of the frame's diagonal
ZONE_SIDE_FRACTION = 0.3  # of the frame's sides
INTERVAL_SECONDS = 10
MIN_PEER_CONFIDENCE = 0.05


def create_shapes(
    truth: Sequence[sc.Detections], size: tuple[int, int], seed: int
) -> tuple[list[sc.Line], list[sc.Zone]]:
    """Return lines at random angles and rectangles, each centred near a true box."""
    rng = np.random.default_rng(seed)
    centres = rng.choice(boxes.get_centres(sc.Detections.merge(truth).xyxy), 2 * SHAPE_COUNT)
    centres += rng.uniform(-0.05, 0.05, centres.shape) * size
    lines = []
    for index, angle in enumerate(rng.uniform(0, np.pi, SHAPE_COUNT)):
        offset = LINE_LENGTH_FRACTION * np.hypot(*size) / 2 * np.array([np.cos(angle), np.sin(angle)])
        lines.append(sc.Line(str(index), np.clip([centres[index] - offset, centres[index] + offset], 1, size)))
    corners = ZONE_SIDE_FRACTION / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * size
    zones = [
        sc.Zone(str(index), np.clip(centre + corners, 0, size), hazard=False)
        for index, centre in enumerate(centres[SHAPE_COUNT:])
    ]
    return lines, zones


def count_tracks(
    tracks: Sequence[sc.Detections], fps: float, size: tuple[int, int], lines: list[sc.Line], zones: list[sc.Zone]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (lines, 2) crossings by direction, and the (frames, 1 + zones) occupancy of the frame and zones."""
    monitor = sc.SafetyMonitor(zones, lines=lines, frame_size=size)
    occupancy = []
    for index, frame_tracks in enumerate(tracks):
        monitor.update(frame_tracks.replace(velocity=frame_tracks.column("velocity")), index + 1, index / fps)
        counts = Counter(occupant.zone for occupant in monitor.occupants)
        occupancy.append([counts[None], *(counts[zone.name] for zone in zones)])
    monitor.finish()
    crossings = [[monitor.crossing_counts[line.name, way] for way in ("in", "out")] for line in lines]
    return np.array(crossings), np.array(occupancy)


def count_with_peer(python: Path, job: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "job.json")
        path.write_text(json.dumps(job))
        return run_peer(python, "benchmarks.baselines.line_zone_peer", path)


def format_errors(crossings: np.ndarray, true_crossings: np.ndarray) -> list[str]:
    """Return the error of the total, and the sum of the absolute errors of each line and direction."""
    errors = (crossings - true_crossings) / max(true_crossings.sum(), 1)
    return [f"{errors.sum():+.1%}", f"{np.abs(errors).sum():.1%}"]


def measure_video(name: str, arguments: Any, peer: Path | None) -> Iterator[list[object]]:
    data = load_video(arguments.data, name)
    third = FRAME_COUNTS[name] // 3
    first, last = (third + 1, 2 * third) if arguments.validation else (2 * third + 1, FRAME_COUNTS[name])
    split = Split(f"{name}-every-{LABEL_STEP}", [data.between(1, third).every(LABEL_STEP)], [])
    model_path = arguments.model_pattern.format(name=name) if arguments.model_pattern else get_model_path(split)
    detector = sc.load_detector(model_path)
    fps, size = data.video.fps, data.video.size
    tracker = sc.OfflineTracker(fps, start_confidence=detector.min_confidence_)
    pipeline = sc.Pipeline(detector, fps, tracker=tracker, min_confidence=MIN_PEER_CONFIDENCE)
    results = [pipeline.update(frame.image, frame.time) for frame in data.video.up_to(last)]
    refined = tracker.refine_tracks()
    labels = {sample.frame: sample.labels[~sample.labels.column("ignore")] for sample in data}
    truth = [labels.get(number, sc.Detections(tracker_id=[])) for number in range(first, last + 1)]
    lines, zones = create_shapes(truth, size, arguments.seed)
    true_crossings, true_occupancy = count_tracks(truth, fps, size, lines, zones)
    scored = results[first - 1 :]
    online = [result.tracks for result in scored]
    offline = [map_to_frame(refined[result.time], result.camera) for result in scored]
    for method, tracks in [("sitecascade", online), ("sitecascade --offline", offline)]:
        crossings, occupancy = count_tracks(tracks, fps, size, lines, zones)
        errors = occupancy - true_occupancy
        intervals = np.array_split(errors[:, 0], max(round(len(errors) / fps / INTERVAL_SECONDS), 1))
        occupancy_errors = (
            np.abs(errors[:, 1:]).mean(),
            np.abs(errors[:, 0]).mean(),
            np.mean([abs(part.mean()) for part in intervals]),
        )
        line_errors = format_errors(crossings, true_crossings)
        yield [name, method, true_crossings.sum(), *line_errors, *(f"{error:.2f}" for error in occupancy_errors)]
    if peer:
        job = {
            "fps": fps,
            "threshold": detector.min_confidence_,
            "lines": [line.points.tolist() for line in lines],
            "detections": [np.column_stack([r.detections.xyxy, r.detections.confidence]).tolist() for r in results],
            "truth": [np.column_stack([frame.xyxy, frame.tracker_id]).tolist() for frame in truth],
        }
        reply = count_with_peer(peer, job)
        pairs = product(map(np.array, reply["counts"]), [true_crossings, *map(np.array, reply["true_counts"])])
        crossings, expected = min(pairs, key=lambda pair: np.abs(pair[0] - pair[1]).sum() / max(pair[1].sum(), 1))
        yield [name, "LineZone on ByteTrack", expected.sum(), *format_errors(crossings, expected), None, None, None]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=FRAME_COUNTS, default=list(FRAME_COUNTS), metavar="VIDEO")
    parser.add_argument("--validation", action="store_true", help="score the second third, not the last")
    parser.add_argument("--seed", type=int, default=0, help="of the lines and zones")
    parser.add_argument("--model-pattern", metavar="PATH", help="trained models, with {name} for the video")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    peer = None if arguments.no_peer else peer_python("trackers", "trackers==2.6.1")
    rows: list[list[object]] = []
    for name in arguments.only:
        try:
            rows += measure_video(name, arguments, peer)
        except Unavailable as error:
            print_skipped(name, str(error))
    header = ["video", "tracks", "true crossings", "error of the total", "summed error by line and direction"]
    print_table([*header, "occupancy error: zone", "whole frame", f"whole frame, {INTERVAL_SECONDS} s means"], rows)


if __name__ == "__main__":
    main()
