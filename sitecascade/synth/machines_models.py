"""Meshes of seven classes of construction machine, each facing along x."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.synth.meshes import Mesh, build_block, build_cylinder, build_loft

_RUBBER = (38, 38, 40)
_IRON = (78, 80, 84)
_CHROME = (175, 175, 172)
_GLASS = (120, 92, 62)
_SAND = (96, 138, 172)
_PLANT_PAINTS = [(24, 186, 244), (30, 160, 238), (28, 118, 236), (52, 200, 226)]
_LORRY_PAINTS = [(228, 228, 226), (28, 110, 232), (44, 46, 196), (170, 100, 40), (70, 130, 56)]

type Point = tuple[float, float]  # x and z


def build_machine(kind: str, rng: np.random.Generator) -> Mesh:
    """Build a machine of `kind`, one of `KINDS`, with a random colour and pose."""
    paints = _LORRY_PAINTS if "truck" in kind else _PLANT_PAINTS
    return KINDS[kind](np.asarray(rng.choice(paints)) * rng.uniform(0.85, 1.0), rng)


def _build_excavator(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    knee = (rng.uniform(3.2, 4), rng.uniform(4, 5))
    wrist = (rng.uniform(5.2, 6.5), rng.uniform(1.2, 2.2))
    house = Mesh.merge(
        build_block(3.8, 2.6, 1.0, 2.0, paint).transform(-0.5, 0),
        build_block(0.5, 2.62, 1.05, 1.7, _IRON).transform(-2.3, 0),
        _build_cab(1.5, 1.0, 2.0, 3.0, paint).transform(0.6, 0.78),
        _build_beam((0.6, 1.8), knee, 0.6, 0.5, paint).transform(0, -0.2),
        _build_beam((1.5, 1.5), (knee[0] * 0.7, knee[1] * 0.7), 0.14, 0.7, _CHROME).transform(0, -0.2),
        _build_beam(knee, wrist, 0.42, 0.38, paint).transform(0, -0.2),
        _build_wedge(1.1, 1.1, wrist[1] - 0.9, wrist[1], _IRON).transform(wrist[0] - 0.1, -0.2),
    )
    return Mesh.merge(_build_tracks(4.2, 1.15), house.transform(0, 0, heading=rng.uniform(-0.7, 0.7)))


def _build_truck_crane(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    tip = np.array([-2.6, 2.4]) + rng.uniform(8, 9.5) * np.array([0.8, rng.uniform(0.3, 0.6)])
    middle = (tip + np.array([-2.6, 2.4])) / 2
    yellow = _PLANT_PAINTS[0]
    return Mesh.merge(
        _build_lorry(8.6, (-3.0, -1.7, 3.0), paint),
        build_block(6.4, 2.4, 1.15, 1.45, yellow).transform(-1.1, 0),
        build_block(2.0, 1.6, 1.45, 2.4, yellow).transform(-2.7, 0),
        _build_cab(1.3, 0.8, 1.45, 2.7, yellow).transform(-1.6, 0.8),
        _build_beam((-3.2, 2.1), tuple(middle), 0.7, 0.6, yellow),
        _build_beam(tuple(middle), tuple(tip), 0.45, 0.4, yellow),
        build_block(0.06, 0.06, tip[1] - 1.4, tip[1], _RUBBER).transform(tip[0], 0),
        build_block(0.3, 0.3, tip[1] - 1.8, tip[1] - 1.4, _LORRY_PAINTS[2]).transform(tip[0], 0),
        *(build_block(0.3, 3.8, 0.7, 1.0, _IRON).transform(x, 0) for x in (-4.0, 1.2)),
        *(build_cylinder(0.2, 0, 0.8, _IRON, 6).transform(x, y) for x in (-4.0, 1.2) for y in (-1.8, 1.8)),
    )


def _build_front_loader(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    lift = rng.uniform(0, 1.4)
    return Mesh.merge(
        _build_wheels((-1.5, 1.4), 0.8, 1.05, paint),
        build_block(4.6, 1.4, 0.6, 1.5, paint).transform(-0.5, 0),
        build_block(2.0, 1.7, 1.5, 2.3, paint).transform(-1.9, 0),
        build_cylinder(0.08, 2.3, 3.1, _RUBBER, 6).transform(-1.6, 0.4),
        _build_cab(1.5, 1.5, 1.5, 3.3, paint).transform(-0.1, 0),
        *(_build_beam((1.0, 1.9), (3.0, 0.5 + lift), 0.35, 0.16, paint).transform(0, y) for y in (-0.55, 0.55)),
        _build_wedge(1.3, 2.8, lift, lift + 1.1, _IRON).transform(3.5, 0),
    )


def _build_roller(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    front = Mesh.merge(
        _build_axle(0.8, 2.1, _CHROME).transform(0, 0, 0.8),
        *(build_block(2.2, 0.14, 0.6, 1.05, paint).transform(0, y) for y in (-1.14, 1.14)),
        build_block(0.25, 2.4, 0.6, 1.05, paint).transform(1.05, 0),
    )
    return Mesh.merge(
        _build_wheels((-1.3,), 0.72, 0.9, paint),
        build_block(3.4, 1.4, 0.6, 1.9, paint).transform(-0.9, 0),
        _build_cab(1.4, 1.4, 1.7, 3.0, paint).transform(-0.1, 0),
        front.transform(1.7, 0, heading=rng.uniform(-0.25, 0.25)),
    )


def _build_bulldozer(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    lift = rng.uniform(0, 0.4)
    return Mesh.merge(
        _build_tracks(3.8, 1.05),
        build_block(3.8, 1.5, 0.6, 2.0, paint),
        _build_cab(1.6, 1.6, 1.7, 3.1, paint).transform(-0.8, 0),
        build_cylinder(0.08, 2.0, 3.0, _RUBBER, 6).transform(1.0, 0.3),
        *(_build_beam((0.2, 0.5), (2.6, 0.4 + lift), 0.25, 0.16, paint).transform(0, y) for y in (-1.45, 1.45)),
        _build_beam((3.0, 0.05 + lift), (2.65, 0.6 + lift), 0.14, 3.5, _CHROME),
        _build_beam((2.65, 0.6 + lift), (2.8, 1.45 + lift), 0.14, 3.5, paint),
        _build_beam((-1.9, 1.1), (-2.8, 0.2), 0.25, 0.3, _IRON),
    )


def _build_dump_truck(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    colour = paint * 0.8 if rng.random() < 0.5 else np.array([120, 122, 126])
    body = Mesh.merge(
        build_block(4.8, 2.4, 0, 1.2, colour),
        build_block(4.6, 2.2, 1.2, 1.22, colour * 0.45),
        *(build_block(0.14, 2.56, 0, 1.15, colour * 0.75).transform(x, 0) for x in np.linspace(-2, 2, 5)),
        build_block(1.0, 2.3, 1.6, 1.7, colour).transform(2.8, 0),
        build_block(0.12, 2.3, 1.2, 1.6, colour).transform(2.34, 0),
        build_loft([(1.22, 2.1, 1.0), (1.6, 1.4, 0.6), (1.8, 0.5, 0.2)], _SAND),
    )
    tipped = _rotate_pitch(body.transform(2.4, 0), float(rng.choice([0, 0, 0.35])))
    return Mesh.merge(_build_lorry(7.2, (-2.5, -1.2, 2.4), paint), tipped.transform(-3.5, 0, 1.3))


def _build_truck(paint: np.ndarray, rng: np.random.Generator) -> Mesh:
    colour = rng.choice([(226, 226, 224), (190, 186, 180), (168, 110, 60)])
    return Mesh.merge(
        _build_lorry(8.4, (-2.4, 3.0), paint),
        build_block(6.3, 2.5, 1.2, rng.uniform(3.3, 3.8), colour).transform(-1.05, 0),
    )


KINDS: dict[str, Callable[[np.ndarray, np.random.Generator], Mesh]] = {
    "excavator": _build_excavator,
    "truck crane": _build_truck_crane,
    "front loader": _build_front_loader,
    "roller": _build_roller,
    "bulldozer": _build_bulldozer,
    "dump truck": _build_dump_truck,
    "truck": _build_truck,
}


def _build_lorry(length: float, axles: tuple[float, ...], paint: np.ndarray) -> Mesh:
    cab = Mesh.merge(build_block(1.8, 2.3, 0.8, 1.8, paint), _build_cab(1.8, 2.3, 1.7, 2.8, paint)).transform(
        length / 2 - 0.9, 0
    )
    return Mesh.merge(build_block(length + 0.1, 1.6, 0.6, 1.2, _RUBBER), _build_wheels(axles, 0.55, 1.0, _CHROME), cab)


def _build_cab(length: float, width: float, bottom: float, top: float, paint: ArrayLike) -> Mesh:
    x, y = length / 2, width / 2
    rings = [(bottom, x, y), (bottom + 0.25, x, y), (top - 0.15, x - 0.1, y - 0.05), (top, x - 0.1, y - 0.05)]
    posts = (
        build_block(0.14, 0.14, bottom, top, paint).transform(i * (x - 0.09), j * (y - 0.06))
        for i in (-1, 1)
        for j in (-1, 1)
    )
    return Mesh.merge(build_loft(rings, np.array([paint, _GLASS, paint]), 4, 1), *posts)


def _build_wedge(length: float, width: float, bottom: float, top: float, colour: ArrayLike) -> Mesh:
    return build_loft([(bottom, length / 2, width / 2), (top, length / 5, width / 2, -0.3 * length)], colour, 4, 1)


def _build_axle(radius: float, width: float, colour: ArrayLike) -> Mesh:
    return (
        build_cylinder(radius, -width / 2, width / 2, colour, 14)
        .rotate_to_horizontal()
        .transform(0, 0, heading=np.pi / 2)
    )


def _build_wheels(axles: tuple[float, ...], radius: float, half_gauge: float, hub: ArrayLike) -> Mesh:
    wheel = Mesh.merge(_build_axle(radius, 0.55, _RUBBER), _build_axle(radius / 2, 0.6, hub))
    return Mesh.merge(*(wheel.transform(x, y, radius) for x in axles for y in (-half_gauge, half_gauge)))


def _build_tracks(length: float, half_gauge: float) -> Mesh:
    rings = [(z, length / 2 - inset, 0.3) for z, inset in ((0, 0.4), (0.3, 0), (0.65, 0), (0.95, 0.4))]
    track = Mesh.merge(build_loft(rings, _RUBBER, 4, 1), build_block(length - 0.9, 0.64, 0.3, 0.65, _IRON))
    return Mesh.merge(track.transform(0, -half_gauge), track.transform(0, half_gauge))


def _build_beam(start: Point, end: Point, depth: float, width: float, colour: ArrayLike) -> Mesh:
    run, rise = np.subtract(end, start)
    length = np.hypot(run, rise)
    level = build_block(length, width, -depth / 2, depth / 2, colour).transform(length / 2, 0)
    return _rotate_pitch(level, np.arctan2(rise, run)).transform(start[0], 0, start[1])


def _rotate_pitch(mesh: Mesh, angle: float) -> Mesh:
    cos, sin = np.cos(angle), np.sin(angle)
    return replace(mesh, corners=mesh.corners @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]))
