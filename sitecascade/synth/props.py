"""Meshes of static objects."""

import numpy as np

from sitecascade.synth.figures import BLACK, ORANGE, RED, STEEL, WHITE
from sitecascade.synth.meshes import Mesh, build_block, build_cylinder, build_loft

_WOOD = np.array([118, 168, 204])


def build_cone() -> Mesh:
    """Build a traffic cone."""
    rings = [(z, 0.16 - 0.18 * z, 0.16 - 0.18 * z) for z in (0.04, 0.22, 0.36, 0.48, 0.58, 0.72)]
    return Mesh.merge(
        build_block(0.42, 0.42, 0, 0.04, (30, 66, 205)), build_loft(rings, [ORANGE, WHITE] * 2 + [ORANGE])
    )


def build_post() -> Mesh:
    """Build a red and white post for tape."""
    pole = build_loft([(z, 0.04, 0.04) for z in np.linspace(0.08, 1.05, 6)], [RED, WHITE] * 2 + [RED], 6)
    return Mesh.merge(build_cylinder(0.19, 0, 0.08, BLACK, 8), pole)


def build_barrier() -> Mesh:
    """Build three red water-filled blocks in a row."""
    part = build_loft([(0, 0.48, 0.25), (0.2, 0.48, 0.24), (0.4, 0.48, 0.12), (0.8, 0.46, 0.09)], RED, 4, 1)
    part = Mesh.merge(part, build_cylinder(0.06, 0.8, 0.83, WHITE, 8))
    return Mesh.merge(*(part.transform(x, 0) for x in (-1.02, 0, 1.02)))


def build_drum(colour: tuple[int, int, int]) -> Mesh:
    """Build an oil drum."""
    lid = build_cylinder(0.25, 0.88, 0.89, np.multiply(colour, 0.8), 16)
    return Mesh.merge(
        build_cylinder(0.29, 0, 0.88, colour, 16), lid, build_cylinder(0.04, 0.89, 0.91, WHITE, 6).transform(0.14, 0.05)
    )


def build_container(colour: tuple[int, int, int]) -> Mesh:
    """Build a site cabin with a ribbed roof."""
    rib = build_block(0.1, 2.2, 2.5, 2.54, np.multiply(colour, 1.1))
    return Mesh.merge(build_block(6, 2.4, 0, 2.5, colour), *(rib.transform(x, 0) for x in np.linspace(-2.8, 2.8, 21)))


def build_pallet(colour: tuple[int, int, int], rng: np.random.Generator) -> Mesh:
    """Build bricks or blocks on a pallet, some already taken."""
    slats = [build_block(1.25, 0.12, 0, 0.14, _WOOD).transform(0, y) for y in np.linspace(-0.46, 0.46, 6)]
    stacks = [
        build_block(
            0.24, 0.2, 0.3, float(rng.choice([0.5, 0.7, 0.7])), np.multiply(colour, rng.uniform(0.8, 1.1))
        ).transform(x, y)
        for x in np.linspace(-0.405, 0.405, 4)
        for y in np.linspace(-0.345, 0.345, 4)
        if rng.random() < 0.88
    ]
    return Mesh.merge(*slats, *stacks)


def build_timber(rng: np.random.Generator) -> Mesh:
    """Build a loose stack of planks."""
    planks = [
        build_block(3.4, 0.17, z, z + 0.1, _WOOD * rng.uniform(0.75, 1.1)).transform(
            rng.normal(0, 0.12), y, heading=rng.normal(0, 0.015)
        )
        for z, count in ((0.05, 6), (0.2, 4))
        for y in 0.2 * np.arange(count) - 0.5
    ]
    return Mesh.merge(*planks)


def build_pipes(colour: tuple[int, int, int], rng: np.random.Generator) -> Mesh:
    """Build drain pipes side by side."""
    pipe = build_loft(
        [(-1.8, 0.13, 0.13), (1.6, 0.13, 0.13), (1.62, 0.155, 0.155), (1.8, 0.155, 0.155)], colour, 12
    ).rotate_to_horizontal()
    return Mesh.merge(*(pipe.transform(rng.normal(0, 0.12), y, 0.15) for y in np.linspace(-0.48, 0.48, 4)))


def build_reinforcement() -> Mesh:
    """Build a mat of rusty steel bars."""
    bars = [build_block(3.1, 0.012, 0.06, 0.08, (52, 70, 112)).transform(0, y) for y in np.linspace(-0.9, 0.9, 10)]
    return Mesh.merge(
        *bars, *(build_block(0.012, 2, 0.08, 0.1, (52, 70, 112)).transform(x, 0) for x in np.linspace(-1.4, 1.4, 15))
    )


def build_mixer() -> Mesh:
    """Build a cement mixer."""
    rings = [(0.5, 0.2, 0.2), (0.7, 0.36, 0.36, 0.03), (0.95, 0.36, 0.36, 0.1), (1.25, 0.21, 0.21, 0.2)]
    mouth = build_cylinder(0.17, 1.25, 1.26, (70, 72, 74)).transform(0.2, 0)
    return Mesh.merge(
        build_block(1.1, 0.08, 0, 0.4, STEEL),
        build_block(0.3, 0.7, 0, 0.6, BLACK).transform(-0.5, 0),
        build_loft(rings, ORANGE),
        mouth,
    )
