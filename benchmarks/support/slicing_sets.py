"""Large, small and diverse images for the slicing benchmarks, from the people of `construction-safety`.

The sources are Roboflow 100's construction-safety set (CC BY 4.0). Large images are the sources themselves; the others
are 3840x2160 mosaics of them.
"""

from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from sitecascade import Dataset, Detections, Sample
from sitecascade.io.datasets import load_dataset
from sitecascade.io.images import read_image, write_image

WIDTH = 3840
HEIGHT = 2160

type LabelledImage = tuple[np.ndarray, np.ndarray]  # pixels and boxes
type Cell = tuple[int, int, int, int]  # left, top, width and height


def build_sets(data: Path, output_directory: Path, tune: bool = False) -> dict[str, Dataset]:
    """Write the three sets as JPEG, from the training split if `tune` and otherwise from the other splits."""
    source_images = []
    for split in ["train"] if tune else ["val", "test"]:
        people = load_dataset(data / "construction-safety", split=split).with_classes(["person"])
        source_images += [
            (sample.read(), sample.labels.xyxy) for sample in sorted(people, key=lambda sample: sample.path)
        ]
    random = np.random.default_rng(0)
    quarters = _split_into_cells(2, (0, 0, WIDTH, HEIGHT))
    mixed = [quarters[0], quarters[3], *_split_into_cells(2, quarters[1]), *_split_into_cells(4, quarters[2])]
    small = (
        _build_mosaic(_split_into_cells(count, (0, 0, WIDTH, HEIGHT)), source_images, random)
        for count in (8, 9, 10, 8, 9, 10)
    )
    diverse = (_build_mosaic(mixed, source_images, random) for _ in range(12))
    return {
        name: _write_dataset(name, images, output_directory)
        for name, images in {"large": source_images, "small": small, "diverse": diverse}.items()
    }


def _split_into_cells(count: int, area: Cell) -> list[Cell]:
    left, top, width, height = area[0], area[1], area[2] // count, area[3] // count
    return [
        (left + column * width, top + row * height, width, height) for column, row in product(range(count), repeat=2)
    ]


def _build_mosaic(cells: list[Cell], source_images: list[LabelledImage], random: np.random.Generator) -> LabelledImage:
    canvas = np.full((HEIGHT, WIDTH, 3), 114, np.uint8)
    mosaic_boxes = []
    for (left, top, width, height), index in zip(cells, random.permutation(len(source_images)), strict=False):
        image, xyxy = source_images[index]
        zoom = min(width / image.shape[1], height / image.shape[0])
        resized = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)[:height, :width]
        canvas[top:, left:][: resized.shape[0], : resized.shape[1]] = resized
        mosaic_boxes.append(xyxy * zoom + (left, top, left, top))
    return canvas, np.vstack(mosaic_boxes)


def _write_dataset(name: str, images: Iterable[LabelledImage], output_directory: Path) -> Dataset:
    samples = []
    for number, (image, xyxy) in enumerate(images, 1):
        path = output_directory / f"{name}_{number}.jpg"
        write_image(path, image)
        samples.append(Sample(path.name, Detections(xyxy), None, image.shape[1::-1], path, partial(read_image, path)))
    return Dataset(samples, ("person",))
