"""Train the networks that the other neural benchmarks score, and print the cost of each.

Each network is trained once, into the models directory, and resumes from its checkpoint if it was interrupted. Budgets
are in steps, so that they do not depend on the machine.
"""

import argparse
import json
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.support.common import PEERS, create_argument_parser, print_table
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector
from sitecascade.io.datasets import load_dataset
from sitecascade.neural.detector import NeuralDetector
from sitecascade.synth.site import SyntheticSite

NWPU_CLASSES = ("airplane", "storage_tank", "ship", "vehicle")


def load_nwpu(data: Path, split: str = "train") -> Dataset:
    """Load the four classes that have enough objects in the subset."""
    return load_dataset(data / "nwpu-vhr10" / f"instances_{split}2017.json").with_classes(NWPU_CLASSES)


def load_pets(data: Path, first: int = 1, last: int = 265, every: int = 10) -> Dataset:
    """Load a frame range; by default the 27 training frames."""
    return load_dataset(data / "pets", fps=7).between(first, last).every(every)


def load_vehicles(data: Path, split: str = "train") -> Dataset:
    """Load one of construction-vehicles' own splits."""
    return load_dataset(data / "construction-vehicles", split=split)


def load_site_clip(models: Path, scene: str, seed: int) -> Dataset:
    """Load twelve seconds of the synthetic site, as compressed video."""
    directory = models / f"site-{scene}-{seed}"
    if not (directory / "gt.txt").exists():
        SyntheticSite(scene, seed=seed).write(directory)
    return load_dataset(directory)


def load_site_training_sets(models: Path) -> list[Dataset]:
    """Load every tenth frame of two scenes, as in the worker paper."""
    return [load_site_clip(models, scene, 0).every(10) for scene in ("paved", "gravel")]


def to_image_dataset(data: Dataset) -> Dataset:
    """Return the labelled frames as independent images, so that a network skips the frames between them."""
    return Dataset([replace(sample, frame=None, read=image.copy) for sample, image in data.images()], data.class_names)


_SETS: dict[str, Callable[[Path, Path], tuple[Dataset | list[Dataset], Dataset | None]]] = {
    "nwpu": lambda data, _: (load_nwpu(data), None),
    "pets": lambda data, _: (load_pets(data), load_pets(data, 266, 530)),
    "site": lambda _, models: (load_site_training_sets(models), load_site_clip(models, "paved", 1).every(10)),
    "vehicles": lambda data, _: (load_vehicles(data), load_vehicles(data, "val")),
}
RUNS: dict[str, dict[str, Any]] = {
    "nwpu-ssd512-vgg16": {"steps": 250, "overhead": True},
    "nwpu-fssd512-vgg16": {"steps": 250, "overhead": True},
    "pets-yolov3-darknet53": {"steps": 160, "weights": None},
    "nwpu-fssd512-resnet18": {"steps": 1000, "overhead": True, "tiles": "3x2"},
    "nwpu-ssd512-resnet18": {"steps": 1000, "overhead": True, "tiles": "3x2"},
    "pets-yolov3-resnet18": {"steps": 600},
    "site-yolov3-resnet18": {"steps": 600, "overhead": True},
    "vehicles-fssd512-resnet18": {"steps": 150},
}


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser for the data directory and the directory of trained networks."""
    parser = create_argument_parser(description)
    parser.add_argument("--models", type=Path, default=PEERS / "networks", help="where trained networks are kept")
    return parser


def get_trained_network(name: str, data: Path, models: Path) -> NeuralDetector:
    """Load the network of one of `RUNS`, training it first if necessary."""
    path, checkpoint = models / f"{name}.pt", models / f"{name}.checkpoint.pt"
    if not path.exists():
        models.mkdir(parents=True, exist_ok=True)
        set_name, arch, backbone = name.split("-")
        training, validation = _SETS[set_name](data, models)
        detector = NeuralDetector(arch, backbone, **RUNS[name])
        resume = checkpoint.exists()
        start = time.process_time()
        detector.fit(training, validation, checkpoint=checkpoint, resume=resume).save(path)
        minutes = None if resume else round((time.process_time() - start) / 60, 1)
        path.with_suffix(".json").write_text(json.dumps([detector.history_[-1]["images"], minutes]))
        checkpoint.unlink()
    return NeuralDetector.load(path)


def format_training_cost(name: str, models: Path) -> list[str | None]:
    """Return the crop count and CPU minutes of a finished run, as table cells. A resumed run's minutes are unknown."""
    crops, minutes = json.loads((models / f"{name}.json").read_text())
    return [f"{crops:,}", minutes and f"{minutes:.1f}"]


@dataclass(frozen=True)
class CachingDetector:
    """A detector that caches its detections by image, since the compared methods have most calls in common."""

    detector: Detector
    class_names_: tuple[str, ...]
    min_confidence_: float
    input_size_: tuple[int, int]
    object_size_range_: tuple[float, float] | None
    cache: dict[tuple[int, ...], Detections] = field(default_factory=dict)
    calls: list[None] = field(default_factory=list)

    @classmethod
    def from_detector(cls, detector: Any) -> CachingDetector:
        return cls(
            detector.with_min_confidence(0),
            detector.class_names_,
            detector.min_confidence_,
            detector.input_size_,
            detector.object_size_range_,
        )

    def with_min_confidence(self, min_confidence: float) -> CachingDetector:
        return replace(self, min_confidence_=min_confidence)

    def __call__(self, image: np.ndarray) -> Detections:
        self.calls.append(None)
        key = (*image.shape, zlib.crc32(np.ascontiguousarray(image)))
        if key not in self.cache:
            self.cache[key] = self.detector(image)
        detections = self.cache[key]
        return detections[detections.confidence >= self.min_confidence_]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS), metavar="NAME")
    options = parser.parse_args()
    rows = []
    for name in options.runs:
        last = get_trained_network(name, options.data, options.models).history_[-1]
        rows.append(
            [name, last["step"], *format_training_cost(name, options.models), last["loss"], last["validation_loss"]]
        )
    print_table(["run", "steps", "crops", "CPU minutes", "loss", "validation loss"], rows)


if __name__ == "__main__":
    main()
