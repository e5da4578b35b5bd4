"""Synthetic images of a site with seven machine classes, at large, small or diverse scales."""

from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.synth.ground import Ground
from sitecascade.synth.machines_models import KINDS, build_machine
from sitecascade.synth.machines_view import SlantedView
from sitecascade.synth.meshes import Mesh

CLASS_NAMES = tuple(KINDS)

# For each scale, groups of machines: their count range, their size over the image's (both as sqrt(width x height)),
# and the rows between which they stand.
_GROUPS = {
    "large": [((1, 3), (0.22, 0.4), (0.45, 0.95))],
    "small": [((14, 24), (0.022, 0.042), (0.05, 0.98))],
    "diverse": [
        ((1, 2), (0.24, 0.36), (0.75, 0.97)),
        ((2, 4), (0.07, 0.12), (0.35, 0.6)),
        ((7, 12), (0.022, 0.04), (0.04, 0.3)),
    ],
}
SCALES = tuple(_GROUPS)
_GROUND_COUNT = 4  # textures per data set; rendering one takes longer than rendering the machines
_MAX_OCCLUSION_FRACTION = 0.2  # of a box
_MIN_SIZE_PIXELS = 64
_MAX_SIZE_PIXELS = 8192


class _Machine(NamedTuple):
    class_id: int
    mesh: Mesh
    position: np.ndarray
    box: np.ndarray


def machine_stills(count: int, scale: str = "diverse", seed: int = 0, size: tuple[int, int] = (1920, 1080)) -> Dataset:
    """Return labelled synthetic images of construction machines, which are rendered on demand.

    Parameters
    ----------
    count : int
    scale : "large", "small" or "diverse"
        A few machines close by, many far away, or both with some in between.
    seed : int
        The same seed gives the same images, and a larger `count` only adds to them.
    size : (width, height)
        In pixels.

    Examples
    --------
    >>> len(machine_stills(2, "large", size=(320, 180)))
    2
    """
    if scale not in SCALES:
        raise InputError(f"no scale is named {scale!r}; there are {', '.join(SCALES)}")
    if count < 0 or seed < 0:
        raise InputError(f"the count and the seed must be 0 or more, not {count} and {seed}")
    if not _MIN_SIZE_PIXELS <= min(size) <= max(size) <= _MAX_SIZE_PIXELS:
        raise InputError(
            f"width and height must be from {_MIN_SIZE_PIXELS} to {_MAX_SIZE_PIXELS} pixels, not {size[0]}x{size[1]}"
        )
    samples = []
    for index in range(count):
        _, machines = _arrange_machines(scale, seed, index, size)
        labels = Detections([machine.box for machine in machines], class_id=[machine.class_id for machine in machines])
        read = partial(_render_image, scale, seed, index, size)
        samples.append(Sample(f"{scale}_{index + 1:04d}.jpg", labels, size=size, read=read))
    return Dataset(samples, CLASS_NAMES)


def _arrange_machines(scale: str, seed: int, index: int, size: tuple[int, int]) -> tuple[SlantedView, list[_Machine]]:
    rng = np.random.default_rng([seed, index, SCALES.index(scale)])
    view = SlantedView(rng.uniform(0.4, 0.65), (rng.uniform(-0.7, 0.7), rng.uniform(-0.6, 0.1)))
    machines: list[_Machine] = []
    for (min_count, max_count), size_fractions, rows in _GROUPS[scale]:
        for _ in range(rng.integers(min_count, max_count + 1)):
            class_id = int(rng.integers(len(KINDS)))
            mesh = build_machine(CLASS_NAMES[class_id], rng).transform(0, 0, heading=rng.uniform(0, 2 * np.pi))
            extent = boxes.get_sizes(view.compute_box(mesh))
            zoom = rng.uniform(*size_fractions) * np.sqrt(np.prod(size) / extent.prod())
            mesh = mesh.scale(min(zoom, 0.9 * (size / extent).min()))
            if (box := _sample_free_box(view.compute_box(mesh), rows, size, machines, rng)) is not None:
                machines.append(_Machine(class_id, mesh, box[:2] - view.compute_box(mesh)[:2], box))
    return view, sorted(machines, key=lambda machine: machine.position[1])


def _sample_free_box(
    box: np.ndarray,
    rows: tuple[float, float],
    size: tuple[int, int],
    placed: list[_Machine],
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Move `box` to a random position in the image with little mutual occlusion; `None` if there is none."""
    extent = boxes.get_sizes(box)
    lefts = rng.uniform(0, size[0] - extent[0], 30)
    tops = np.maximum(rng.uniform(*rows, 30) * size[1] - extent[1], 0)
    candidates = boxes.from_xywh(np.column_stack([lefts, tops, np.tile(extent, (30, 1))]))
    others = np.reshape([machine.box for machine in placed], (-1, 4))
    occlusion = boxes.compute_intersections(candidates, others) / np.minimum(extent.prod(), boxes.compute_areas(others))
    return next(iter(candidates[occlusion.sum(axis=1) <= _MAX_OCCLUSION_FRACTION]), None)


def _render_image(scale: str, seed: int, index: int, size: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng([seed, index])
    ground = _render_ground(seed, index % _GROUND_COUNT)
    width = int(ground.shape[1] * rng.uniform(0.75, 0.95))
    left = rng.integers(ground.shape[1] - width)
    image = cv2.resize(ground[:, left : left + width][:, :: rng.choice([-1, 1])], size)
    view, machines = _arrange_machines(scale, seed, index, size)
    for machine in machines:
        view.draw(image, machine.mesh, machine.position)
    noise = rng.integers(0, 7, image.shape, np.uint8)
    return cv2.addWeighted(image, rng.uniform(0.85, 1.1), noise, 1, -3)


@lru_cache(_GROUND_COUNT)
def _render_ground(seed: int, index: int) -> np.ndarray:
    rng = np.random.default_rng([seed, index, len(SCALES)])

    def patch(largest: float) -> np.ndarray:
        x = rng.uniform(-13, 13)
        y = rng.uniform(-8, 8)
        half_width = rng.uniform(largest / 2, largest)
        return ground.make_area(x, y, half_width, half_width / 3)

    ground = Ground((150, 150, 150), rng)
    ground.add_gravel(ground.make_area(0, 0, 99, 99), (112, 138, 158))
    ground.add_gravel(patch(7), (140, 146, 150))
    ground.add_grass(patch(6))
    for rise in (0.9, 0.6, -0.8):
        ground.add_earth(patch(4), (88, 120, 150), rise, (0.4, -0.5))
    ground.add_stains(rng.uniform(-5, 5))
    return ground.get_image()
