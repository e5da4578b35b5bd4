"""Unlabelled is not empty, in any format."""

import pytest

from sitecascade.io.datasets import load_dataset, load_labels
from tests.label_files import CVAT_BOX, create_coco_document, create_studio_task, format_cvat_track, format_cvat_video

FRAME_COUNT = 40


def create_job_export(format, box_counts):
    """An export of a video job of `FRAME_COUNT` frames, with `box_counts[frame]` shapes on the frames from 1."""
    boxes = [(frame - 1, 10 * index) for frame, count in box_counts.items() for index in range(count)]
    names = [f"frame_{index:06d}" for index in range(FRAME_COUNT)]
    if format == "cvat video":
        tracks = (format_cvat_track((i, 0, left), (i + 1, 1, left), track_id=n) for n, (i, left) in enumerate(boxes))
        return {"a.xml": format_cvat_video("".join(tracks), FRAME_COUNT - 1)}
    if format == "cvat images":
        shapes = [
            "".join(CVAT_BOX.format("a", left, 0, 150, 10) for i, left in boxes if i == n) for n in range(len(names))
        ]
        images = "".join(f'<image name="{name}">{text}</image>' for name, text in zip(names, shapes, strict=True))
        return {"a.xml": format_cvat_video(images, FRAME_COUNT - 1)}
    if format == "coco":
        annotations = [{"image_id": index, "bbox": [left, 0, 50, 10]} for index, left in boxes]
        return {"a.json": create_coco_document(annotations, [f"{name}.png" for name in names])}
    if format == "yolo":
        rows = ["".join(f"0 0.5 0.{left + 10} 0.1 0.1\n" for i, left in boxes if i == n) for n in range(len(names))]
        return {f"{name}.txt": text for name, text in zip(names, rows, strict=True)} | {
            f"{name}.png": None for name in names
        }
    rows = "".join(f"{index + 1},{left},{left + 1},1,50,10,1\n" for index, left in boxes)
    return {"gt.txt": rows, "seqinfo.ini": f"seqLength={FRAME_COUNT}"}


def get_empty_frames(data):
    return [sample.frame for sample in data if not len(sample.labels)]


@pytest.mark.parametrize("format", ["cvat video", "cvat images", "coco", "yolo", "mot"])
@pytest.mark.parametrize(
    ("box_counts", "empty_frames"),
    [
        (dict.fromkeys(range(3, 41, 10), 1), []),
        (dict.fromkeys(range(1, 41, 2), 1), []),
        (dict.fromkeys(range(1, 11), 1), []),
        (dict.fromkeys(range(1, 31), 4), []),
        (dict.fromkeys([*range(1, 16), *range(26, 41)], 4), []),
        (dict.fromkeys([*range(1, 16), *range(19, 41)], 1), [16, 17, 18]),
    ],
    ids=["sparse", "every other frame", "abandoned early", "interrupted", "skipped part", "dense"],
)
def test_frames_without_shapes_are_empty_only_in_a_dense_job(format, box_counts, empty_frames, read):
    files = create_job_export(format, box_counts)
    data = read(files)
    assert get_empty_frames(data) == empty_frames
    assert {sample.frame: len(sample.labels) for sample in data if len(sample.labels)} == box_counts
    assert len(read(files, all_frames=True)) == FRAME_COUNT


@pytest.mark.parametrize("format", ["cvat video", "coco", "mot"])
def test_sparse_labels_are_scored_on_their_own_frames(format, read):
    data = read(create_job_export(format, {3: 1, 13: 2, 39: 1}), load_labels, results=False)
    assert [sample.frame for sample in data] == [3, 13, 39]


def test_shapes_of_a_cvat_video_job_have_no_identity_and_last_one_frame(read):
    tracks = format_cvat_track((2, 0, 5), (3, 1, 5)) + format_cvat_track(
        (8, 0, 5), track_id=1
    )  # CVAT omits the last `outside`
    data = read({"a.xml": format_cvat_video(tracks, 9)})
    assert [(sample.frame, sample.labels.tracker_id) for sample in data] == [(3, None), (9, None)]


def test_dense_mot_truth_is_scored_on_every_frame_of_its_sequence(read, tmp_path):
    files = create_job_export("mot", dict.fromkeys([5, 6, 7, 11, 12], 4))
    assert len(read(files, load_labels, results=False)) == FRAME_COUNT
    assert len(read(files, load_labels, results=True)) == 5
    (tmp_path / "seqinfo.ini").unlink()
    assert get_empty_frames(load_labels(tmp_path, results=False)) == [8, 9, 10]


@pytest.mark.parametrize(
    ("labelled", "expected_count"),
    [(range(0, 30, 5), 6), (range(20), 20), (range(27), 30), ([n for n in range(30) if n % 3], 30), ([], 30)],
    ids=["sparse", "unfinished", "a few negatives at the end", "negatives throughout", "image list"],
)
@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_listed_images_of_an_unfinished_task_are_left_out(format, labelled, expected_count, read):
    names = [f"{number}.png" for number in range(30)]
    if format == "coco":
        files = {"a.json": create_coco_document([{"image_id": number} for number in labelled], names)}
        assert len(read(files, load_labels, results=False)) == 30  # as pycocotools scores them
    else:
        files = (
            dict.fromkeys(names)
            | {"classes.txt": "a", "0.txt": ""}
            | {f"{n}.txt": "0 0.5 0.5 0.1 0.1" for n in labelled}
        )
    assert len(read(files)) == expected_count
    assert len(read(files, all_frames=True)) == 30


def test_a_cvat_tag_declares_a_frame_empty(read):
    files = create_job_export("cvat images", {3: 1, 13: 1})
    files["a.xml"] = files["a.xml"].replace('"frame_000019">', '"frame_000019"><tag label="empty"/>')
    assert get_empty_frames(read(files)) == [20]


def format_cvat_images(*shapes):
    images = "".join(f'<image name="{name}.jpg">{shape}</image>' for name, shape in zip("ab", shapes, strict=False))
    return {"a.xml": f"<annotations>{images}</annotations>"}


BOX = CVAT_BOX.format("a", 10, 10, 30, 50)
LABELME_BOX = {"a.json": {"shapes": [{"label": "a", "points": [[10, 10], [30, 50]]}]}}
STUDIO_BOX = create_studio_task("a.jpg", {"x": 5, "y": 10, "width": 10, "height": 40, "labels": ["a"]})


@pytest.mark.parametrize(
    "files",
    [
        format_cvat_images(BOX, '<points label="a" points="100,50"/>'),
        format_cvat_images(BOX, '<polyline label="a" points="100,50;100,50"/>'),
        format_cvat_images(BOX, '<skeleton label="a"><points label="head" points="100,50"/></skeleton>'),
        LABELME_BOX | {"b.json": {"shapes": [{"label": "a", "shape_type": "point", "points": [[100, 50]]}]}},
        {"a.json": [STUDIO_BOX, create_studio_task("b.jpg", {"x": 50, "y": 50, "width": 1, "keypointlabels": ["a"]})]},
    ],
)
@pytest.mark.parametrize("load", [load_dataset, load_labels])
def test_the_area_around_a_point_is_an_ignore_region(files, load, read):
    labels = read(files, load)[1].labels
    assert (labels.xyxy.tolist(), labels.ignore.tolist()) == ([[80, 10, 120, 90]], [True])


def test_a_point_track_is_an_ignore_region(read):
    points = '<track id="1" label="worker"><points frame="0" outside="0" points="170,50"/></track>'
    data = read({"a.xml": format_cvat_video(format_cvat_track((0, 0, 130)) + points, 1)})
    assert [sample.labels[sample.labels.ignore].xyxy.tolist() for sample in data] == [[[150, 40, 190, 60]]] * 2


def test_key_points_inside_a_box_add_no_ignore_region(read):
    assert len(read(format_cvat_images(BOX + '<points label="head" points="20,20"/>'))[0].labels) == 1


def test_an_inverted_box_is_covered_by_an_ignore_region(read):
    labels = read({"a.json": create_coco_document([{}, {"bbox": [50, 60, -20, -30]}])})[0].labels
    assert labels[labels.ignore].xyxy.tolist() == [[30, 30, 50, 60]]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (format_cvat_images(BOX, '<spline label="a"/>'), ["a.jpg"]),
        (format_cvat_images("", '<points label="a" points="100,50"/>'), ["a.jpg"]),
        ({"a.json": [STUDIO_BOX, create_studio_task("b.jpg", {"rle": [1], "brushlabels": ["a"]})]}, ["a.jpg"]),
        ({"a.json": [STUDIO_BOX, create_studio_task("b.jpg", {"choices": ["night"]})]}, ["a.jpg", "b.jpg"]),
    ],
)
def test_an_image_with_an_unreadable_shape_is_left_out(files, expected, read):
    assert [sample.name for sample in read(files)] == expected
