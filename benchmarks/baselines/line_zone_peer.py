"""supervision's LineZone on ByteTrack, run in its own environment for `benchmarks.counting`: python -m ... JOB.json"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker

CROSSING_THRESHOLDS = 1, 3


def count_crossings(tracks: list[sv.Detections], lines: list[list[list[float]]], threshold: int) -> list[list[int]]:
    """Return the crossings of each line in sitecascade's directions, which are the opposite of LineZone's."""
    zones = [sv.LineZone(sv.Point(*start), sv.Point(*end), [sv.Position.CENTER], threshold) for start, end in lines]
    for frame_tracks, zone in product(tracks, zones):
        zone.trigger(frame_tracks)
    return [[zone.out_count, zone.in_count] for zone in zones]


def to_detections(rows: list[list[float]], column: str) -> sv.Detections:
    table = np.reshape(rows, (-1, 5))
    values = table[:, 4].astype(int if column == "tracker_id" else float)
    return sv.Detections(table[:, :4], class_id=np.zeros(len(table), int), **{column: values})


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    truth = [to_detections(rows, "tracker_id") for rows in job["truth"]]
    operating_point = job["threshold"]
    frames = [to_detections(rows, "confidence") for rows in job["detections"]]
    counts = []
    for activation_threshold, min_confidence in product(
        (operating_point, (1 + operating_point) / 2), (0.1, operating_point)
    ):
        tracker = ByteTrackTracker(
            frame_rate=job["fps"],
            lost_track_buffer=60,
            track_activation_threshold=activation_threshold,
            high_conf_det_threshold=operating_point,
        )
        tracks = [tracker.update(frame[frame.confidence >= min_confidence]) for frame in frames][-len(truth) :]
        confirmed = [frame_tracks[frame_tracks.tracker_id >= 0] for frame_tracks in tracks]
        counts += [count_crossings(confirmed, job["lines"], threshold) for threshold in CROSSING_THRESHOLDS]
    true_counts = [count_crossings(truth, job["lines"], threshold) for threshold in CROSSING_THRESHOLDS]
    print(json.dumps({"counts": counts, "true_counts": true_counts}))


if __name__ == "__main__":
    main()
