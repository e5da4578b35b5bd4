"""Ground, illumination and props of the three scenes, all independent of a clip's seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from sitecascade.synth import figures, props
from sitecascade.synth.camera import FULL_SIZE, Camera
from sitecascade.synth.ground import Ground, compute_illumination
from sitecascade.synth.meshes import Mesh

LANE_Y_METRES = 1.2
ROLLER_Y_METRES = -1.5  # the y along which the main vehicle and the roller drive
_SOIL = (84, 112, 140)
_SAND = (122, 164, 192)
_STONES = (146, 152, 158)
_BRICK = (62, 88, 190)
_CONCRETE = (178, 180, 180)
_BLUE = (160, 98, 44)

Position = tuple[float, float]


@dataclass(frozen=True)
class Scenery:
    """The background image before exposure, its illumination gain, its tapes, and the xyxy obstacles in metres."""

    image: np.ndarray
    gain: np.ndarray
    sun: Position
    tapes: list[Mesh]
    obstacles: np.ndarray


class _Builder:
    def __init__(self, seed: int, paving: tuple[int, int, int], sun: Position) -> None:
        self.rng = np.random.default_rng(seed)
        self.sun = sun
        self.ground = Ground(paving, self.rng)
        self._solids: list[Mesh] = []
        self._tapes: list[Mesh] = []
        self._obstacles: list[np.ndarray] = []

    def add_prop(self, mesh: Mesh, *positions: Position, heading: float | None = None) -> None:
        for position in positions:
            self._solids.append(
                mesh.transform(*position, heading=self.rng.uniform(0, 7) if heading is None else heading)
            )
            self._add_obstacle(self._solids[-1].corners)

    def add_fence(self, *posts: Position) -> None:
        self.add_prop(props.build_post(), *posts)
        for start, end in pairwise(posts):
            self._tapes.append(figures.build_tape(start, end))
            self._add_obstacle(self._tapes[-1].corners)

    def add_earth(self, x: float, y: float, half: Position, colour: tuple[int, int, int], rise: float) -> None:
        self.ground.add_earth(
            self.ground.make_area(x, y, *half, ragged=0.12 if rise > 0 else 0.05), colour, rise, self.sun
        )
        self._obstacles.append(np.array([x - half[0], y - half[1], x + half[0], y + half[1]]))

    def _add_obstacle(self, corners: np.ndarray) -> None:
        self._obstacles.append(np.r_[corners.min(axis=(0, 1))[:2], corners.max(axis=(0, 1))[:2]])

    def finish(self, gain: np.ndarray) -> Scenery:
        self.ground.add_stains(LANE_Y_METRES)
        image = self.ground.get_image()
        Camera(FULL_SIZE, self.sun).draw(image, self._solids)
        return Scenery(image, gain, self.sun, self._tapes, np.array(self._obstacles))


def _build_paved() -> Scenery:
    site = _Builder(1, (138, 142, 146), sun=(0.55, 0.4))
    site.ground.add_grass(site.ground.make_area(-9, 8.6, 9, 1.5))
    site.add_earth(3.2, -5.2, (3.3, 0.7), _SOIL, -1)
    site.add_earth(3.6, -7.2, (3.4, 1.1), _SOIL, 0.9)
    site.add_earth(11.8, -6, (1.9, 1.6), _SAND, 1.1)
    site.add_fence((-1, -6.4), (-0.9, -3.9), (1.9, -3.7), (4.6, -3.9), (7.4, -3.8))
    site.add_prop(props.build_container(_BLUE), (-10, -5.9), heading=0.02)
    site.add_prop(props.build_barrier(), (-3.2, 3.6), heading=0.08)
    site.add_prop(
        props.build_cone(), (-9, 2.9), (-6.4, 3), (0.6, 2.7), (-3.4, -2.5), (3.9, -0.35), (9.4, 2.9), (8.8, -3.4)
    )
    site.add_prop(props.build_pallet(_BRICK, site.rng), (-5.4, -6.2), heading=0.1)
    site.add_prop(props.build_pallet(_CONCRETE, site.rng), (-3.7, -6.5), (12.4, 6.3), heading=-0.06)
    site.add_prop(props.build_pipes((52, 104, 200), site.rng), (-11.2, 5.6), heading=0.06)
    site.add_prop(props.build_timber(site.rng), (-5.6, 6.2), heading=-0.05)
    site.add_prop(props.build_reinforcement(), (0.2, 6.6), heading=0.04)
    site.add_prop(props.build_mixer(), (9.2, -5.4))
    site.add_prop(props.build_drum(_BLUE), (-12.6, -3.5))
    site.add_prop(props.build_drum(figures.RED), (-11.8, -3.6))
    return site.finish(compute_illumination(1.03, glare=(6.5, 4, 4.2)))


def _build_gravel() -> Scenery:
    site = _Builder(2, (146, 149, 151), sun=(-0.35, 0.45))
    site.ground.add_gravel(site.ground.make_area(-8, -1, 10.5, 12, ragged=0.4), _STONES)
    site.ground.add_gravel(site.ground.make_area(11, 7, 6, 2.6, ragged=0.3), (128, 142, 154))
    site.add_earth(-9.5, 5.9, (2.6, 1.3), _SOIL, -1)
    site.add_earth(-11.4, -5.8, (2.4, 1.7), _SOIL, 1.2)
    site.add_fence((-13.2, 3.7), (-10.8, 3.8), (-8.4, 3.6), (-6, 3.9), (-5.9, 6.6))
    site.add_prop(props.build_container((150, 156, 152)), (9.8, -6.1), heading=-0.03)
    site.add_prop(props.build_barrier(), (-2.6, -3), (-6.2, -5.8), heading=-0.12)
    site.add_prop(
        props.build_cone(), (-3.6, 2.7), (1.4, 2.8), (4.6, 3), (3.2, -2.6), (-8.6, -0.35), (11, -2.9), (11.6, 3.1)
    )
    site.add_prop(props.build_pallet(_BRICK, site.rng), (4.8, -6.4), (8.4, 6.4), heading=0.15)
    site.add_prop(props.build_pipes((70, 68, 66), site.rng), (0.6, -6.6), heading=0.05)
    site.add_prop(props.build_timber(site.rng), (11.8, 6.2), heading=0.3)
    site.add_prop(props.build_drum(figures.YELLOW), (-4.6, 6.6))
    site.add_prop(props.build_mixer(), (2.4, 6.6))
    return site.finish(compute_illumination(1.36, glare=None))


def _build_car() -> Scenery:
    site = _Builder(3, (128, 131, 134), sun=(0.3, -0.6))
    site.ground.add_gravel(site.ground.make_area(0, 8, 20, 4, ragged=0.15), (126, 138, 148))
    site.ground.add_grass(site.ground.make_area(6, -8.6, 12, 1.7))
    site.add_earth(-10.8, 6.2, (2.2, 1.4), _SAND, 1)
    site.add_earth(-3.5, -5.6, (2.4, 0.9), _SOIL, -1)
    site.add_fence((-6.6, -6.4), (-6.5, -3.9), (-3.6, -3.8), (-0.6, -3.9), (-0.5, -6.4))
    site.add_prop(props.build_container((70, 112, 60)), (8.8, 6.1), heading=0.01)
    site.add_prop(props.build_barrier(), (4.2, -3.4), (-3.6, 4.2), heading=0.03)
    site.add_prop(props.build_cone(), *((x, 2.75) for x in (-11, -7.2, -3.4, 0.4, 4.2, 8, 11.8)), (-2.2, -2.5), (9, -3))
    site.add_prop(props.build_pallet(_BRICK, site.rng), (1.2, 6), (2.9, 6.3), heading=0.07)
    site.add_prop(props.build_reinforcement(), (-11, -5.6), heading=-0.1)
    site.add_prop(props.build_timber(site.rng), (9.6, -5.5), heading=0.08)
    site.add_prop(props.build_drum(figures.RED), (4.6, 5.4))
    site.add_prop(props.build_mixer(), (-7.4, 6))
    return site.finish(compute_illumination(1.1, glare=None))


SCENES: dict[str, Callable[[], Scenery]] = {
    "paved": cache(_build_paved),
    "gravel": cache(_build_gravel),
    "car": cache(_build_car),
}
