import numpy as np
import pytest

import sitecascade as sc
from sitecascade.core.dataset import unify_class_names


class Clip(list):
    fps = 25


def create_frames(*numbers, length=20):
    clip = Clip(sc.Frame(np.full((2, 2, 3), n, np.uint8), n, n / 25) for n in range(1, length + 1))
    labels = sc.Detections([[0, 0, 1, 1], [1, 1, 2, 2]], class_id=[0, 1])
    return sc.Dataset([sc.Sample(str(n), labels, frame=n) for n in numbers], ("worker", "truck"), clip)


def get_frame_numbers(data):
    return [sample.frame for sample in data]


def test_ranges_and_steps_count_frames_and_not_samples():
    data = create_frames(2, 3, 4, 9, 12, 13, 20)
    assert get_frame_numbers(data.between(3, 12)) == [3, 4, 9, 12]
    assert get_frame_numbers(data.every(4)) == [2, 9, 13, 20]


def test_split_partitions_the_frames_in_temporal_order():
    parts = create_frames(*range(1, 8)).split(1 / 3, 1 / 3, 1 / 3)
    assert [get_frame_numbers(part) for part in parts] == [[1, 2], [3, 4, 5], [6, 7]]
    with pytest.raises(sc.InputError, match="sum to at most 1"):
        create_frames(1).split(0.8, 0.3)


def test_selected_classes_are_renumbered():
    labels = create_frames(1).with_classes(["truck"])[0].labels
    assert (labels.xyxy.tolist(), labels.class_id.tolist()) == ([[1, 1, 2, 2]], [0])
    with pytest.raises(sc.InputError, match="'crane'; the labels have worker, truck"):
        create_frames(1).with_classes(["crane"])


def test_each_sample_gets_the_pixels_of_its_frame():
    assert [image[0, 0, 0] for _, image in create_frames(3, 17).images()] == [3, 17]
    with pytest.raises(sc.InputError, match="labels go on to frame 21, but the video ends at frame 20"):
        list(create_frames(3, 21).images())


def create_set(*class_names, ignore=None):
    labels = sc.Detections([[0, 0, 9, 9]] * len(class_names), class_id=range(len(class_names)), ignore=ignore)
    return sc.Dataset([sc.Sample("a.jpg", labels)], class_names)


@pytest.mark.parametrize(
    ("class_names", "expected"),
    [
        ([("object",), ("worker",)], [("worker",), ("worker",)]),
        ([("worker",), ("1",)], [("worker",), ("worker",)]),
        ([("object",), ("3",)], [("3",), ("3",)]),
        ([("worker",), ("truck",)], [("worker",), ("truck",)]),
        ([("1", "2"), ("2",)], [("1", "2"), ("2",)]),
    ],
)
def test_an_unnamed_class_takes_the_only_class_name(class_names, expected):
    assert [data.class_names for data in unify_class_names([create_set(*names) for names in class_names])] == expected


@pytest.mark.parametrize("class_names", [[("object",), ("worker", "truck")], [("1", "2"), ("worker",)]])
def test_unnamed_classes_that_could_have_several_names_are_rejected(class_names):
    with pytest.raises(sc.InputError, match="--one-class"):
        unify_class_names([create_set(*names) for names in class_names])


def test_a_class_of_only_ignore_regions_is_removed_and_its_regions_are_kept():
    data, _ = unify_class_names([create_set("1", "7", ignore=[False, True]), create_set("worker")])
    assert (data.class_names, data[0].labels.ignore.tolist()) == (("worker",), [False, True])
