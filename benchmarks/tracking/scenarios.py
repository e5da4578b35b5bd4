"""Documented behaviours of the tracker as tiny synthetic clips, so that a parameter search cannot trade them away."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import sitecascade as sc
from benchmarks.tracking.clips import Clip
from benchmarks.tracking.replay import Boxes
from sitecascade.core import boxes
from sitecascade.tracking.appearance import compute_descriptors

_COLOURS = np.array([(40, 40, 200), (200, 90, 40), (60, 170, 60)], np.uint8)
_Objects = list[tuple[float, ...]]  # centre x, centre y, confidence and, optionally, an index into `_COLOURS`


class Scenario(NamedTuple):
    """A clip, the number of ids that it must get, and the track count from one time until another."""

    clip: Clip
    id_count: int
    track_counts: list[tuple[float, float, int]]

    def measure_violation(self, tracks: Boxes) -> float:
        """Return 0 if `tracks` are as expected, and else from 0.5 up."""
        times, counts = np.array(self.clip.times), np.diff(tracks.starts)
        errors = [
            np.mean(counts[(times >= start) & (times < stop)] != count) for start, stop, count in self.track_counts
        ]
        error = sum(errors) + 0.5 * (len(np.unique(tracks.ids)) != self.id_count)
        return error + 0.5 if error else 0.0


def _create_clip(
    name: str,
    fps: float,
    seconds: float,
    get_objects: Callable[[float], _Objects],
    noise: float = 0.0,
    size: tuple[int, int] = (40, 40),
) -> Clip:
    rng = np.random.default_rng(0)
    times = (np.arange(round(seconds * fps)) / fps).tolist()
    detections, descriptors = [], []
    for time in times:
        rows = np.array([(*row, -1)[:4] for row in get_objects(time)]).reshape(-1, 4)
        detections.append(sc.Detections(boxes.from_centres(rng.normal(rows[:, :2], noise), np.array(size)), rows[:, 2]))
        image = _COLOURS[rows[:, 3].astype(int)][None]
        descriptors.append(compute_descriptors(image, np.arange(len(rows))[:, None] + np.array([0.0, 0, 1, 1])))
    has_colours = len(get_objects(0)) and len(get_objects(0)[0]) == 4
    truth = [None] * len(times)
    return Clip(f"{name}, {fps:g} fps", fps, times, detections, truth, descriptors=descriptors if has_colours else None)


def create_scenarios() -> Iterator[Scenario]:
    """Yield the online tracker's scenarios."""
    for fps in (7, 25, 60):
        for name, seconds, get_objects, id_count, track_counts in [
            ("sure detection", 1, lambda t: [(0, 0, 0.9)] * (t > 0), 1, [(1.5 / fps, 1, 1)]),
            ("marginal detection", 2, lambda t: [(0, 0, 0.55)] * (t > 0), 1, [(1, 2, 1)]),
            ("post", 5, lambda t: [(60 * t, 0, 0.9)] * (not 2 < t < 3.3), 1, [(1, 2 + 1.5 / fps, 1), (3, 3.3, 0)]),
            ("clutter", 7, lambda t: [(0, 0, 0.9 if t < 2 else 0.25)], 1, [(5, 7, 0)]),
            ("duplicate", 3, lambda t: [(50 * t, 0, 0.95), (50 * t + 18, 4, 0.6)], 1, []),
            ("neighbour", 3, lambda t: [(50 * t, 0, 0.95), (50 * t + 44, 4, 0.65)], 2, []),
        ]:
            yield Scenario(_create_clip(name, fps, seconds, get_objects), id_count, track_counts)
        crossing = _create_clip(
            "crossing",
            fps,
            5,
            lambda t: [(100 + 60 * t, 206, 0.9), (400 - 50 * t, 200, 0.9)][: 1 if abs(300 - 110 * t) < 28 else 2],
            1.5,
            (40, 90),
        )
        yield Scenario(crossing, 2, [(1, 5, 2)])
    for name, fps, seconds, get_objects, id_count, track_counts in [
        ("weak moving object", 25, 6, lambda t: [(50 * t, 0, 0.9 if t < 1 else 0.2)], 1, [(0.1, 6, 1)]),
        ("fast object", 25, 2, lambda t: [(1000 * t, 0, 0.9)], 1, [(0.1, 2, 1)]),
        ("dart", 25, 3, lambda t: [(40 * (t > 2), 0, 0.9)], 1, [(0.1, 3, 1)]),
        ("walker", 1, 10, lambda t: [(60 * t, 0, 0.9)], 1, [(0, 10, 1)]),
        ("another object", 25, 2, lambda t: [(0, 100 * (t // 0.4), 0.9)], 5, []),
        ("return", 7, 14, lambda t: [(0, 400, 0.9, 2)] + [(30 * t, 0, 0.9, 0)] * (not 3 < t < 12.8), 2, []),
        ("stranger", 7, 9, lambda t: [(0, 400, 0.9, 2)] + [(30 * t, 0, 0.9, t > 3)] * (not 3 < t < 7), 3, []),
    ]:
        yield Scenario(_create_clip(name, fps, seconds, get_objects), id_count, track_counts)


def create_offline_scenarios() -> Iterator[Scenario]:
    """Yield the offline tracker's scenarios."""
    for fps in (7, 25):
        for name, seconds, get_objects, id_count, track_counts in [
            ("marginal detection", 4, lambda t: [(0, 0, 0.55)], 1, [(0, 4, 1)]),
            ("post", 6, lambda t: [(60 * t, 0, 0.9)] * (not 2 < t < 4), 1, [(0, 6, 1)]),
            ("flicker", 2, lambda t: [(0, 400, 0.9)] + [(0, 0, 0.8)] * (1 <= t < 1.2), 1, []),
            ("clutter", 7, lambda t: [(0, 0, 0.9 if t < 2 else 0.25)], 1, [(0, 2, 1), (2.2, 7, 0)]),
            ("duplicate", 3, lambda t: [(50 * t, 0, 0.95), (50 * t + 18, 4, 0.6)], 1, []),
            ("another object", 4, lambda t: [(0, 150 * (t // 2), 0.9)], 2, []),
            ("return", 14, lambda t: [(0, 400, 0.9, 2)] + [(30 * t, 0, 0.9, 0)] * (not 3 < t < 12.8), 2, []),
            ("stranger", 9, lambda t: [(0, 400, 0.9, 2)] + [(30 * t, 0, 0.9, t > 3)] * (not 3 < t < 7), 3, []),
        ]:
            yield Scenario(_create_clip(name, fps, seconds, get_objects), id_count, track_counts)
