"""Labels joined to their pixels."""

import os
import pickle
from pathlib import Path

import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset, load_labels, load_negatives, load_patches, load_splits
from tests.label_files import BOXES, STILL_SETS, create_coco_document, encode_image, format_cvat_video, get_boxes, write
from tests.media import decode_index, encode

DATA = Path(os.environ.get("SITECASCADE_DATA", ""))
needs_data = pytest.mark.skipif("SITECASCADE_DATA" not in os.environ, reason="SITECASCADE_DATA is not set")


def format_rows(frames, box="11,21,30,40"):
    return "".join(f"{frame},1,{box},1\n" for frame in frames)


@pytest.fixture
def clip(tmp_path):
    encode(tmp_path / "video.mp4", 30)
    return tmp_path / "video.mp4"


def test_video_frames_match_their_labels(clip, tmp_path):
    write(tmp_path, {"gt.txt": format_rows(frame for frame in range(1, 31) if frame != 5)})
    data = pickle.loads(pickle.dumps(load_dataset(clip, tmp_path / "gt.txt", fps=7)))
    chosen = data.between(1, 25).every(10)
    assert [(sample.frame, decode_index(image)) for sample, image in chosen.images()] == [(1, 0), (11, 10), (21, 20)]
    assert (len(data), data.video.fps, data[0].size) == (30, 7, (160, 120))
    assert load_dataset(tmp_path).video.path == clip
    assert load_labels(tmp_path).video is None


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"gt.txt": format_rows([1, 31])}, "go on to frame 31, but the video ends at frame 30"),
        (
            {"gt.txt": format_rows(range(1, 9)) + format_rows(range(9, 20), "900,500,30,40")},
            "11 of 19 boxes lie outside its 160x120",
        ),
        ({"gt.txt": format_rows([1], "0.5,0.5,0.1,0.2")}, "between 0 and 1"),
        ({"a.xml": format_cvat_video("")}, "frames of 200x100, but the video is 160x120"),
        ({"a.json": create_coco_document([{}])}, "labels image files, such as a.jpg"),
    ],
)
def test_labels_that_do_not_fit_the_video(files, message, clip, tmp_path):
    with pytest.raises(InputError, match=f"does not fit .*video.mp4: .*{message}"):
        load_dataset(clip, write(tmp_path, files) / next(iter(files)))


def test_a_few_invalid_boxes_are_not_an_error(clip, tmp_path, caplog):
    write(tmp_path, {"gt.txt": format_rows([1]) + format_rows([2], "900,500,30,40") + format_rows([3], "9,9,-5,4")})
    assert len(load_dataset(clip, tmp_path / "gt.txt")) == 3
    assert "gt.txt, frame 3: a box has a negative width" in caplog.text


def test_sequence_directory_and_a_missing_frame(tmp_path):
    images = {f"frames/{n:06d}.png": encode_image(level=n) for n in range(1, 9)}
    write(
        tmp_path, images | {"gt/gt.txt": format_rows([2, 6]), "seqinfo.ini": "[Sequence]\nimDir=frames\nframeRate=7\n"}
    )
    for arguments in ([tmp_path], [tmp_path / "gt/gt.txt"], [tmp_path / "frames", tmp_path / "gt/gt.txt"]):
        data = load_dataset(*arguments)
        assert ([image[0, 0, 0] for _, image in data.images()], data.video.fps) == ([2, 6], 7)
    (tmp_path / "frames/000004.png").unlink()
    with pytest.raises(InputError, match="the image of frame 4 is missing"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["coco", "labelimg", "labelme"])
def test_images_and_labels_in_separate_directories(name, tmp_path):
    write(tmp_path / "photos", {file: None for file, content in STILL_SETS[name].items() if content is None})
    write(tmp_path / "export", {file: content for file, content in STILL_SETS[name].items() if content})
    data = load_dataset(tmp_path / "photos", tmp_path / "export")
    assert get_boxes(data) == BOXES
    assert {sample.path.parent.name for sample in data} == {"photos"}


def test_missing_and_resized_images_are_named(tmp_path, caplog):
    write(tmp_path, STILL_SETS["coco"] | {"a.jpg": encode_image(".jpg", (100, 50))})
    (tmp_path / "b.jpg").unlink()
    data = load_dataset(tmp_path)
    assert "b.jpg: this image of the labels was not found" in caplog.text
    with pytest.raises(InputError, match=r"a\.jpg is 100x50, but its labels are for 200x100"):
        data[0].read()


def test_invalid_arguments(clip, tmp_path):
    directory = write(tmp_path / "set", STILL_SETS["ultralytics"])
    with pytest.raises(InputError, match="has no split 'val', only train"):
        load_dataset(directory, split="val")
    with pytest.raises(InputError, match="give them with --labels"):
        load_dataset(clip)
    with pytest.raises(InputError, match="none of the label formats"):
        load_dataset(clip, clip)
    with pytest.raises(InputError, match=r"gt\.txt: no such file"):
        load_dataset(clip, tmp_path / "gt.txt")


def test_patches_and_negatives(clip, tmp_path):
    write(tmp_path, {"pos/1.png": encode_image(size=(30, 40)), "pos/notes.txt": "x", "neg/more/1.png": None})
    data = load_patches(tmp_path / "pos", tmp_path / "neg")
    assert [(sample.name, sample.labels.xyxy.tolist(), image.shape[0]) for sample, image in data.images()] == [
        ("pos/1.png", [[0, 0, 30, 40]], 40),
        ("neg/more/1.png", [], 100),
    ]
    assert [(sample.frame, len(sample.labels)) for sample in load_negatives(clip)] == [(n, 0) for n in range(1, 31)]


@needs_data
def test_real_exports_read_as_expected(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    from benchmarks.labels import list_differences

    exports = sorted((DATA / "label-formats").iterdir())
    assert exports
    assert {export.name: list_differences(export) for export in exports} == {export.name: [] for export in exports}


@needs_data
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("nwpu-vhr10", {"train": 174, "val": 114}),
        ("construction-safety", {"train": 220, "val": 50, "test": 80}),
        ("construction-vehicles", {"train": 287, "val": 32, "test": 37}),
    ],
)
def test_real_sets_load_unmodified(name, counts):
    assert {split: sum(1 for _ in data.images()) for split, data in load_splits(DATA / name).items()} == counts
