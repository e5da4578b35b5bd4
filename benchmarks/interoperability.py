"""Do Datumaro, Ultralytics, pycocotools and TrackEval read what `convert`, `sample` and `detect` write?

The inputs are synthetic. Each tool is installed into an environment of its own. Exits with 1 if a result differs.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.support.common import peer_python, print_table, run_peer
from sitecascade.cli import main as run_cli

REQUIREMENTS = {
    "datumaro": ("datumaro==1.13.15",),
    "metrics": ("pycocotools==2.0.11", "trackeval==1.3.0"),
    "ultralytics": ("ultralytics==8.4.190",),
}
DATUMARO_FORMATS = {"coco": "coco_instances", "voc": "voc", "cvat": "cvat", "mot": "mot_seq"}
FRAME_COUNT = 30
LABELLED_FRAMES = [*range(3, 12), *range(16, 26)]


class Check(NamedTuple):
    """A function of `interoperability_peers` with its arguments, and the value that it must return."""

    environment: str
    description: str
    call: list[object]
    expected: float


def draw_image(left: int | None) -> np.ndarray:
    image = np.zeros((120, 160, 3), np.uint8)
    if left is not None:
        image[40:80, left : left + 20] = 255
    return image


def detect_white_box(image: np.ndarray) -> sc.Detections:
    x, y, width, height = cv2.boundingRect((image[..., 0] > 128).astype(np.uint8))
    return sc.Detections([[x, y, x + width, y + height]] if width else ())


def run_command(*arguments: object) -> None:
    """Run a command, with `detect_white_box` in place of any model file."""
    with mock.patch("sitecascade.cli.models.load_detector", return_value=detect_white_box):
        if run_cli(list(map(str, arguments))) != 0:
            sys.exit(f"sitecascade {arguments[0]} failed")


def write_inputs(root: Path) -> None:
    """A 29.97 fps video with track 0 and empty frames, and a COCO set with splits, unusual ids and image types."""
    with sc.VideoWriter(root / "site.mp4", 29.97) as writer:
        for frame in range(1, FRAME_COUNT + 1):
            writer.write(draw_image(2 * frame if frame in LABELLED_FRAMES else None))
    (root / "gt.txt").write_text("".join(f"{frame},0,{2 * frame + 1},41,20,40,1\n" for frame in LABELLED_FRAMES))
    (root / "model.npz").touch()
    (root / "set").mkdir()
    for split, names in {"train": ["a.jpg", "b.pgm", "c.jfif"], "val": ["d.png", "e.png"]}.items():
        images = []
        annotations = []
        for index, name in enumerate(names):
            suffix = Path(name).suffix.replace("jfif", "jpg")
            (root / "set" / name).write_bytes(cv2.imencode(suffix, draw_image(32 * index)[..., 0])[1].tobytes())
            images.append({"id": 10 * index, "file_name": name, "width": 160, "height": 120})
            box = {"bbox": [32 * index, 40, 20, 40], "area": 800, "iscrowd": 0}
            annotations.append({"id": index + 1, "image_id": 10 * index, "category_id": 7} | box)
        document = {
            "info": {},
            "images": images,
            "annotations": annotations,
            "categories": [{"id": 7, "name": "object"}],
        }
        (root / "set" / f"{split}.json").write_text(json.dumps(document))


def create_box_count_checks(root: Path) -> list[Check]:
    video = [root / "site.mp4", "--labels", root / "gt.txt"]
    sampling = ["sample", root / "site.mp4", "-n", 3, "--frames", "16-25", "--model", root / "model.npz"]
    commands = {
        "convert, splits": (["convert", root / "set"], 5),
        "convert --split val": (["convert", root / "set", "--split", "val"], 2),
        "convert, video": (["convert", *video], len(LABELLED_FRAMES)),
        "convert, no video": (["convert", root / "gt.txt"], len(LABELLED_FRAMES)),
        "sample": (sampling, 3),
    }
    checks = []
    for index, (name, (arguments, box_count)) in enumerate(commands.items()):
        for format in ("coco", "voc", "cvat", "mot", "yolo"):
            if (name, format) in (("sample", "mot"), ("convert, no video", "yolo")):
                continue
            output = root / f"{format}{index}"
            run_command(*arguments, "--to", format, "-o", output)
            description = f"{name}, {format}"
            if format == "yolo":
                checks.append(Check("ultralytics", description, ["count_ultralytics_boxes", output], box_count))
                continue
            if (name, format) == ("convert, splits", "mot"):  # one sequence per split
                output = output / "train"
            call = ["count_datumaro_boxes", output, DATUMARO_FORMATS[format]]
            checks.append(Check("datumaro", description, call, 3 if output.name == "train" else box_count))
            if format == "coco":
                checks.append(Check("metrics", description, ["count_pycocotools_boxes", output], box_count))
    return checks


def create_score_checks(root: Path) -> list[Check]:
    truth = root / "set/train.json"
    run_command("detect", root / "model.npz", truth, "-o", root / "results.json")
    checks = [Check("metrics", "detect, COCO results", ["compute_pycocotools_ap50", truth, root / "results.json"], 1)]
    # The tracks have a false positive in every empty frame, which both scorers must count.
    tracks = root / "trackers/ours/data/sequence.txt"
    tracks.parent.mkdir(parents=True)
    tracks.write_text("".join(f"{n},1,{2 * n + 1},41,20,40,1,-1,-1,-1\n" for n in range(1, FRAME_COUNT + 1)))
    sequence = root / "sequence"
    run_command(
        "convert", root / "site.mp4", "--labels", root / "gt.txt", "--all-frames", "--to", "mot", "-o", sequence
    )
    scores = sc.score(sc.load_labels(sequence, results=False), sc.load_labels(tracks, results=True))
    call = ["compute_trackeval_mota", sequence, tracks]
    return [*checks, Check("metrics", "convert, mot; expected is our MOTA", call, scores.tracking.mota)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=REQUIREMENTS, default=list(REQUIREMENTS))
    environments = parser.parse_args().only
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": directory}
        write_inputs(root)
        # Ultralytics fetches this font for its plots unless the file exists.
        (root / "Ultralytics").mkdir()
        (root / "Ultralytics/Arial.ttf").touch()
        all_checks = create_box_count_checks(root) + create_score_checks(root)
        for environment in environments:
            if python := peer_python(environment, *REQUIREMENTS[environment]):
                checks = [check for check in all_checks if check.environment == environment]
                calls = json.dumps([check.call for check in checks], default=str)
                results = run_peer(python, "benchmarks.baselines.interoperability_peers", calls)
                for check, actual in zip(checks, results, strict=True):
                    agrees = not isinstance(actual, str) and math.isclose(actual, check.expected)
                    rows.append([check.description, check.call[0], check.expected, actual, "yes" if agrees else "NO"])
    print_table(["output", "check", "expected", "actual", "agrees"], rows)
    sys.exit(any(row[-1] != "yes" for row in rows))


if __name__ == "__main__":
    main()
