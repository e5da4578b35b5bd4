"""Meshes of moving objects: workers, vehicles and barrier tape. Each faces along x."""

from typing import NamedTuple

import numpy as np

from sitecascade.synth.meshes import Mesh, build_block, build_cylinder, build_loft

RED = (38, 48, 222)
ORANGE = (28, 92, 245)
WHITE = (232, 234, 236)
YELLOW = (40, 200, 240)
BLACK = (36, 35, 36)
STEEL = (128, 126, 124)
GLASS = (74, 58, 46)
_SKIN = (120, 150, 205)
_REFLECTIVE = (205, 208, 206)
_OUTFITS = (  # helmet, vest, sleeves, trousers
    (WHITE, (36, 78, 240), (84, 54, 40), (92, 62, 46)),
    (YELLOW, (42, 62, 232), (58, 58, 60), (52, 52, 54)),
    ((190, 105, 36), (30, 96, 246), (135, 132, 130), (118, 84, 58)),
    ((214, 220, 222), (44, 58, 226), (52, 70, 58), (60, 74, 88)),
)


class Worker(NamedTuple):
    """A body mesh, with the centre height and the width of its head and shoulders in metres."""

    mesh: Mesh
    height: float
    width: float


def build_worker(index: int, rng: np.random.Generator) -> Worker:
    """Build a worker in one of four outfits, with a random body size and colour variation."""
    outfit = np.array(_OUTFITS[index % len(_OUTFITS)]) * rng.uniform(0.88, 1.04, (4, 1))
    helmet, vest, sleeves, trousers = np.clip(outfit + rng.normal(0, 5, (4, 3)), 0, 255)
    rings = [(0.88, 0.13, 0.19), (1.02, 0.14, 0.2), (1.08, 0.145, 0.205), (1.2, 0.155, 0.215), (1.26, 0.16, 0.22)]
    rings += [(1.42, 0.155, 0.245), (1.49, 0.11, 0.21), (1.53, 0.06, 0.08)]
    torso = build_loft(rings, [vest, _REFLECTIVE, vest, _REFLECTIVE, vest, vest, vest], 12, 0.25)
    dome = [(1.66, 0.145, 0.118, 0.04), (1.675, 0.122, 0.108, 0.02), (1.74, 0.1, 0.088, 0.02), (1.79, 0.05, 0.04, 0.02)]
    parts = [torso, build_cylinder(0.08, 1.53, 1.66, _SKIN, 6).transform(0.02, 0), build_loft(dome, helmet, 12)]
    leg = [(0, 0.14, 0.055, 0.05), (0.09, 0.06, 0.055), (0.5, 0.075, 0.07), (0.88, 0.1, 0.09)]
    arm = [(0.82, 0.04, 0.03, 0.1), (0.93, 0.045, 0.04, 0.07), (1.15, 0.055, 0.05), (1.43, 0.07, 0.055)]
    for side in (-1, 1):
        strap = build_loft([(1.44, 0.15, 0.02), (1.56, 0.07, 0.02)], _REFLECTIVE, 4, 1)
        parts += [
            strap.transform(0, 0.15 * side),
            build_loft(leg, [BLACK, trousers, trousers], 6).add_hinge(0.9, 0.36 * side).transform(0, 0.1 * side),
            build_loft(arm, [_SKIN, sleeves, sleeves], 6).add_hinge(1.43, -0.36 * side).transform(0, 0.245 * side),
        ]
    body_scale = rng.uniform(0.92, 1.06)
    return Worker(Mesh.merge(*parts).scale(body_scale), 1.56 * body_scale, 0.6 * body_scale)


def _build_wheels(wheelbase: float, track: float, radius: float, width: float) -> Mesh:
    wheel = build_cylinder(radius, -width / 2, width / 2, BLACK, 10).rotate_to_horizontal()
    return Mesh.merge(
        *(wheel.transform(x * wheelbase / 2, y * track / 2, radius, np.pi / 2) for x in (-1, 1) for y in (-1, 1))
    )


def build_dumper() -> Mesh:
    """Build a small site dumper in the red of the vests, with a load of sand and a beacon."""
    return Mesh.merge(
        _build_wheels(1.3, 1.0, 0.3, 0.24),
        build_block(2.1, 0.6, 0.3, 0.62, BLACK),
        build_loft([(0.62, 0.35, 0.36), (1.05, 0.55, 0.52), (1.07, 0.5, 0.47)], RED, 4, 1).transform(0.62, 0),
        build_loft([(1.08, 0.45, 0.42), (1.2, 0.3, 0.26), (1.27, 0.1, 0.08)], (112, 150, 176), 12, 0.4).transform(
            0.62, 0
        ),
        build_loft([(0.62, 0.22, 0.3), (1.05, 0.21, 0.29), (1.12, 0.16, 0.24)], RED, 12, 0.6).transform(-0.95, 0),
        build_cylinder(0.07, 1.12, 1.3, YELLOW).transform(-0.95, 0.08),
        build_block(0.36, 0.42, 0.62, 0.95, (62, 60, 60)).transform(-0.45, 0),
        build_cylinder(0.14, 1.1, 1.13, STEEL).transform(-0.12, 0),
        *(build_block(0.5, 0.24, 0.63, 0.68, RED).transform(-0.62, 0.52 * side) for side in (-1, 1)),
    )


def build_roller() -> Mesh:
    """Build a remote-controlled trench roller, not much larger than a worker and as orange."""
    drum = build_cylinder(0.22, -0.34, 0.34, STEEL, 10).rotate_to_horizontal()
    hood = build_loft([(0.4, 0.19, 0.27), (0.75, 0.18, 0.26), (0.84, 0.13, 0.21)], (32, 80, 238), 12, 0.55)
    return Mesh.merge(
        *(
            part
            for x in (-1, 1)
            for part in (drum.transform(0.45 * x, 0, 0.22, np.pi / 2), hood.transform(0.29 * x, 0))
        ),
        build_block(0.3, 0.34, 0.3, 0.7, BLACK),
        build_block(0.14, 0.24, 0.84, 0.87, BLACK).transform(-0.29, 0),
        build_cylinder(0.06, 0.84, 0.95, WHITE).transform(0.29, 0),
    )


def build_car() -> Mesh:
    """Build a red hatchback."""
    body = [(0.25, 2.0, 0.86), (0.72, 2.05, 0.89), (0.88, 1.92, 0.82), (0.95, 1.5, 0.74)]
    cabin = [(0.96, 1.42, 0.76, -0.4), (1.4, 0.88, 0.6, -0.55), (1.46, 0.7, 0.48, -0.55)]
    lamp = build_block(0.16, 0.3, 0.86, 0.93, WHITE)
    mirror = build_block(0.12, 0.2, 0.95, 1.05, RED)
    return Mesh.merge(
        _build_wheels(2.6, 1.6, 0.31, 0.22),
        build_loft(body, RED, 24, 0.65),
        build_loft(cabin, [GLASS, RED], 24, 0.65),
        build_block(0.45, 0.6, 1.46, 1.48, GLASS).transform(-0.3, 0),
        *(part for side in (-1, 1) for part in (lamp.transform(1.76, 0.52 * side), mirror.transform(0.7, 0.96 * side))),
    )


def build_tape(start: tuple[float, float], end: tuple[float, float]) -> Mesh:
    """Build red and white tape that sags between two posts and swings in the wind."""
    span = np.subtract(end, start)
    length = float(np.hypot(*span))
    along = np.linspace(0, 1, 2 * round(length / 0.5) + 1)
    sag = np.sin(np.pi * along)
    line = np.stack([along * length, 0 * along, 0.95 - 0.12 * sag], axis=1)
    half = np.outer(0.015 + 0.03 * np.abs(np.sin(2.5 * np.pi * along)), [0, 1, 0.3])  # it twists
    blown = np.outer(sag + 0.3 * np.sin(3 * np.pi * along), [0, 0.16, 0.03])
    corners = np.stack([(line - half)[:-1], (line - half)[1:], (line + half)[1:], (line + half)[:-1]], axis=1)
    swing = np.stack([blown[:-1], blown[1:], blown[1:], blown[:-1]], axis=1)
    mesh = Mesh(corners, np.resize(np.array([RED, WHITE], float), (len(corners), 3)), swing)
    return mesh.transform(*start, heading=np.arctan2(span[1], span[0]))
