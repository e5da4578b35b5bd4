"""How accurate and how fast is the tracker, beside ByteTrack, OC-SORT and BoT-SORT of `trackers`?

Accuracy: the default pipeline runs over each suite video, and every tracker gets the same detections. The last third is
scored (with --validation, the second); each peer has its best single setting on the second thirds. The rows below the
mean are the public detections of pets and CMOT's tracks through a simulated detector, both without images or peers.
"""

import math
import re
import tracemalloc
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

import sitecascade as sc
from benchmarks.support.common import ROOT, create_argument_parser, median_seconds, peer_python, print_table
from benchmarks.tracking import clips, peers
from benchmarks.tracking.clips import Clip
from benchmarks.tracking.metrics import compute_metrics
from benchmarks.tracking.replay import Replay, track_offline
from sitecascade.core import boxes

PETS_FPS = 7
CMOT_CLIP_COUNT = 6
_Row = dict[str, np.ndarray]  # MODA, MOTA, IDF1 and HOTA by tracker


def create_crowd(object_count: int, frame_count: int) -> list[sc.Detections]:
    """Return synthetic pedestrians at 25 fps, 200 to a 1080p frame, each missed in one frame in twenty."""
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, (1920, 1080), (object_count, 2)) * np.sqrt(object_count / 200)
    steps = rng.normal(0, 1.5, (object_count, 2))
    frames = []
    for frame in range(frame_count):
        xyxy = boxes.from_centres(rng.normal(positions + frame * steps, 1), rng.normal(40, 1, (object_count, 2)))
        frames.append(sc.Detections(xyxy, rng.uniform(0.7, 1, object_count))[rng.random(object_count) > 0.05])
    return frames


def track(
    frames: list[sc.Detections], fps: float, preset: str = "default", image: np.ndarray | None = None, **parameters: Any
) -> list[sc.Detections]:
    """Return the tracks of each frame."""
    tracker = sc.KalmanTracker.from_preset(preset, fps, **parameters)
    return [tracker.update(detections, image=image) for detections in frames]


def run_bytetrack(python: Path, frames: list[sc.Detections], fps: float, settings: list[dict], timed: bool) -> Any:
    """Return ByteTrack's seconds with the first of `settings` if `timed`, and else its rows with each."""
    return peers.run_jobs(python, [peers.create_job("ByteTrack", frames, fps, settings, timed)])[0]


def scores(truth: sc.Dataset, tracks: list[sc.Detections], frames: tuple[int, int]) -> list[float]:
    """Return MOTA, IDF1 and HOTA in percent."""
    predictions = sc.Dataset([sc.Sample(f"frame {number}", labels, number) for number, labels in enumerate(tracks, 1)])
    result = sc.score(truth, predictions, frames=frames).tracking
    return [100 * value for value in (result.mota, result.idf1, result.hota)] if result else [0, 0, 0]


def measure_clips(scored: list[Clip], validation: list[Clip], python: Path | None) -> list[_Row]:
    """Return a row for each of `scored`; the peers' settings are chosen on `validation`."""
    outputs = []
    for clip in scored:
        replay = Replay(clip)
        online = replay.track_online().to_frames()
        parameters = {"start_confidence": clip.start_confidence, "frame_size": clip.frame_size}
        if clip.descriptors is None:
            expected = sc.Detections.merge(track(clip.detections, clip.fps, **parameters))
            np.testing.assert_allclose(sc.Detections.merge(online).xyxy, expected.xyxy, atol=1e-6)
        outputs.append(
            {
                "detections": clip.reported
                or [each[each.confidence >= clip.start_confidence] for each in clip.detections],
                "online": online,
                "offline": track_offline(replay.record()).to_frames(),
                "paper preset": track(clip.detections, clip.fps, "paper", **parameters),
            }
        )
    for name in peers.PEER_CLASSES if python else ():
        setting = peers.select_best_setting(python, name, validation)
        print(f"{name}, chosen on {len(validation)} clips from {validation[0].name}: {setting}", flush=True)
        for output, runs in zip(outputs, peers.track_clips(python, name, scored, [setting]), strict=True):
            output[name] = runs[0]
    return [
        {name: np.array(compute_metrics(clip, frames)) for name, frames in output.items()}
        for clip, output in zip(scored, outputs, strict=True)
    ]


def measure_accuracy(options: Namespace, python: Path | None) -> dict[str, _Row]:
    def aggregate(rows: Sequence[_Row], function: Any) -> _Row:
        return {name: function([row[name] for row in rows], axis=0) for name in rows[0]}

    third = clips.VALIDATION if options.validation else clips.TEST
    videos = [
        clips.load_suite_clip(options, name, seed) for name in clips.FRAME_COUNTS for seed in range(options.seeds)
    ]
    validation = [clip.select_third(clips.VALIDATION, 2) for clip in videos[:: options.seeds]]
    rows = measure_clips([clip.select_third(third) for clip in videos], validation, python)
    table = {
        f"`{name}`": aggregate(rows[index * options.seeds : (index + 1) * options.seeds], np.median)
        for index, name in enumerate(clips.FRAME_COUNTS)
    }
    with np.errstate(invalid="ignore"):
        table["mean"] = aggregate(list(table.values()), lambda values, axis: np.ma.masked_invalid(values).mean(axis))
    pets = clips.load_public_pets_clip(options.data)
    table["`pets/det.txt`"] = measure_clips([pets.select_third(third)], [], None)[0]
    scored = clips.load_cmot_clips(options.data, "CMOT-train" if options.validation else "CMOT-test", CMOT_CLIP_COUNT)
    table["CMOT, simulated detections"] = aggregate(measure_clips(list(scored), [], None), np.mean)
    return table


def format_accuracy(table: dict[str, _Row]) -> str:
    def format_values(values: Sequence[float]) -> str | None:
        return None if math.isnan(values[0]) else " / ".join(f"{value:.1f}" for value in values)

    trackers = list(table["mean"])[1:]
    rows = [
        [name, format_values([row[key][0] for key in ("detections", "online", "offline")])]
        + [format_values(row[key][1:]) if key in row else None for key in trackers]
        for name, row in table.items()
    ]
    with redirect_stdout(StringIO()) as text:
        print_table(["clip", "MODA: detections / online / offline", *trackers], rows)
    return text.getvalue()


def write_accuracy(text: str) -> None:
    path = ROOT / "docs" / "tracking.md"
    path.write_text(re.sub(r"(?m)^\| clip \|.*\n(\|.*\n)+\n", lambda _: text, path.read_text()))


def print_speed(pets: list[sc.Detections], python: Path | None) -> None:
    rows = []
    image = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    for name, frames, fps, frame, has_peer in [
        ("pets/det.txt", pets, PETS_FPS, None, True),
        ("20 objects", create_crowd(20, 300), 25, None, True),
        ("20 objects, with a 1080p image", create_crowd(20, 300), 25, image, False),
        ("200 objects", create_crowd(200, 100), 25, None, True),
        ("2000 objects", create_crowd(2000, 100), 25, None, False),
    ]:
        ours = median_seconds(lambda frames=frames, fps=fps, frame=frame: track(frames, fps, image=frame)) / len(frames)
        theirs = run_bytetrack(python, frames, fps, [{}], timed=True) / len(frames) if python and has_peer else None
        rows.append([name, f"{ours * 1e6:.0f}", theirs and f"{theirs * 1e6:.0f}", theirs and f"{theirs / ours:.1f}x"])
    print_table(["input", "µs a frame", "ByteTrack", "ratio"], rows)


def print_memory(pets: list[sc.Detections]) -> None:
    track(pets[:9], PETS_FPS)  # loading the kernels is not the tracker's memory
    tracker = sc.KalmanTracker(PETS_FPS)
    rows = []
    tracemalloc.start()
    for frame in range(1, 100_001):
        tracker.update(pets[frame % len(pets)])
        if frame in (1000, 10_000, 100_000):
            rows.append([f"{frame:,}", f"{tracemalloc.get_traced_memory()[0] / 1000:.0f}"])
    tracemalloc.stop()
    print_table(["frames", "kB held"], rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    clips.add_clip_arguments(parser)
    parser.add_argument("--only", choices=["accuracy", "speed", "memory"])
    parser.add_argument("--validation", action="store_true", help="score the second thirds, not the last")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--write", action="store_true", help="replace the accuracy table of docs/tracking.md")
    options = parser.parse_args()
    python = None if options.no_peers or options.only == "memory" else peer_python("trackers", "trackers==2.6.1")
    pets = clips.load_public_pets_clip(options.data).detections
    if options.only in (None, "accuracy"):
        text = format_accuracy(measure_accuracy(options, python))
        part = "validation" if options.validation else "test"
        print(f"\nMOTA / IDF1 / HOTA of each tracker on the {part} parts:\n\n{text}")
        if options.write:
            write_accuracy(text)
    if options.only in (None, "speed"):
        print_speed(pets, python)
    if options.only in (None, "memory"):
        print_memory(pets)


if __name__ == "__main__":
    main()
