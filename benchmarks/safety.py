"""Are entries and near misses reported, how early, and with how many false warnings?

The tracker gets true boxes, as they are or through a simulated detector, and the monitor's warnings are compared with
what the true tracks then do. The synthetic pit scene and CMOT's real tracks are both used; CMOT has no zones, so each
clip gets two seeded rectangles on its paths.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.support.common import create_argument_parser, print_skipped, print_table
from benchmarks.support.safety_truth import EpisodeScores, score_monitor
from benchmarks.support.simulated_detector import simulate_detections
from sitecascade.core.detections import Detections
from sitecascade.io.datasets import load_labels
from sitecascade.safety.monitor import SafetyMonitor
from sitecascade.safety.zones import Zone
from sitecascade.synth.camera import PIXELS_PER_METRE
from sitecascade.synth.pit import PitSite
from sitecascade.tracking.tracker import KalmanTracker

CMOT_CLASSES = {1: 0, 2: 0} | dict.fromkeys(range(4, 11), 1)  # 3 is precast parts


class Clip(NamedTuple):
    truth: list[Detections]
    fps: float
    size: tuple[int, int]
    settings: dict[str, Any]


def generate_pit_clips(seeds: range) -> Iterator[Clip]:
    for seed in seeds:
        site = PitSite(seed=seed)
        settings = {"zones": [Zone("pit", site.pit)], "safe_distance": PIXELS_PER_METRE}
        yield Clip([sample.labels for sample in site.dataset()], site.fps, site.size, settings)


def generate_cmot_clips(directories: list[Path]) -> Iterator[Clip]:
    for directory in directories:
        info = dict(line.split("=") for line in (directory / "seqinfo.ini").read_text().splitlines() if "=" in line)
        size = int(info["imWidth"]), int(info["imHeight"])
        data = load_labels(directory / "gt.txt")
        class_ids = [CMOT_CLASSES.get(int(name) if name.isdigit() else 1, -1) for name in data.class_names]
        if 0 not in class_ids:
            continue
        labels = {sample.frame or 0: sample.labels for sample in data.remap_classes(class_ids, ("worker", "machine"))}
        truth = [labels.get(frame, Detections(tracker_id=[])) for frame in range(1, max(labels) + 1)]
        all_boxes = Detections.merge(truth).xyxy
        rng = np.random.default_rng(int(directory.name))
        zones = []
        for name, box in zip("ab", rng.choice(all_boxes, 2), strict=True):
            centre = ((box[0] + box[2]) / 2, box[3]) + rng.uniform(-0.1, 0.1, 2) * size
            zones.append(
                Zone(name, np.clip(centre + 0.1 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * size, 0, size))
            )
        yield Clip(truth, float(info["frameRate"]), size, {"zones": zones, "anchor": "foot"})


def score_clips(clips: list[Clip], noise: float) -> tuple[EpisodeScores, EpisodeScores]:
    all_scores = EpisodeScores(), EpisodeScores()
    for seed, clip in enumerate(clips):
        tracker = KalmanTracker(clip.fps, frame_size=clip.size)
        detections = simulate_detections(clip.truth, clip.fps, noise, seed) if noise else clip.truth
        monitor = SafetyMonitor(class_names=("worker", "machine"), machines=["machine"], **clip.settings)
        score_monitor(clip.truth, [tracker.update(frame) for frame in detections], clip.fps, monitor, *all_scores)
    return all_scores


def generate_rows(name: str, clips: list[Clip]) -> Iterator[list[object]]:
    for noise in (0, 0.04):
        for kind, scores in zip(("entries", "near misses"), score_clips(clips, noise), strict=True):
            early_count = sum(lead >= 1 for lead in scores.steady_leads)
            yield [
                f"{name}, {'noisy' if noise else 'true'} boxes",
                kind,
                f"{scores.reported_count} of {scores.true_count}",
                f"{np.median(scores.leads):.1f}" if scores.leads else None,
                f"{early_count} of {len(scores.steady_leads)}",
                f"{scores.false_warning_count / scores.minutes:.2f} in {scores.minutes:.0f} min",
            ]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the seeds and clips that settings are chosen on")
    arguments = parser.parse_args()
    table = list(
        generate_rows("synthetic pit", list(generate_pit_clips(range(10) if arguments.tuning else range(100, 120))))
    )
    splits = ["CMOT-train"] if arguments.tuning else ["CMOT-val", "CMOT-test"]
    if directories := sorted(path for split in splits for path in (arguments.data / "cmot-labels" / split).glob("*/")):
        table += generate_rows("CMOT", list(generate_cmot_clips(directories)))
    else:
        print_skipped("cmot-labels", "not in the data directory")
    header = ["tracks", "event", "reported", "median lead (s)", "steady course, 1 s ahead", "false warnings per minute"]
    print_table(header, table)


if __name__ == "__main__":
    main()
