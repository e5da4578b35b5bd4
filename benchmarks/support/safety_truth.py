"""Ground-truth entries and near misses, and the scores of a monitor's warnings against them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections
from sitecascade.safety.monitor import SafetyMonitor

TOLERANCE_SECONDS = 0.5  # by which a report may miss a brief episode
STEADY_SECONDS = 2.0  # before an episode
MAX_DEVIATION_WIDTHS = 0.15  # from a straight path at constant speed

Key = tuple[int, int | str]


@dataclass
class EpisodeScores:
    """The scores of one kind of episode, over any number of clips."""

    true_count: int = 0
    reported_count: int = 0
    false_warning_count: int = 0
    minutes: float = 0.0
    leads: list[float] = field(default_factory=list)  # of episodes that began while the tracks had been in view
    steady_leads: list[float] = field(default_factory=list)


def score_monitor(
    truth: Sequence[Detections],
    tracks: Sequence[Detections],
    fps: float,
    monitor: SafetyMonitor,
    entries: EpisodeScores,
    near_misses: EpisodeScores,
) -> None:
    """Run an uncalibrated `monitor` on `tracks`, and add its scores against `truth` to the two records."""
    paths: dict[int, np.ndarray] = defaultdict(lambda: np.full((len(truth), 4), np.nan))
    active: dict[tuple[str, Key], np.ndarray] = defaultdict(lambda: np.zeros(len(truth), bool))
    is_machine = {}
    true_ids = {}
    for index, (true, tracked) in enumerate(zip(truth, tracks, strict=True)):
        for box, track, class_id in zip(true.xyxy, true.column("tracker_id").tolist(), true.class_id, strict=True):
            paths[track][index] = box
            is_machine[track] = monitor.class_names[class_id] in monitor.machines
        overlap = boxes.compute_iou(tracked.xyxy, true.xyxy) * (tracked.class_id[:, None] == true.class_id)
        for track, row in zip(tracked.column("tracker_id").tolist(), overlap, strict=True):
            if row.max(initial=0) > 0.25:
                true_ids[track] = int(true.column("tracker_id")[row.argmax()])
        monitor.update(tracked, index + 1, index / fps)
        for kind, keys in [("in", monitor.inside), ("warn", monitor.approaching), ("warn", monitor.endangered)]:
            for track, other in keys:
                other = other if isinstance(other, str) else true_ids.get(other, -other)
                active[kind, (true_ids.get(track, -track), other)][index] = True
    truths = {key: rest for key, *rest in _find_true_episodes(paths, is_machine, monitor)}
    for key in {*truths, *(key for _, key in active)}:
        inside, clear, course = truths.get(key, (np.zeros(len(truth), bool), np.ones(len(truth), bool), None))
        is_zone = isinstance(key[1], str)
        warned = active["warn", key]
        reported = active["in", key] if is_zone else warned
        _add_episodes(entries if is_zone else near_misses, inside, clear, course, reported, warned | reported, fps)
    entries.minutes += bool(monitor.zones) * len(truth) / fps / 60
    near_misses.minutes += (len(set(is_machine.values())) == 2) * len(truth) / fps / 60


def _find_true_episodes(
    paths: dict[int, np.ndarray], is_machine: dict[int, bool], monitor: SafetyMonitor
) -> Iterator[tuple[Key, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, for each track and zone or machine, the frames in danger, those clear of it, and the path in widths."""
    for track, path in paths.items():
        widths = boxes.get_sizes(path).min(axis=1)
        centres = boxes.get_centres(path)
        body = path.copy()
        if monitor.anchor == "foot":
            body[:, 1] = body[:, 3]
        for zone in monitor.zones:
            outline = zone.polygon.astype(np.float32)
            depth = np.array(
                [cv2.pointPolygonTest(outline, point, True) for point in np.nan_to_num(boxes.get_centres(body))]
            )
            depth[np.isnan(widths)] = np.nan
            yield (track, zone.name), depth > 0, ~(depth > -0.5 * widths), centres / np.nanmean(widths)
        for other, machine in paths.items():
            if is_machine[other] and not is_machine[track]:
                offsets = np.maximum(np.maximum(machine[:, :2] - body[:, 2:], body[:, :2] - machine[:, 2:]), 0)
                gap = np.hypot(*offsets.T) / (monitor.safe_distance or np.sqrt(boxes.compute_areas(path)))
                yield (track, other), gap < 1, ~(gap < 1.5), (centres - boxes.get_centres(machine)) / np.nanmean(widths)


def _add_episodes(
    scores: EpisodeScores, inside: np.ndarray, clear: np.ndarray, course: np.ndarray | None, reported: np.ndarray,
    warned: np.ndarray, fps: float,
) -> None:  # fmt: skip
    tolerance = round(TOLERANCE_SECONDS * fps)
    steady_length = round(STEADY_SECONDS * fps)
    scores.false_warning_count += sum(
        not inside[max(a - tolerance, 0) : b + tolerance].any() for a, b in _find_runs(warned)
    )
    for first, last in _find_runs(~clear):
        if course is None or not inside[first:last].any():
            continue
        start = first + int(inside[first:last].argmax())
        scores.true_count += 1
        scores.reported_count += bool(reported[max(start - tolerance, 0) : last + tolerance].any())
        before = course[max(start - steady_length, 0) : start + 1]
        if len(before) > steady_length and not np.isnan(before).any():
            lead = next((start - a for a, b in _find_runs(warned) if a <= start < b + tolerance), 0) / fps
            scores.leads.append(lead)
            straight = np.abs(before - np.linspace(before[0], before[-1], len(before))).max() < MAX_DEVIATION_WIDTHS
            if straight and np.hypot(*(before[-1] - before[0])) > 1:
                scores.steady_leads.append(lead)


def _find_runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
