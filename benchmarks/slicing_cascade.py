"""Accuracy, CPU time and memory of slicing around a cascade, which already scans every scale at full resolution."""

import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support.common import parse_data_directory, pin_to_cores, print_table
from sitecascade.core.detector import Detector


def build_methods(cascade: Detector) -> dict[str, Detector]:
    return {
        "no slicing": cascade,
        "3x2 and the whole image": sc.SlicedDetector(cascade),
        "3x2 alone": sc.SlicedDetector(cascade, whole_image=False),
        "two passes": sc.TwoPassDetector(cascade),
    }


def load_splits(data: Path) -> Iterator[tuple[sc.Dataset, sc.Dataset]]:
    nwpu = data / "nwpu-vhr10"
    train, test = (sc.load_dataset(nwpu / f"instances_{part}2017.json") for part in ("train", "val"))
    yield train.with_classes(["airplane"]), test.with_classes(["airplane"])
    pets = sc.load_dataset(data / "pets/video.avi", labels=data / "pets/gt.txt", fps=7)
    yield (
        pets.between(1, 265).every(10),
        sc.slice_dataset(pets.between(531, 795).every(5), "1x1"),
    )  # as independent images


def measure_cpu_seconds(detector: Detector, test: sc.Dataset) -> float:
    """Time one run at the operating point."""
    images = [image for _, image in test.images()]
    with pin_to_cores():
        start = time.process_time()
        for image in images:
            detector(image)
        return time.process_time() - start


def measure_peak_megabytes(detector: Detector, image: np.ndarray) -> str:
    tracemalloc.start()
    detector(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f}"


def main() -> None:
    data = parse_data_directory(__doc__)
    cv2.setNumThreads(1)
    rows: dict[str, list[object]] = {}
    for train, test in load_splits(data):
        cascade = sc.CascadeDetector(random_state=0, n_jobs=1).fit(train)
        seconds = {}
        for name, detector in build_methods(cascade).items():
            ap50 = sc.evaluate(detector, test).ap50
            seconds[name] = measure_cpu_seconds(detector, test[:20])
            rows.setdefault(name, []).extend([ap50, f"{seconds[name] / seconds['no slicing']:.1f}x"])
            if test.class_names == ("airplane",):
                rows[name].append(measure_peak_megabytes(detector, np.tile(test[0].read(), (4, 4, 1))))
    header = ["cascade", "NWPU airplanes: AP50", "CPU time", "peak MB, 4x4 mosaic", "PETS frames: AP50", "CPU time"]
    print_table(header, [[name, *cells] for name, cells in rows.items()])


if __name__ == "__main__":
    main()
