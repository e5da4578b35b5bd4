"""Do real exports read as they should, and how fast are the readers and writers on small and large sets?"""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.support.common import median_seconds, parse_data_directory, print_table
from sitecascade.core.boxes import from_xywh, to_xywh
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.io.datasets import load_dataset, load_splits, save_dataset
from sitecascade.io.images import write_image
from sitecascade.io.results import open_results

BOXES_PER_IMAGE = 10
SIZE_PIXELS = (1920, 1080)
SINGLE_FILE_FORMATS = {"MOT": ("mot", "gt.txt"), "COCO": ("coco", "set.json"), "CVAT video": ("cvat", "tracks.xml")}


def list_differences(export: Path) -> list[str]:
    """The properties of an export that differ from its `expected.json`."""
    expected, data = json.loads((export / "expected.json").read_text()), load_dataset(export)
    first, boxes = expected["first_box"], Detections.merge(sample.labels for sample in data)
    counts_from = 1 if "0-based" in expected.get("convention", "") else 0
    sample = next(s for s in data if first["image"] in (s.name, s.frame and s.frame - counts_from))
    agrees = {
        "images": len(data) == expected["images"] + expected.get("backgrounds", 0),
        "boxes": len(boxes) == expected["boxes"],
        "first box": np.allclose(sample.labels.xyxy[0], first["xyxy"], atol=0.006, rtol=0),
        "label": first["label"] in (None, data.class_names[sample.labels.class_id[0]]),
        "tracks": len(set(boxes.column("tracker_id")) - {-1}) == expected.get("tracks", 0),
        "ignored": boxes.column("ignore").sum() == expected.get("rows_flagged_ignore", 0),
    }
    return [name for name, same in agrees.items() if not same]


def report_real_sets(directory: Path) -> None:
    exports = sorted((directory / "label-formats").iterdir())
    print_table(
        ["export", "differs in"], [[path.name, ", ".join(list_differences(path)) or "nothing"] for path in exports]
    )
    rows = []
    for name in ("pets", "stanford-drone", "nwpu-vhr10", "construction-safety", "construction-vehicles"):
        splits = ", ".join(f"{split} {len(data)}".strip() for split, data in load_splits(directory / name).items())
        rows.append([name, splits, f"{1000 * median_seconds(partial(load_dataset, directory / name)):.0f}"])
    print_table(["set", "images or frames", "load, ms"], rows)


def create_synthetic_set(boxes: int, as_frames: bool, image: Path | None = None) -> Dataset:
    rng, samples = np.random.default_rng(0), []
    for number in range(1, boxes // BOXES_PER_IMAGE + 1):
        xyxy = from_xywh(rng.uniform((0, 0, 20, 20), (1700, 900, 150, 150), (BOXES_PER_IMAGE, 4)).round(2))
        ids = np.arange(BOXES_PER_IMAGE)
        labels = Detections(xyxy, class_id=ids % 3, tracker_id=ids + 1 if as_frames else None)
        name, frame = (f"frame {number}", number) if as_frames else (f"{number}.jpg", None)
        samples.append(Sample(name, labels, frame, SIZE_PIXELS, image, image and (lambda: np.empty(0))))
    return Dataset(samples, ("1", "2", "3"))


def write_results(data: Dataset, path: Path) -> Path:
    with open_results(path, data.class_names) as results:
        for sample in data:
            results.write(sample.labels, frame=sample.frame, time=sample.frame / 25, size=SIZE_PIXELS)
    return path


def write_labelme(data: Dataset, path: Path) -> Path:
    path.mkdir()
    for sample in data:
        shapes = [{"label": "a", "points": box.reshape(2, 2).tolist()} for box in sample.labels.xyxy]
        (path / sample.name).with_suffix(".json").write_text(json.dumps({"shapes": shapes, "imagePath": sample.name}))
    return path


def write_label_studio(data: Dataset, path: Path) -> Path:
    def create_result(box: list[float]) -> dict:
        value = dict(zip(("x", "y", "width", "height"), box, strict=True), rectanglelabels=["a"])
        return {"original_width": SIZE_PIXELS[0], "original_height": SIZE_PIXELS[1], "value": value}

    percent = [(to_xywh(sample.labels.xyxy) / (SIZE_PIXELS * 2) * 100).tolist() for sample in data]
    tasks = [
        {"data": {"image": sample.name}, "annotations": [{"create_result": list(map(create_result, boxes))}]}
        for sample, boxes in zip(data, percent, strict=True)
    ]
    path.write_text(json.dumps(tasks))
    return path


def write_opencv(data: Dataset, path: Path) -> Path:
    boxes = (" ".join(map(str, to_xywh(sample.labels.xyxy).astype(int).flat)) for sample in data)
    path.write_text("".join(f"{s.name} {BOXES_PER_IMAGE} {row}\n" for s, row in zip(data, boxes, strict=True)))
    return path


def measure_formats(boxes: int, repeats: int, only: tuple[str, ...], scratch: Path) -> list[list[str]]:
    write_image(scratch / "blank.jpg", np.zeros((*SIZE_PIXELS[::-1], 3), np.uint8))
    frames, images = create_synthetic_set(boxes, True), create_synthetic_set(min(boxes, 100_000), False)
    images_with_files = create_synthetic_set(min(boxes, 100_000), False, scratch / "blank.jpg")
    # Name, data, file or directory, writer, and whether that writer is the product's.
    cases: list[tuple[str, Dataset, str, Callable[..., Path], bool]] = [
        *(
            (name, frames, file, partial(save_dataset, format=kind), True)
            for name, (kind, file) in SINGLE_FILE_FORMATS.items()
        ),
        *((f"results {suffix}", frames, f"out{suffix}", write_results, True) for suffix in (".txt", ".csv", ".json")),
        ("CVAT images", images, "images.xml", partial(save_dataset, format="cvat"), True),
        ("VOC", images, "voc", partial(save_dataset, format="voc"), True),
        ("YOLO, with images", images_with_files, "yolo", partial(save_dataset, format="yolo"), True),
        ("LabelMe", images, "labelme", write_labelme, False),
        ("Label Studio", images, "studio.json", write_label_studio, False),
        ("OpenCV", images, "info.dat", write_opencv, False),
    ]
    rows, numbers = [], count()
    for name, data, file, write, is_ours in cases:
        if only and name not in only:
            continue
        written: list[Path] = []

        def write_new_copy(data=data, file=file, write=write, written=written) -> None:
            directory = scratch / str(next(numbers))
            directory.mkdir()
            written.append(write(data, directory / file))

        writing = median_seconds(write_new_copy, repeats)
        reading = median_seconds(partial(load_dataset, written[-1]), repeats)
        total = len(data) * BOXES_PER_IMAGE
        rows.append([name, f"{total:,}", f"{1000 * reading:,.0f}", f"{1000 * writing:,.0f}" if is_ours else "-"])
        for path in written:
            shutil.rmtree(path.parent)
    return rows


def main() -> None:
    logging.disable(logging.WARNING)
    report_real_sets(parse_data_directory(__doc__))
    for boxes, repeats, only in ((1000, 5, ()), (100_000, 1, ()), (1_000_000, 1, ("MOT", "results .txt"))):
        with tempfile.TemporaryDirectory() as scratch:
            rows = measure_formats(boxes, repeats, only, Path(scratch))
        print_table(["format", "boxes", "read, ms", "write, ms"], rows)


if __name__ == "__main__":
    main()
