"""The trackers of `trackers`, run in their own environment for `benchmarks.tracker`: python -m ... JOBS.json

Each job holds `tracker` (a class name), `fps`, `frames` (rows of xyxy and confidence), `timed`, and `settings`: the
keyword arguments of each run, with an optional `min_confidence` that filters the detections.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import supervision as sv
import trackers

from benchmarks.support.common import median_seconds


def run_job(job: dict[str, Any]) -> Any:
    """Return the seconds of the first run if the job is timed, and else each run's rows of xyxy and id."""
    tables = [np.reshape(rows, (-1, 5)) for rows in job["frames"]]
    runs = []
    for settings in job["settings"]:
        min_confidence = settings.pop("min_confidence", 0)
        selected = (rows[rows[:, 4] >= min_confidence] for rows in tables)
        frames = [
            sv.Detections(rows[:, :4], confidence=rows[:, 4], class_id=np.zeros(len(rows), int)) for rows in selected
        ]

        def track_frames(frames: list[sv.Detections] = frames, settings: dict = settings) -> list[sv.Detections]:
            tracker = getattr(trackers, job["tracker"])(frame_rate=job["fps"], **settings)
            return [tracker.update(detections) for detections in frames]

        if job["timed"]:
            return median_seconds(track_frames)
        runs.append([np.column_stack([each.xyxy, each.tracker_id]).tolist() for each in track_frames()])
    return runs


if __name__ == "__main__":
    print(json.dumps([run_job(job) for job in json.loads(Path(sys.argv[1]).read_text())]))
