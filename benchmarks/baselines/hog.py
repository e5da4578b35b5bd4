"""dlib's HOG + SVM as a peer: one template for one class, trained with horizontal flips."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support.common import install_conda_peer, run_peer
from benchmarks.support.datasets import Unavailable, get_cached_directory
from sitecascade.core import boxes

# dlib rejects a box that has no window with an IoU of 0.5, which affects small and narrow boxes.
_MIN_AREA_FRACTION = 0.55
_MIN_ASPECT = 0.5


@dataclass(frozen=True)
class HogDetector:
    """A window of `window_area` pixels and an SVM with C = `cost`, on images resized by `zoom`."""

    window_area: int
    cost: float = 5.0
    zoom: float = 1.0
    timeout_seconds: float = 300.0
    model_path: Path | None = None
    aspect: float = 1.0

    def train_model(self, data: sc.Dataset, output_directory: Path) -> float:
        """Write `output_directory/hog.svm`, and return dlib's training time in seconds."""
        with self._write_images(data) as paths:
            label_path = Path(paths[0]).with_name("labels.xml")
            ElementTree.ElementTree(self._build_labels(data, paths)).write(label_path)
            return _call_peer(
                "train_model",
                label_path=str(label_path),
                model_path=str(output_directory / "hog.svm"),
                window_area=self.window_area,
                cost=self.cost,
                timeout_seconds=self.timeout_seconds,
            )

    def load_or_train(self, data: sc.Dataset, name: str) -> Self:
        """Return a copy that is trained on `data`; the model is cached under `name`."""
        key = f"hog/{name}-{len(data)}-{self.window_area}-{self.cost:g}-{self.zoom:.2f}-{self.timeout_seconds:g}"
        directory = get_cached_directory(key, lambda output_directory: self.train_model(data, output_directory))
        return replace(self, model_path=directory / "hog.svm", aspect=_compute_median_aspect(data))

    def predict(self, data: sc.Dataset) -> sc.Dataset:
        """Return the detections, corrected to the labels' aspect ratio, which dlib's whole cells only approximate."""
        with self._write_images(data) as paths:
            results = _call_peer("detect_objects", model_path=str(self.model_path), image_paths=paths)
        samples = []
        for sample, rows in zip(data, results, strict=True):
            table = np.reshape(rows, (-1, 5))
            xyxy = table[:, :4] / self.zoom
            xyxy = boxes.from_centres(boxes.get_centres(xyxy), boxes.get_sizes(xyxy)[:, 1:] * (self.aspect, 1))
            samples.append(replace(sample, labels=sc.Detections(xyxy, 1 / (1 + np.exp(-table[:, 4])))))
        return replace(data, samples=samples)

    def time_detection(self, data: sc.Dataset, repeats: int) -> float:
        """Return the seconds per image of `data`."""
        with self._write_images(data) as paths:
            return _call_peer("time_detection", model_path=str(self.model_path), image_paths=paths, repeats=repeats)

    @contextmanager
    def _write_images(self, data: sc.Dataset) -> Iterator[list[str]]:
        with tempfile.TemporaryDirectory() as directory:
            paths = [f"{directory}/{number}.bmp" for number in range(len(data))]
            for path, (_, image) in zip(paths, data.images(), strict=True):
                cv2.imwrite(path, cv2.resize(image, None, fx=self.zoom, fy=self.zoom))
            yield paths

    def _build_labels(self, data: sc.Dataset, paths: list[str]) -> ElementTree.Element:
        """Return dlib's XML, with one aspect ratio for all boxes and those too small for the window ignored."""
        aspect = _compute_median_aspect(data)
        unit_size = np.array([max(aspect, _MIN_ASPECT), 1]) / aspect**0.5
        root = ElementTree.Element("dataset")
        images = ElementTree.SubElement(root, "images")
        for sample, path in zip(data, paths, strict=True):
            image = ElementTree.SubElement(images, "image", file=path)
            xyxy = sample.labels.xyxy * self.zoom
            xyxy = boxes.from_centres(boxes.get_centres(xyxy), np.sqrt(boxes.compute_areas(xyxy))[:, None] * unit_size)
            is_too_small = boxes.compute_areas(xyxy) < _MIN_AREA_FRACTION * self.window_area
            is_ignored = sample.labels.column("ignore") | is_too_small
            for box, ignore in zip(boxes.to_xywh(xyxy).round().astype(int), is_ignored, strict=True):
                attributes = dict(zip(("left", "top", "width", "height"), map(str, box), strict=True))
                ElementTree.SubElement(image, "box", attributes, ignore=str(int(ignore)))
        return root


PETS_HOG = HogDetector(32 * 64)


def _compute_median_aspect(data: sc.Dataset) -> float:
    widths, heights = boxes.get_sizes(np.vstack([sample.labels.xyxy for sample in data])).T
    return float(np.median(widths / heights))


def _call_peer(function_name: str, **arguments: object) -> Any:
    bin_directory = install_conda_peer("dlib", "python=3.12", "dlib", "numpy")
    if bin_directory is None:
        raise Unavailable("dlib cannot be installed")
    with tempfile.TemporaryDirectory() as directory:
        job_path = Path(directory, "job.json")
        job_path.write_text(json.dumps({"function": function_name, **arguments}))
        return run_peer(bin_directory / "python", "benchmarks.baselines.hog_peer", job_path)
