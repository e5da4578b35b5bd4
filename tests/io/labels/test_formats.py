"""Each format's conventions and variants."""

import cv2
import numpy as np
import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset, load_labels, load_splits
from tests.label_files import (
    BOXES,
    STILL_SETS,
    VOC_OBJECT,
    create_coco_document,
    create_studio_task,
    encode_image,
    format_cvat_track,
    format_cvat_video,
    format_voc_file,
    get_boxes,
    write,
)


@pytest.mark.parametrize("name", STILL_SETS)
def test_every_format_gives_the_same_set(name, read):
    data = read(STILL_SETS[name])
    unnamed = {image: [("object", *box[1:]) for box in boxes] for image, boxes in BOXES.items()}
    assert get_boxes(data) == (unnamed if name == "opencv" else BOXES)
    assert [(sample.path.name, image.shape) for sample, image in data.images()] == [
        (f"{image}.jpg", (100, 200, 3)) for image in "abc"
    ]


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ("2,5,11,21,30,40", "object"),
        ("2, 5, 11, 21, 30, 40, 1", "object"),
        ("2,5,11,21,30,40,1,3", "3"),
        ("2,5,11,21,30,40,1,3,0.5", "3"),
        ("2,5,11,21,30,40,1,3,-1,-1", "3"),
        ("2,5,11,21,30,40,1,-1,-1,-1", "object"),
        ("2,5,11,21,30,40,1,-4.15,-7.35,0", "object"),
        ("2,5,11,21,30,40,1,4,7,0", "object"),
    ],
)
def test_mot_counts_from_one_and_tells_a_class_from_a_position(row, name, read):
    data = read({"gt.txt": row})
    assert get_boxes(data) == {2: [(name, 10, 20, 40, 60)]}
    assert data[0].labels.tracker_id.tolist() == [5]


def test_mot_column_seven_is_a_flag_in_truth_and_a_confidence_in_results(tmp_path):
    write(tmp_path, {"a.txt": "1,1,1,1,5,5,0\n1,2,1,1,5,5,1\n", "b.txt": "1,-1,1,1,5,5,0.25\n"})
    truth, results = (load_labels(tmp_path / "a.txt", results=flag)[0].labels for flag in (None, True))
    assert (truth.ignore.tolist(), truth.confidence.tolist()) == ([True, False], [1, 1])
    assert (results.ignore, results.confidence.tolist()) == (None, [0, 1])
    detections = load_labels(tmp_path / "b.txt")[0].labels
    assert (detections.confidence.tolist(), detections.tracker_id) == ([0.25], None)
    assert load_labels(tmp_path / "b.txt", results=False)[0].labels.confidence.tolist() == [1]


def test_mot_frames_without_a_row_are_unknown_unless_listed_as_empty(read):
    files = {"gt/gt.txt": "9,1,1,1,5,5\n2,1,1,1,5,5\n", "seqinfo.ini": "[Sequence]\nseqLength=20\n"}
    assert [sample.frame for sample in read(files)] == [2, 9]
    files["seqinfo.ini"] += "emptyFrames=3-4,12\n"
    assert [(sample.frame, len(sample.labels)) for sample in read(files)] == [(2, 1), (3, 0), (4, 0), (9, 1), (12, 0)]


def test_coco_drops_an_unused_parent_and_keeps_flags_ids_and_polygons(read):
    polygon = {"bbox": [], "segmentation": [[5, 6, 9, 2, 7, 8]], "image_id": "0", "attributes": {"track_id": 4}}
    document = create_coco_document([{"iscrowd": 1}, polygon], categories=((0, "things"), (1, "worker"), (9, "truck")))
    document["categories"][1]["supercategory"] = "things"
    data = read({"set.json": document})
    assert data.class_names == ("worker", "truck")
    assert get_boxes(data) == {"a": [("worker", 1, 2, 4, 6), ("worker", 5, 2, 9, 8)]}
    assert (data[0].labels.ignore.tolist(), data[0].labels.tracker_id.tolist()) == ([True, False], [-1, 4])


def test_coco_files_match_classes_by_name_and_images_by_split(tmp_path):
    files = {
        "annotations/instances_train2017.json": create_coco_document([{}], categories=((1, "worker"), (2, "truck"))),
        "annotations/instances_val2017.json": create_coco_document([{}], categories=((1, "truck"), (2, "worker"))),
        "annotations/captions_val2017.json": create_coco_document([]),
        "train2017/a.jpg": None,
        "val2017/a.jpg": None,
    }
    splits = load_splits(write(tmp_path, files))
    assert {name: get_boxes(data)["a"][0][0] for name, data in splits.items()} == {"train": "worker", "val": "truck"}
    assert [data[0].path.parent.name for data in splits.values()] == ["train2017", "val2017"]
    assert [sample.name for sample in load_dataset(tmp_path)] == ["train/a.jpg", "val/a.jpg"]
    assert load_dataset(tmp_path / "annotations/instances_val2017.json")[0].path == tmp_path / "val2017/a.jpg"


ROBOFLOW = {
    "data.yaml": "train: export-2/train/images\nval: ../valid/images\ntest: C:\\data\\test\\images\nnames: [no, 010]\n",
    **{f"{split}/images/{split}.v1.jpg": None for split in ("train", "valid", "test")},
    **{f"{split}/labels/{split}.v1.txt": "1 0.1 0.2 0.5 0.1 0.3 0.9" for split in ("train", "valid", "test")},
}


@pytest.mark.parametrize("entry", ["valid", "valid/images", "valid/labels"])
def test_yolo_polygons_stale_paths_and_parts_of_a_set(entry, tmp_path):
    expected = {"valid.v1": [("010", 20, 10, 100, 90)]}
    assert list(load_splits(write(tmp_path, ROBOFLOW))) == ["train", "val", "test"]
    assert get_boxes(load_dataset(tmp_path / "data.yaml", split="valid")) == expected
    assert get_boxes(load_dataset(tmp_path / entry)) == expected
    assert load_dataset(tmp_path / entry).class_names == ("no", "010")


def test_yolo_split_without_any_label_file_is_unknown(read, caplog):
    data = read({name: content for name, content in ROBOFLOW.items() if not name.startswith("test/labels")})
    assert list(get_boxes(data)) == ["train.v1", "valid.v1"]
    assert "images: no image in this directory has a label file" in caplog.text


def test_yolo_image_never_takes_the_labels_of_another_image_of_its_name(read):
    row = "0 0.5 0.5 0.2 0.2"
    data = read({"day/1.jpg": None, "day/1.txt": row, "night/1.jpg": None, "night/2.jpg": None, "night/2.txt": row})
    assert [(sample.name, len(sample.labels)) for sample in data] == [
        ("day/1.jpg", 1),
        ("night/1.jpg", 0),
        ("2.jpg", 1),
    ]


def test_yolo_warns_about_unused_files(read, caplog):
    data = read(STILL_SETS["labelimg"] | {"lost.txt": "0 0.5 0.5 0.1 0.1", "previews/p.jpg": None, "c.txt": ""})
    assert get_boxes(data) == BOXES
    assert "lost.txt: this label file has no image" in caplog.text
    assert "previews: no image in this directory has a label file" in caplog.text


def test_yolo_key_points_are_not_taken_for_a_polygon(read):
    files = {"images/a.jpg": None, "labels/a.txt": "0 0.5 0.5 0.2 0.2 0.1 0.1 1", "data.yaml": "names: [worker]\n"}
    with pytest.raises(InputError, match="kpt_shape"):
        read(files)
    files["data.yaml"] += "kpt_shape: [1, 3]\n"
    assert get_boxes(read(files)) == {"a": [("worker", 80, 40, 120, 60)]}


def test_a_data_yaml_without_yolo_labels_does_not_hide_the_real_ones(read):
    assert get_boxes(read(STILL_SETS["voc"] | {"data.yaml": "train: JPEGImages\nnames: [worker, truck]\n"})) == BOXES


def test_voc_floats_parts_flags_and_stale_names(read, caplog):
    part = VOC_OBJECT.format("head", 1, 1, 2, 2).replace("object>", "part>")
    person = VOC_OBJECT.format("worker", 10.5, 21, 50.25, 80).replace("<name>", f"{part}<difficult>1</difficult><name>")
    files = {"a.xml": format_voc_file("D:\\photos\\a.jpg", person), "b.xml": format_voc_file("a.jpg", size=(0, 0))}
    data = read(files | {"a.jpg": None, "b.png": None, "unlabelled.jpg": None, "notes.xml": "<notes/>"})
    assert get_boxes(data) == {"a": [("worker", 9.5, 20, 50.25, 80)], "b": []}
    assert data[0].labels.ignore.tolist() == [True]
    assert (data[1].size, data[1].path.name, data[1].read().shape) == (None, "b.png", (100, 200, 3))
    assert "unlabelled.jpg: this image has no label file" in caplog.text


def test_voc_splits_come_from_image_sets(read):
    lists = {"train": "a\n", "val": "b\n", "trainval": "a\nb\n", "test": "c\n", "worker_train": "c -1\n"}
    files = STILL_SETS["voc"] | {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    assert [list(get_boxes(read(files, split=split))) for split in ("train", "train,val", "TEST")] == [
        ["a"],
        ["a", "b"],
        ["c"],
    ]


@pytest.mark.parametrize(
    ("keys", "job", "lefts"),
    [
        ([(1, 0, 10), (3, 0, 30), (4, 1, 30)], {"stop": 5}, {1: None, 2: 10, 3: 20, 4: 30, 5: None, 6: None}),
        ([(0, 0, 10), (1, 1, 10), (3, 0, 40)], {"stop": 4}, {1: 10, 2: None, 3: None, 4: 40, 5: 40}),
        ([(0, 0, 10), (1, 0, 20), (2, 1, 20)], {"stop": 1}, {1: 10, 2: 20}),
        ([(10, 0, 0), (20, 0, 50)], {"start": 10, "stop": 22, "step": "step=5"}, {11: 0, 16: 25, 21: 50}),
    ],
    ids=["interpolation", "outside and back", "end marker past the last frame", "frame step"],
)
def test_cvat_tracks(keys, job, lefts, read):
    data = read({"annotations.xml": format_cvat_video(format_cvat_track(*keys, track_id=7), **job)})
    assert {frame: boxes[0][1] if boxes else None for frame, boxes in get_boxes(data).items()} == lefts
    assert {track_id for sample in data for track_id in sample.labels.tracker_id} == {7}


def test_cvat_frames_saved_with_the_export_are_its_pixels(tmp_path):
    frames = {f"images/frame_{i:06d}.PNG": encode_image(level=i) for i in range(5)}
    for name, step, levels in (("all", "", [0, 1, 2, 3, 4]), ("some", "step=2", [0, 2, 4])):
        directory = write(
            tmp_path / name, frames | {"annotations.xml": format_cvat_video(format_cvat_track((0, 0, 1)), 4, step=step)}
        )
        assert [image[0, 0, 0] for _, image in load_dataset(directory).images()] == levels


def test_cvat_shapes_become_their_bounding_boxes(read):
    shapes = """<polygon label="a" points="5,6;9,2;7,8"/><ellipse label="a" cx="20" cy="30" rx="5" ry="10"/>
    <box label="a" xtl="10" ytl="20" xbr="50" ybr="30" rotation="90"/><mask label="a" left="1" top="2" width="3"
    height="4"/><ellipse label="a" cx="60" cy="30" rx="5" ry="10" rotation="90"/>"""
    data = read({"a.xml": f'<annotations><image name="a.jpg">{shapes}</image></annotations>'})
    assert get_boxes(data) == {
        "a": [("a", 5, 2, 9, 8), ("a", 15, 20, 25, 40), ("a", 25, 5, 35, 45), ("a", 1, 2, 4, 6), ("a", 50, 25, 70, 35)]
    }


def test_labelme_shapes(read):
    shapes = [
        {"label": "a", "shape_type": "rectangle", "points": [[50, 60], [10, 20]]},
        {"label": "a", "shape_type": "circle", "points": [[50, 50], [53, 54]]},
    ]
    data = read({"a.json": {"shapes": shapes, "imagePath": "..\\images\\a.jpg"}})
    assert get_boxes(data) == {"a": [("a", 10, 20, 50, 60), ("a", 45, 45, 55, 55)]}


def test_label_studio_rotated_boxes_polygons_and_unfinished_tasks(read, caplog):
    rotated = {"x": 50, "y": 20, "width": 20, "height": 10, "rotation": 90, "rectanglelabels": ["a"]}
    polygon = {"points": [[10, 10], [30, 5], [20, 40]], "polygonlabels": ["b"]}
    tasks = [
        create_studio_task("a.jpg", rotated, polygon),
        create_studio_task("b.jpg", was_cancelled=True),
        create_studio_task("c.jpg"),
    ]
    tasks.append({"data": {"image": "d.jpg"}, "annotations": [], "predictions": [{"result": []}]})
    assert get_boxes(read({"export.json": tasks})) == {"a": [("a", 90, 20, 100, 60), ("b", 20, 5, 60, 40)], "c": []}
    assert "task 2: a task has no finished annotation, so its image is left out (and 1 more)" in caplog.text


def test_label_studio_minimal_export(read):
    box = {"x": 5, "y": 20, "width": 20, "height": 60, "original_width": 200, "original_height": 100}
    task = {"image": "/data/local-files/?d=my%20site/a%201.jpg", "label": [box | {"rectanglelabels": ["worker"]}]}
    data = read({"export.json": [task], "my site/a 1.jpg": None})
    assert list(get_boxes(data).values()) == [[("worker", 10, 20, 50, 80)]]
    assert data[0].path.name == "a 1.jpg"


def test_opencv_paths_start_from_the_list(tmp_path, monkeypatch):
    files = {"lists/pos.txt": "..\\pos\\my 1.jpg 1 0 0 5 6\n", "lists/bg.txt": "../neg/my 1.jpg\n"}
    write(tmp_path, files | {"pos/my 1.jpg": None, "neg/my 1.jpg": None})
    monkeypatch.chdir(tmp_path / "neg")
    data = load_dataset("../lists/pos.txt")
    assert [sample.path.resolve().parent.name for sample in data] == ["pos", "neg"]
    assert [sample.labels.xyxy.tolist() for sample in data] == [[[0, 0, 5, 6]], []]


@pytest.mark.parametrize(
    "table",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,worker,10,20,50,80",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nworker,10,20,40,60,a.jpg",
        "id,Image,X (px),Y (px),Width (px),Height (px),Label\n1,a.jpg,10,20,40,60,worker",
        "file,x_center,y_center,w,h,class_id,class_name\na.jpg,30,50,40,60,0,worker",
        "# image x1 y1 x2 y2 class\na.jpg 10 20 50 80 worker",
    ],
)
def test_csv_columns_are_found_by_name(table, read):
    data = read({"labels.csv": table})
    assert get_boxes(data) == {"a": [("worker", 10, 20, 50, 80)]}
    assert data[0].labels.tracker_id is None


def test_a_header_with_corners_is_not_read_as_mot(read):
    data = read({"boxes.txt": "frame,id,x1,y1,x2,y2\n1,3,10,20,50,80\n"})
    np.testing.assert_array_equal(data[0].labels.xyxy, [[10, 20, 50, 80]])


def test_coco_ids_and_results_lists(read):
    data = read(STILL_SETS["coco"], load_labels)
    assert ([sample.image_id for sample in data], data.category_ids, data.has_class_names) == ([0, 1, 2], (1, 7), True)
    assert data.with_classes(["truck"]).category_ids == (7,)
    rows = [{"image_id": i, "category_id": c, "bbox": [1, 2, 3, 4], "score": 0.5} for i, c in ((9, 7), (0, 3), (9, 3))]
    results = read({"results.json": rows}, load_labels, results=True)
    assert (results.category_ids, results.has_class_names) == ((3, 7), False)
    assert [(sample.image_id, sample.labels.class_id.tolist()) for sample in results] == [(9, [1, 0]), (0, [0])]


def test_cvat_coco_masks_are_objects_and_rotation_is_applied(read):
    mask = {"bbox": [10, 10, 20, 20], "iscrowd": 1, "segmentation": {"counts": []}, "attributes": {"occluded": False}}
    rotated = {"bbox": [70, 45, 60, 10], "attributes": {"occluded": False, "rotation": 90}}
    data = read({"a.json": create_coco_document([mask, rotated])})
    assert (get_boxes(data), data[0].labels.ignore) == (
        {"a": [("worker", 10, 10, 30, 30), ("worker", 95, 20, 105, 80)]},
        None,
    )


def test_cvat_voc_counts_from_zero_and_has_rotation_and_masks(read):
    source = "<source><annotation>Unknown</annotation><image>Unknown</image></source><segmented>1</segmented>"
    rotation = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes></object>"
    mask = np.zeros((100, 200, 3), np.uint8)
    mask[10:30, 10:30] = (0, 0, 128)  # colour 1 of VOC's palette, in BGR
    files = {f"Segmentation{kind}/a.png": cv2.imencode(".png", mask)[1].tobytes() for kind in ("Class", "Object")}
    body = source + VOC_OBJECT.format("worker", 70, 45, 130, 55).replace("</object>", rotation)
    data = read(
        files | {"Annotations/a.xml": format_voc_file("a.jpg", body), "labelmap.txt": "background:::\nworker:::"}
    )
    assert get_boxes(data) == {"a": [("worker", 95, 20, 105, 80), ("worker", 10, 10, 30, 30)]}
    assert data[0].path is None  # the masks are not the image


@pytest.mark.parametrize(
    ("row", "left"), [("1,1,20.0,30.5,10.0,10.0,1,1,1.0", 20), ("1,1,20.00,30.50,10.00,10.00,1,1,1.0", 19)]
)
def test_cvat_mot_counts_from_zero(row, left, read):
    assert read({"gt/gt.txt": row, "gt/labels.txt": "worker"})[0].labels.xyxy[0, 0] == left


def test_grouped_shapes_are_one_object_per_label(read):
    parts = [("a", 1, 10), ("a", 1, 35), ("b", 1, 60), ("a", 2, 80), ("a", None, 100), ("a", None, 120)]
    expected = [("a", 10, 10, 50, 30), *((label, x, 10, x + 15, 30) for label, _, x in parts[2:])]
    shapes = [{"label": label, "group_id": group, "points": [[x, 10], [x + 15, 30]]} for label, group, x in parts]
    assert get_boxes(read({"a.json": {"shapes": shapes, "imagePath": "a.jpg"}})) == {"a": expected}
    polygons = "".join(
        f'<polygon label="{label}" group_id="{group or 0}" points="{x},10;{x + 15},30"/>' for label, group, x in parts
    )
    assert get_boxes(read({"a.xml": f'<annotations><image name="a.jpg">{polygons}</image></annotations>'})) == {
        "a": expected
    }


@pytest.mark.parametrize("second", [{"labels": ["worker"]}, {"choices": ["worker"]}])
def test_label_studio_minimal_export_merges_the_results_of_a_region(second, read):
    box = {"x": 10, "y": 10, "width": 20, "height": 30, "original_width": 200, "original_height": 100}
    task = {"image": "a.jpg", "box": [box], "kind": [box | second], "badge": [box | {"number": 7}]}
    assert get_boxes(read({"a.json": [task]})) == {"a": [("worker", 20, 10, 60, 40)]}


def test_label_studio_ellipse(read):
    ellipse = {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["worker"]}
    assert get_boxes(read({"a.json": [create_studio_task("a.jpg", ellipse)]})) == {"a": [("worker", 80, 40, 120, 60)]}


def create_yolo_set(
    row="0 0.5 0.5 0.1 0.2", config="train: images/train\nval: images/val\nnames: [worker]", labels="labels"
):
    files = {"data.yaml": config}
    for split in ("train", "val"):
        files |= {f"images/{split}/{split}.jpg": None, f"{labels}/{split}/{split}.txt": row}
    return files


@pytest.mark.parametrize(
    ("suffix", "confidence", "track_id"), [("0.9", 0.9, -1), ("0", 1, 0), ("2", 1, 2), ("0.9 1", 0.9, 1)]
)
def test_yolo_confidences_and_track_ids(suffix, confidence, track_id, read):
    labels = read(create_yolo_set(f"0 0.5 0.5 0.1 0.2 {suffix}"))[0].labels
    np.testing.assert_allclose(labels.xyxy, [[90, 40, 110, 60]])
    assert (labels.confidence[0], labels.column("tracker_id")[0]) == (confidence, track_id)


def test_yolo_validation_key_and_class_count_without_names(read):
    splits = read(create_yolo_set(config="train: images/train\nvalidation: images/val\nnc: 2"), load_splits)
    assert (list(splits), splits["val"].class_names) == (["train", "val"], ("0", "1"))


def test_yolo_part_of_a_pose_set_uses_the_enclosing_config(tmp_path):
    write(tmp_path, create_yolo_set("0 0.5 0.5 0.1 0.2 0.5 0.45 0.5 0.55", "names: [worker]\nkpt_shape: [2, 2]"))
    assert get_boxes(load_dataset(tmp_path / "images/train")) == {"train": [("worker", 90, 40, 110, 60)]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (create_yolo_set(labels="lables"), "no image has a label file in .*labels"),
        ({name: text for name, text in create_yolo_set().items() if "labels" not in name}, "no image has a label file"),
        (
            {name: text for name, text in create_yolo_set().items() if "labels/train" not in name},
            "no image has a label",
        ),
        (create_yolo_set(config="train: images/trian\nval: images/val\nnames: [a]"), "train images are not at"),
        (create_yolo_set("0 0.5 0.5 0.1 0.2 0.5 0.4 1 0.5 0.6 1"), "kpt_shape"),
    ],
)
def test_yolo_sets_that_would_be_misread_are_rejected(files, message, read):
    with pytest.raises(InputError, match=message):
        read(files)


def test_csv_class_column_is_recognised_by_its_suffix(read):
    data = read(
        {"a.csv": "filename,vehicle_type,xmin,xmax,ymin,ymax\na.jpg,truck,10,60,20,50\na.jpg,crane,100,180,20,90"}
    )
    assert get_boxes(data) == {"a": [("truck", 10, 20, 60, 50), ("crane", 100, 20, 180, 90)]}


def test_invisible_boxes_are_ignored_in_training_and_counted_in_scoring(read):
    files = {"gt.txt": "1,1,11,11,20,40,1,1,1.0\n1,2,61,11,20,40,1,1,0.0"}
    assert read(files)[0].labels.ignore.tolist() == [False, True]
    assert read(files, load_labels, results=False)[0].labels.ignore is None


@pytest.mark.parametrize(("name", "track_ids"), [("MOT17-02", [1, 7]), ("MOT20-01", [1, 6, 7]), ("other", [1, 7])])
def test_only_trackeval_distractors_are_ignore_regions_in_scoring(name, track_ids, read):
    rows = "".join(f"1,{number},{20 * number},1,10,20,{int(number == 1)},{number},1\n" for number in (1, 3, 6, 7))
    files = {"gt/gt.txt": rows, "seqinfo.ini": f"[Sequence]\nname={name}"}
    labels = read(files, load_labels, results=False)[0].labels
    assert labels.tracker_id[labels.confidence > 0].tolist() == track_ids
    assert labels.ignore.tolist() == [False, True, True, True]
    assert set(labels.class_id) == {0}
    assert read(files)[0].labels.ignore.tolist() == [False, True, True, True]


def test_duplicate_boxes_are_used_once(read):
    rows = ["1,1,11,11,40,40", "1,2,11,11,40,40", "1,3,11.5,11,40,40", "2,-1,11,11,40,40", "2,-1,11.5,11,40,40"]
    assert [sample.labels.tracker_id.tolist() for sample in read({"gt.txt": "\n".join(rows)})] == [[1, 3], [-1]]
    assert len(read({"a.json": create_coco_document([{}, {}])})[0].labels) == 1
    assert (
        len(read({"a.json": create_coco_document([{}, {}])}, load_labels)[0].labels) == 2
    )  # as pycocotools counts them
