"""A path that is given is the path that is used."""

import pytest

from sitecascade.io.datasets import load_dataset
from tests.label_files import create_coco_document, write


def get_paths(data, root):
    return [sample.path and sample.path.relative_to(root).as_posix() for sample in data]


@pytest.mark.parametrize("background", ["neg/2.png", "gone/2.png", "C:\\data\\neg\\2.png", "2.png"])
def test_a_missing_background_is_not_replaced_by_a_positive(background, read, tmp_path, caplog):
    images = dict.fromkeys(["pos/1.png", "pos/2.png", "neg/9.png"])
    data = read(images | {"info.dat": "pos/1.png 1 20 10 16 32", "bg.txt": f"neg/9.png\n{background}"})
    assert get_paths(data, tmp_path) == ["pos/1.png", "neg/9.png", None]
    assert "2.png: this image of the labels was not found" in caplog.text


def test_a_background_path_is_used_beside_a_separate_image_directory(tmp_path):
    write(tmp_path, {"info.dat": "1.png 1 20 10 16 32", "bg.txt": "neg/1.png", "pos/1.png": None, "neg/1.png": None})
    assert get_paths(load_dataset(tmp_path / "pos", tmp_path / "info.dat"), tmp_path) == ["pos/1.png", "neg/1.png"]


@pytest.mark.parametrize(("own", "other"), [("train", "val"), ("day", "night")])
def test_a_missing_image_is_not_taken_from_another_split_or_set(own, other, read, tmp_path):
    files = dict.fromkeys([f"{own}/images/a.jpg", f"{other}/images/b.jpg"])
    data = read(files | {f"{own}/labels.json": create_coco_document([{}], ["a.jpg", "b.jpg"])})
    assert get_paths(data, tmp_path) == [f"{own}/images/a.jpg", None]


def test_the_directories_of_another_machine_are_matched_by_name(read, tmp_path):
    lists = {"info.dat": "/old/pos/1.png 1 20 10 16 32", "bg.txt": "/old/neg/1.png"}
    assert get_paths(read(lists | {"pos/1.png": None, "neg/1.png": None}), tmp_path) == ["pos/1.png", "neg/1.png"]
