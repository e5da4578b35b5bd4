"""ByteTrack, OC-SORT and BoT-SORT of `trackers`, each with the best setting of a coordinate search."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import sitecascade as sc
from benchmarks.support.common import run_peer
from benchmarks.tracking.clips import Clip
from benchmarks.tracking.metrics import compute_metrics

PEER_CLASSES = {"ByteTrack": "ByteTrackTracker", "OC-SORT": "OCSORTTracker", "BoT-SORT": "BoTSORTTracker"}
# `min_confidence` is a fraction of the detector's threshold. The cameras are fixed, so BoT-SORT needs no compensation.
_THRESHOLD_SHIFTS = [0.35, -0.35, -0.15, 0.1, 0.22, 0.5, 0.65]
_COMMON_AXES = {"lost_track_buffer": [90, 30, 300], "minimum_consecutive_frames": [2, 1, 3, 5]}
_AXES: dict[str, dict[str, list[Any]]] = {
    "ByteTrack": {"min_confidence": [0.9, 0.6, 1.1, 1.3], **_COMMON_AXES, "minimum_iou_threshold": [0.1, 0.25]},
    "OC-SORT": {"minimum_iou_threshold": [0.1, 0.03, 0.25, 0.4], **_COMMON_AXES},
    "BoT-SORT": {
        "min_confidence": [0.9, 0.3, 0.6, 1.1, 1.3],
        **_COMMON_AXES,
        "minimum_iou_threshold_first_assoc": [0.2, 0.1],
        "enable_cmc": [False],
    },
}


def create_job(
    name: str, frames: list[sc.Detections], fps: float, settings: list[dict[str, Any]], timed: bool = False
) -> dict[str, Any]:
    rows = [np.column_stack([detections.xyxy, detections.confidence]).tolist() for detections in frames]
    return {"tracker": PEER_CLASSES[name], "frames": rows, "fps": fps, "settings": settings, "timed": timed}


def run_jobs(python: Path, jobs: list[dict[str, Any]]) -> list[Any]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "jobs.json")
        path.write_text(json.dumps(jobs))
        return run_peer(python, "benchmarks.baselines.tracker_peer", path)


def select_best_setting(python: Path, name: str, clips: list[Clip]) -> dict[str, Any]:
    """Return the setting with the highest mean of HOTA and IDF1 on `clips`.

    The parameters are searched one after another, each from the first of its values.
    A threshold shift moves the peer's confidence thresholds from the detector's by that fraction of the way to 1.
    """
    axes = {"threshold_shift": _THRESHOLD_SHIFTS} | _AXES[name]
    best_setting = {key: values[0] for key, values in axes.items()}
    best_value = None
    for key, values in axes.items():
        settings = [best_setting | {key: value} for value in (values if best_value is None else values[1:])]
        if not settings:
            continue
        runs = zip(clips, track_clips(python, name, clips, settings), strict=True)
        means = np.nanmean([[compute_metrics(clip, tracks)[2:] for tracks in each] for clip, each in runs], axis=(0, 2))
        if best_value is None or means.max() > best_value:
            best_setting = settings[means.argmax()]
            best_value = means.max()
    return best_setting


def track_clips(
    python: Path, name: str, clips: list[Clip], settings: list[dict[str, Any]]
) -> list[list[list[sc.Detections]]]:
    """Return the tracks by clip, setting and frame."""
    jobs = [
        create_job(
            name, clip.detections, clip.fps, [_to_arguments(name, each, clip.start_confidence) for each in settings]
        )
        for clip in clips
    ]
    return [[[_to_tracks(rows) for rows in run] for run in runs] for runs in run_jobs(python, jobs)]


def _to_arguments(name: str, setting: dict[str, Any], threshold: float) -> dict[str, Any]:
    arguments = setting | {"min_confidence": setting.get("min_confidence", 0) * threshold}
    shifted = threshold + arguments.pop("threshold_shift") * (1 - threshold)
    if name == "OC-SORT":
        return arguments | {"high_conf_det_threshold": shifted}
    return arguments | {"high_conf_det_threshold": min(threshold, shifted), "track_activation_threshold": shifted}


def _to_tracks(rows: list[list[float]]) -> sc.Detections:
    table = np.reshape(rows, (-1, 5))
    return sc.Detections(table[:, :4], tracker_id=table[:, 4])[table[:, 4] >= 0]
