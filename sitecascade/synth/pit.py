"""A synthetic clip for the safety events: a pit, a reversing truck, and workers who take risks."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.files import PathLike, atomic_path
from sitecascade.synth import figures
from sitecascade.synth.meshes import Mesh, build_block, build_cylinder
from sitecascade.synth.scenes import LANE_Y_METRES
from sitecascade.synth.site import SyntheticSite

PIT = np.array([(-1, -6.4), (7.4, -6.4), (7.4, -3.8), (-1, -3.8)])  # metres; the taped-off trench of the paved scene
_WORKER_COUNT = 6
_SCRIPT_SECONDS = 20.0  # after this, the motion is played in reverse


class PitSite(SyntheticSite):
    """The paved site with a truck that reverses through it. Classes are "worker" and "truck".

    One worker walks into the pit and out again, one lingers on its border and one turns into it sharply. One crosses
    close behind the truck, one stands in its way until late, and one passes it at a safe distance, along the pit.
    The seed changes their speeds, positions and timing.
    """

    def __init__(self, seconds: float = _SCRIPT_SECONDS, seed: int = 0) -> None:
        super().__init__("paved", seconds, seed, workers=0, vehicles=False)
        rng = np.random.default_rng([seed, _WORKER_COUNT])
        self._workers = [figures.build_worker(index, rng) for index in range(_WORKER_COUNT)]
        self._vehicles = [_build_truck()]
        times = _SCRIPT_SECONDS - np.abs(np.arange(len(self)) / self.fps % (2 * _SCRIPT_SECONDS) - _SCRIPT_SECONDS)
        start = rng.uniform(-11, -10)
        speed = rng.uniform(0.95, 1.1)
        self._vehicle_positions = np.column_stack([start + speed * times, np.full(len(self), LANE_Y_METRES)])[:, None]
        routes = _sample_routes(rng, lambda time: start + speed * time + 2.8)
        self._poses = np.stack([self._interpolate_poses(route, times) for route in routes], axis=1)

    @property
    def pit(self) -> np.ndarray:
        """The corners of the pit's zone in pixels."""
        return self._camera.project(np.c_[PIT, np.zeros(4)])

    def labels(self, number: int) -> Detections:
        """Return the labels of a frame: the workers with ids 1 to 6, and the truck with id 7."""
        corners = self._camera.project(
            self._vehicles[0].transform(*self._vehicle_positions[self._get_index(number), 0]).corners
        )
        box = boxes.clip_boxes(np.r_[corners.min(axis=(0, 1)), corners.max(axis=(0, 1))].round(2), *self.size)
        return Detections.merge(
            [super().labels(number), Detections([box], class_id=[1], tracker_id=[_WORKER_COUNT + 1])]
        )

    def dataset(self) -> Dataset:
        """Return all frames with their labels."""
        return replace(super().dataset(), class_names=("worker", "truck"))

    def write(
        self,
        output_directory: PathLike,
        n_jobs: int | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> tuple[Path, Path]:
        """Write `video.mp4`, `gt.txt`, `zones.json` and `calibration.json`, and return the paths of the first two."""
        paths = super().write(output_directory, n_jobs, progress)
        corners = self.pit.round(1).tolist()
        pairs = [{"image": pixel, "ground": position} for pixel, position in zip(corners, PIT.tolist(), strict=True)]
        documents = {"zones": {"zones": [{"name": "pit", "polygon": corners}]}, "calibration": {"points": pairs}}
        for name, document in documents.items():
            with atomic_path(Path(output_directory, f"{name}.json")) as draft:
                draft.write_text(json.dumps(document))
        return paths

    def _interpolate_poses(self, route: Sequence[tuple[float, float, float]], times: np.ndarray) -> np.ndarray:
        """Interpolate poses along (time, x, y) waypoints, smoothed over a third of a second."""
        when, *where = np.transpose(route)
        positions = cv2.blur(np.column_stack([np.interp(times, when, values) for values in where]), (1, 9))
        steps = np.diff(positions, axis=0, append=positions[-1:])
        lengths = np.hypot(*steps.T)
        last_step = np.maximum.accumulate(np.where(lengths > 0.02, np.arange(len(steps)), 0))
        swing = np.sin(4.5 * lengths.cumsum()) * np.minimum(lengths * self.fps / 1.2, 1)
        return np.column_stack([positions, np.arctan2(*steps[last_step, ::-1].T), swing])


def _sample_routes(rng: np.random.Generator, rear: Callable[[float], float]) -> list[list[tuple[float, float, float]]]:
    """Sample the waypoints of each worker. `rear` maps a time to the x of the truck's rear."""
    uniform = rng.uniform
    x = uniform(1.5, 2.2)
    border = uniform(5.6, 6.6)
    turn_x = uniform(3.4, 4.4)
    aisle = uniform(-2.5, -2.2)
    enters = [(uniform(0, 1), x - 3, -0.8), (uniform(4.4, 5), x, -5.3), (uniform(7, 8), x, -5.3), (11.5, x - 2, -2.9)]
    lingers = [(uniform(0, 1), border + 4, -1), (5, border, -3.5)]
    lingers += [(6.0 + step, border + uniform(-0.2, 0.2), -3.5 + 0.13 * (-1) ** step) for step in range(15)]
    turns = [(uniform(7.5, 8.5), 12, -3), (15, turn_x, -3), (uniform(16.3, 16.8), turn_x, -5.2)]
    when = uniform(5, 7)
    ahead = rear(when) + uniform(1.5, 1.9)  # in mid-lane at that moment, and clear of it just before the truck arrives
    crosses = [(when - 2.88, ahead, LANE_Y_METRES - 4), (when + 3.6, ahead, LANE_Y_METRES + 5)]
    when = uniform(13, 15)
    spot = rear(when) + uniform(0.9, 1.2)
    stands = [
        (0, spot + 3, 4.5),
        (3.5, spot, LANE_Y_METRES + 0.7),
        (when, spot, LANE_Y_METRES + 0.7),
        (when + 2.2, spot + 0.8, 5),
    ]
    passes = [(0, uniform(11, 13), aisle), (_SCRIPT_SECONDS, uniform(-13, -11), aisle)]
    return [enters, lingers, turns, crosses, stands, passes]


def _build_truck() -> Mesh:
    """Build a tipper 5.6 m long, its cab towards -x."""
    wheel = build_cylinder(0.45, -0.16, 0.16, figures.BLACK, 10).rotate_to_horizontal()
    return Mesh.merge(
        *(wheel.transform(x, y, 0.45, np.pi / 2) for x in (-1.9, 0.9, 1.9) for y in (-0.9, 0.9)),
        build_block(5.4, 1.2, 0.5, 0.9, figures.BLACK),
        build_block(1.5, 2, 0.9, 1.5, figures.YELLOW).transform(-2.05, 0),
        build_block(0.4, 1.8, 1.5, 1.8, figures.GLASS).transform(-2.5, 0),
        build_block(1.05, 1.9, 1.5, 2, figures.YELLOW).transform(-1.85, 0),
        build_cylinder(0.1, 2, 2.15, figures.ORANGE).transform(-1.85, 0.5),
        build_block(3.9, 2.1, 0.9, 1.7, figures.STEEL).transform(0.85, 0),
        build_block(3.6, 1.8, 1.7, 1.72, (84, 112, 140)).transform(0.85, 0),
    )
