"""`sitecascade convert`, and `inspect` on data sets."""

import json

import pytest
from PIL import Image

from sitecascade.cli import main
from sitecascade.io.datasets import load_dataset, load_splits
from tests.label_files import BOXES, STILL_SETS, VIDEO_SETS, create_coco_document, get_boxes, write


def run_convert(source, output, *flags):
    return main(["convert", str(source), "-o", str(output), *flags])


def test_a_set_survives_a_chain_of_formats_with_its_splits(tmp_path):
    lists = {"ImageSets/Main/train.txt": "a\nc\n", "ImageSets/Main/val.txt": "b\n"}
    source = write(tmp_path / "set", STILL_SETS["voc"] | lists)
    for format in ("coco", "yolo", "cvat", "voc"):
        assert run_convert(source, source := tmp_path / format, "--to", format) == 0
    assert get_boxes(load_dataset(source)) == BOXES
    assert {name: [s.path.name for s in data] for name, data in load_splits(source).items()} == {
        "train": ["a.jpg", "c.jpg"],
        "val": ["b.jpg"],
    }
    assert run_convert(source, tmp_path / "val", "--to", "coco", "--split", "val", "--no-images") == 0
    assert [path.name for path in (tmp_path / "val").rglob("*.*")] == ["instances_val.json"]


def test_frames_and_classes_can_be_selected(tmp_path):
    source = write(tmp_path / "set", VIDEO_SETS["mot"])
    assert run_convert(source, tmp_path / "a.xml", "--to", "cvat", "--frames", "1-2", "--classes", "truck") == 0
    assert get_boxes(load_dataset(tmp_path / "a.xml")) == {1: [("truck", 100, 10, 180, 60)], 2: []}


@pytest.mark.parametrize("output", ["tiles", "tiles.json"])
def test_tiles_come_with_their_pixels(output, tmp_path):
    assert (
        run_convert(write(tmp_path / "set", STILL_SETS["coco"]), tmp_path / output, "--to", "coco", "--tiles", "2x1")
        == 0
    )
    tiles = load_dataset(tmp_path / output)
    assert [len(sample.labels) for sample in tiles] == [2, 1, 1, 0, 0, 0]
    assert tiles[0].labels.ignore.tolist() == [False, True]
    assert all(100 <= image.shape[1] == sample.size[0] < 200 for sample, image in tiles.images())


def test_the_input_is_never_overwritten(tmp_path, capsys):
    source = write(tmp_path, STILL_SETS["coco"]) / "set.json"
    before = source.read_bytes()
    assert run_convert(source, source, "--to", "coco") != 0
    assert "also an input" in capsys.readouterr().err
    assert run_convert(tmp_path, source, "--to", "coco", "--classes", "truck") != 0
    assert source.read_bytes() == before


def test_a_frame_range_keeps_the_splits_apart(tmp_path):
    lists = {"ImageSets/Main/train.txt": "a\nc\n", "ImageSets/Main/val.txt": "b\n"}
    source = write(tmp_path / "set", STILL_SETS["voc"] | lists)
    assert run_convert(source, tmp_path / "out", "--to", "yolo", "--frames", "1-2") == 0
    assert {name: list(get_boxes(data)) for name, data in load_splits(tmp_path / "out").items()} == {
        "train": ["a"],
        "val": ["b"],
    }


@pytest.mark.parametrize("command", ["inspect", "convert", "convert --tiles 2x1"])
def test_labels_for_the_size_before_exif_rotation_are_rejected(command, tmp_path, capsys):
    source = write(tmp_path / "set", {"labels.json": create_coco_document([{}])})
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 100)).save(source / "a.jpg", exif=exif)
    output_flags = [] if command == "inspect" else ["--to", "yolo", "-o", str(tmp_path / "out")]
    assert main([*command.split(), str(source), *output_flags]) != 0
    assert (
        "a.jpg is 100x200, but its labels are for 200x100, which is the image without its EXIF"
        in capsys.readouterr().err
    )
    assert not (tmp_path / "out").exists()


def test_inspect_names_the_format_and_variant(tmp_path, capsys):
    write(tmp_path, {"a.txt": "1,1,100,50,20,40,1,1,0,0\n1,2,200,50,60,30,1,4,0,1\n"})
    assert main(["inspect", str(tmp_path / "a.txt"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["format"], list(summary["classes"])) == ("MOTChallenge (VisDrone)", ["1", "4"])
