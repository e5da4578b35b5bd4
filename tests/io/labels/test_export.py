"""What is written reads back the same, and follows each format's conventions."""

import json
import os
import signal
import subprocess
import sys
from configparser import ConfigParser
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset, load_splits, save_dataset
from tests.label_files import STILL_SETS, encode_image, get_boxes, write
from tests.media import decode_index, encode
from tests.sources import ROOT

FORMATS = ["coco", "yolo", "voc", "mot", "cvat"]
NAMES = ("unused", 'hi-vis <"gilet"> & é', "no")


def create_random_labels(rng):
    count = rng.integers(0, 4)
    corner, ids = rng.uniform(10, 50, (count, 2)), np.sort(rng.choice(5, count, replace=False))
    xyxy = np.hstack([corner, corner + rng.uniform(0.2, 50, (count, 2))])
    return Detections(xyxy, class_id=1 + ids % 2, tracker_id=ids + 1, ignore=rng.random(count) < 0.3)


def create_frames(numbers, size=(160, 120)):
    rng = np.random.default_rng(0)
    return Dataset([Sample(f"frame {n}", create_random_labels(rng), n, size) for n in numbers], NAMES)


def assert_same_labels(read, written, format):
    assert (read.class_names, len(read)) == (written.class_names, len(written))
    for after, before in zip(read, written, strict=True):
        expected = before.labels[~before.labels.column("ignore")] if format == "yolo" else before.labels
        np.testing.assert_allclose(after.labels.xyxy, expected.xyxy, atol=2e-3)
        for column in ("class_id",) if format == "yolo" else ("class_id", "tracker_id", "ignore"):
            np.testing.assert_array_equal(after.labels.column(column), expected.column(column))


@pytest.mark.parametrize("numbers", [range(1, 21), range(3, 40, 4), [2, 3, 9, 30]], ids=["all", "step", "uneven"])
@pytest.mark.parametrize("format", ["coco", "voc", "mot", "cvat"])
def test_frames_round_trip_without_pixels(format, numbers, tmp_path):
    data = create_frames(numbers)
    read = load_dataset(save_dataset(data, tmp_path / "out", format))
    assert_same_labels(read, data, format)
    assert {sample.size for sample in read} == {(160, 120)}
    if format != "voc":
        assert [sample.frame for sample in read] == list(numbers)


@pytest.mark.parametrize("format", FORMATS)
def test_frames_keep_their_pixels(format, tmp_path):
    encode(tmp_path / "clip.mp4", 10)
    labels = save_dataset(create_frames([2, 3, 9]), tmp_path / "labels", "mot")
    data = load_dataset(tmp_path / "clip.mp4", labels)
    read = load_dataset(save_dataset(data, tmp_path / "out", format))
    assert_same_labels(read, data, format)
    assert [decode_index(image) for _, image in read.images()] == [1, 2, 8]


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "cvat"])
def test_images_round_trip_with_their_splits_and_distinct_files(format, tmp_path):
    def create_split(levels):
        rng = np.random.default_rng(levels)
        images = [np.full((100, 120, 3), level, np.uint8) for level in levels]
        names = ["../../a.png", "C:\\photos\\A.png", "a.png"]
        pairs = zip(names, images, strict=False)
        return Dataset([Sample(name, create_random_labels(rng), read=image.copy) for name, image in pairs], NAMES)

    splits = {"train": create_split([10, 20, 30]), "val": create_split([40, 50]), "": create_split([60])}
    read = load_splits(save_dataset(splits, tmp_path / "out", format))
    assert list(read) == list(splits)
    for name, data in splits.items():
        assert_same_labels(read[name], data, format)
        assert [image[0, 0, 0] for _, image in read[name].images()] == [sample.read()[0, 0, 0] for sample in data]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_each_format_is_written_by_its_own_convention(tmp_path):
    data = Dataset([Sample("frame 3", Detections([[10, 20, 50, 80]], tracker_id=[7]), 3, (200, 100))], ("worker",))
    outputs = {format: save_dataset(data, tmp_path / format, format) for format in FORMATS}
    assert (outputs["mot"] / "gt/gt.txt").read_text() == "3,7,11,21,40,60,1,1,1\n"
    assert np.loadtxt(outputs["yolo"] / "labels/000003.txt").tolist() == [0, 0.15, 0.5, 0.2, 0.6]
    assert yaml.safe_load((outputs["yolo"] / "data.yaml").read_text())["names"] == {0: "worker"}
    (annotation,) = json.loads((outputs["coco"] / "annotations/instances_default.json").read_text())["annotations"]
    assert (annotation["id"], annotation["bbox"], annotation["area"]) == (1, [10, 20, 40, 60], 2400)
    corners = ElementTree.parse(outputs["voc"] / "Annotations/000003.xml").find("object/bndbox")
    assert [int(corner.text) for corner in corners] == [11, 21, 50, 80]
    box = ElementTree.parse(outputs["cvat"] / "annotations.xml").find("track[@id='7']/box")
    assert [float(box.get(name)) for name in ("frame", "xtl", "ytl", "xbr", "ybr")] == [2, 10, 20, 50, 80]


@pytest.mark.parametrize(("format", "name"), [("coco", "a.json"), ("cvat", "a.xml"), ("mot", "a.txt"), ("voc", "a")])
def test_confidences_are_kept(format, name, tmp_path):
    data = Dataset([Sample("a.jpg", Detections([[1, 2, 3, 4], [5, 6, 7, 8]], [0.25, 1]))])
    assert load_dataset(save_dataset(data, tmp_path / name, format))[0].labels == data[0].labels


def test_what_a_format_cannot_hold_is_logged(tmp_path, caplog):
    labels = Detections([[-20, 0, 20, 50], [300, 0, 320, 50], [0, 0, 9, 9]], ignore=[0, 0, 1])
    data = Dataset([Sample("a.jpg", labels, size=(200, 100)), Sample("b.jpg", Detections())], ("worker",))
    assert np.loadtxt(save_dataset(data, tmp_path / "y", "yolo") / "labels/a.txt").tolist() == [0, 0.05, 0.25, 0.1, 0.5]
    save_dataset(data, tmp_path / "gt.txt", "mot")
    for words in ("no ignore flag", "are clipped", "no area inside", "1 = worker", "frames are empty"):
        assert words in caplog.text


def test_a_sequence_never_gets_only_some_of_its_frames(tmp_path, caplog):
    (write(tmp_path / "set", STILL_SETS["coco"]) / "a.jpg").unlink()
    read = load_dataset(save_dataset(load_dataset(tmp_path / "set"), tmp_path / "out", "mot"))
    assert (len(read), read.video) == (3, None)
    assert "needs every frame" in caplog.text


def test_an_unknown_size_is_rejected_only_where_it_is_needed(tmp_path):
    data = load_dataset(write(tmp_path / "set", STILL_SETS["csv"]))
    assert get_boxes(load_dataset(save_dataset(data, tmp_path / "with", "yolo"))) == get_boxes(data)
    bare = replace(data, samples=[replace(sample, path=None, read=None) for sample in data])
    assert load_dataset(save_dataset(bare, tmp_path / "voc", "voc"))[0].size is None
    with pytest.raises(InputError, match=r"size of a\.jpg"):
        save_dataset(bare, tmp_path / "without", "yolo")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["set", "voc", "with"]


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("full", "voc", "not an empty directory"),
        ("a.json", "yolo", "yolo needs a directory"),
        ("a.txt", "coco", r"or a \.json file"),
        ("missing/out", "coco", "does not exist"),
        ("out", "kitti", "choose one of"),
    ],
)
def test_bad_outputs_are_rejected_and_nothing_is_lost(name, format, message, tmp_path):
    write(tmp_path, {"full/keep.txt": "mine"})
    with pytest.raises(InputError, match=message):
        save_dataset(create_frames([1]), tmp_path / name, format)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["full", "keep.txt"]


def create_image_set(size=(120, 100), name="a.png"):
    image = np.full((*size[::-1], 3), 200, np.uint8)
    return Dataset([Sample(name, Detections([[10, 20, 50, 80]]), read=image.copy)], ("worker",))


@pytest.mark.parametrize("fps", [29.97, 25, None])
def test_seqinfo_has_the_seven_standard_entries_and_keeps_the_exact_frame_rate(fps, tmp_path):
    info = f"[Sequence]\nseqLength=40\nemptyFrames=2\nimWidth=160\nimHeight=120\nframeRate={fps or ''}"
    write(tmp_path / "set", {"gt.txt": "1,0,11,21,30,40,1,20,1\n3,1,11,21,30,40,1,20,1", "seqinfo.ini": info})
    output = save_dataset(load_dataset(tmp_path / "set"), tmp_path / "out", "mot")
    text = (output / "seqinfo.ini").read_text()
    entries = dict(line.split("=") for line in text.splitlines() if "=" in line)
    assert list(entries) == ["name", "imDir", "frameRate", "seqLength", "imWidth", "imHeight", "imExt"]
    assert (int(entries["frameRate"]), int(entries["seqLength"])) == (round(fps or 25), 40)
    parser = ConfigParser()
    parser.read_string(text)
    assert parser["Sequence"]["emptyFrames"] == "2"
    assert np.loadtxt(output / "gt/gt.txt", delimiter=",")[:, [1, 7]].tolist() == [[1, 1], [2, 1]]  # ids and classes
    data = load_dataset(output)
    assert (data.metadata.fps, data.class_names, [len(sample.labels) for sample in data]) == (fps, ("20",), [1, 0, 1])


def test_sequence_length_is_that_of_the_video(tmp_path):
    encode(tmp_path / "clip.mp4", 10)
    data = load_dataset(tmp_path / "clip.mp4", save_dataset(create_frames([2, 3]), tmp_path / "labels", "mot"))
    assert "seqLength=10\n" in (save_dataset(data, tmp_path / "out", "mot") / "seqinfo.ini").read_text()


def test_mot_splits_are_separate_sequences(tmp_path):
    splits = {"train": create_image_set(), "val": create_image_set((60, 90))}
    save_dataset(splits, tmp_path / "out", "mot")
    assert load_dataset(tmp_path / "out/val").video.size == (60, 90)
    assert load_dataset(tmp_path / "out", split="train").video.size == (120, 100)
    with pytest.raises(InputError, match="has no splits; pass --split"):
        save_dataset(splits, tmp_path / "gt.txt", "mot")


@pytest.mark.parametrize("split", ["val", "test"])
def test_yolo_config_has_train_and_val_without_training_on_held_out_images(split, tmp_path):
    output = save_dataset({split: create_image_set()}, tmp_path / "out", "yolo")
    config = yaml.safe_load((output / "data.yaml").read_text())
    assert (list((output / config["train"]).iterdir()), config["val"]) == ([], f"images/{split}")
    assert list(load_splits(output)) == [split]


def test_directories_have_the_files_that_importers_require(tmp_path):
    splits = {"train": create_image_set(), "val": create_image_set(name="b.png")}
    coco, voc, cvat = (save_dataset(splits, tmp_path / format, format) for format in ("coco", "voc", "cvat"))
    assert (coco / "annotations/instances_val.json").is_file()
    assert (coco / "images/val/b.png").is_file()
    assert (voc / "labelmap.txt").read_text() == "background:::\nworker:::\n"
    subsets = ElementTree.parse(cvat / "annotations.xml").iterfind("meta/project/tasks/task/subset")
    assert [subset.text for subset in subsets] == ["train", "val"]


def test_image_types_that_importers_skip_are_converted(tmp_path):
    files = {"a.ppm": encode_image(".ppm"), "b.jfif": encode_image(".jpg"), "a.txt": "0 0.5 0.5 0.2 0.2"}
    output = save_dataset(load_dataset(write(tmp_path / "set", files)), tmp_path / "out", "yolo")
    assert sorted(path.name for path in (output / "images").iterdir()) == ["a.png", "b.jpg"]
    assert (output / "images/a.png").read_bytes().startswith(b"\x89PNG")
    assert (output / "images/b.jpg").read_bytes() == files["b.jfif"]


def test_yolo_erases_ignore_regions_but_not_the_objects_in_them(tmp_path):
    data = create_image_set()
    labels = Detections([[10, 20, 50, 80], [40, 0, 100, 50]], ignore=[False, True])
    output = save_dataset(replace(data, samples=[replace(data[0], labels=labels)]), tmp_path / "out", "yolo")
    image = load_dataset(output)[0].read()
    assert image[[10, 30, 90], [60, 45, 110], 0].tolist() == [114, 200, 200]


def test_coco_ids_are_kept(tmp_path):
    output = save_dataset(load_dataset(write(tmp_path / "set", STILL_SETS["coco"])), tmp_path / "a.json", "coco")
    document = json.loads(output.read_text())
    assert [[entry["id"] for entry in document[key]] for key in ("images", "categories")] == [[0, 1, 2], [1, 7]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_mostly_empty_set_keeps_its_empty_images(format, tmp_path):
    image = np.zeros((100, 120, 3), np.uint8)
    empty = [Sample(f"{number}.png", Detections(), read=image.copy) for number in range(8)]
    data = Dataset([*create_image_set(), *empty], ("worker",))
    assert len(load_dataset(save_dataset(data, tmp_path / "out", format))) == 9


def test_cvat_video_keeps_boxes_without_ids(tmp_path):
    samples = [
        Sample(f"frame {n}", Detections([[n, 2, 30, 40]], tracker_id=[i]), n) for n, i in ((1, -1), (2, 4), (9, -1))
    ]
    data = load_dataset(save_dataset(Dataset(samples), tmp_path / "a.xml", "cvat"))
    assert [(sample.frame, sample.labels) for sample in data] == [(sample.frame, sample.labels) for sample in samples]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_export_does_not_block_the_rerun(exists, tmp_path):
    output = tmp_path / "out"
    if exists:
        output.mkdir()
    script = (
        "import os, sys, sitecascade as sc\n"
        "sample = sc.Sample('a.png', sc.Detections(), size=(9, 9), read=lambda: os.kill(os.getpid(), 9))\n"
        "sc.save_dataset(sc.Dataset([sample]), sys.argv[1], 'voc')"
    )
    process = subprocess.run([sys.executable, "-c", script, output], env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert process.returncode == -signal.SIGKILL
    assert list(tmp_path.rglob(".*"))
    assert len(load_dataset(save_dataset(create_image_set(), output, "voc"))) == 1
    assert not list(tmp_path.rglob(".*"))
