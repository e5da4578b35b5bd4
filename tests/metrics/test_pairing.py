import pytest

from sitecascade import Dataset, InputError, Sample
from sitecascade.metrics import score
from tests.metrics.build import make_image_dataset, make_named_dataset, make_squares, make_video_dataset

A, B, C = make_squares(0), make_squares(20), make_squares(40)


def test_frames_without_labels_are_unknown_unless_declared_empty():
    truth, predictions = make_video_dataset({1: A, 3: B, 4: C}), make_video_dataset({1: A, 2: A, 3: B, 6: A})
    scores = score(truth, predictions)
    assert (scores.images, scores.tp, scores.fp, scores.fn) == (3, 2, 0, 1)
    assert "2 of the predicted boxes" in scores.notes[0]
    scores = score(truth, predictions, all_frames=True)
    assert (scores.images, scores.tp, scores.fp, scores.fn, scores.notes) == (6, 2, 2, 1, ())
    assert score(truth, predictions, frames=(3, 4)).notes == ()


def test_images_pair_by_name_whatever_their_order_directory_and_suffix():
    truth = make_named_dataset({"train/1.jpg": A, "val/1.jpg": B, "x.v2.jpg": C})
    predictions = make_named_dataset({"x.v2": C, r"C:\set\val\1.png": B, "set/train/1.jpg": A, "other.jpg": A})
    scores = score(truth, predictions)
    assert scores.f1 == 1
    assert "1 of the predictions' images" in scores.notes[0]


def test_an_image_without_predictions_holds_false_negatives():
    scores = score(make_named_dataset({"a.jpg": A, "b.jpg": B}), make_named_dataset({"b.jpg": B}))
    assert scores.recall == 0.5
    assert "lack 1 of the images" in scores.notes[0]


def test_a_range_of_images_keeps_its_position_against_frame_numbers():
    scores = score(
        make_named_dataset({"a.jpg": A, "b.jpg": B, "c.jpg": C}), make_video_dataset({1: A, 2: B, 3: C}), frames=(2, 3)
    )
    assert (scores.images, scores.f1) == (2, 1)


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [
        (make_named_dataset({"z.jpg": A}), "no image is in both sets"),
        (make_named_dataset({"1.jpg": A}), "several images have that file name"),
        (Dataset([*make_named_dataset({"val/1.jpg": A})] * 2), "2 images are named"),
    ],
)
def test_images_that_cannot_be_paired_are_rejected(predictions, cause):
    with pytest.raises(InputError, match=cause):
        score(make_named_dataset({"train/1.jpg": A, "val/1.jpg": B}), predictions)


def test_all_frames_is_limited_before_any_frame_is_created():
    truth, predictions = make_video_dataset({1: A}), make_video_dataset({1: A, 999_999_999: A})
    with pytest.raises(InputError, match="999,999,999, over the limit"):
        score(truth, predictions, all_frames=True)
    assert score(truth, predictions, all_frames=True, frames=(1, 10)).images == 10


def make_coco_truth(labels_by_id):
    samples = [Sample(f"{image_id}.jpg", labels, image_id=image_id) for image_id, labels in labels_by_id.items()]
    return Dataset(samples, ("worker", "truck"), category_ids=(7, 3))


def make_results_list(detections_by_id, category_ids):
    samples = [Sample(str(image_id), boxes, image_id=image_id) for image_id, boxes in detections_by_id.items()]
    return Dataset(samples, tuple(map(str, category_ids)), category_ids=category_ids)


def test_a_results_list_is_paired_by_image_id_and_category_id():
    truth = make_coco_truth({5: A, 0: B.replace(class_id=[1])})
    scores = score(truth, make_results_list({0: B, 5: A.replace(class_id=[1])}, (3, 7)))
    assert (scores.ap50, scores.notes) == (1, ())
    assert score(truth, make_results_list({5: A}, (1,))).tp == 0
    with pytest.raises(InputError, match="image_id 9"):
        score(truth, make_results_list({9: A}, (7,)))
    with pytest.raises(InputError, match="only against its COCO labels"):
        score(make_image_dataset(A), make_results_list({5: A}, (7,)))


def test_a_results_list_follows_the_conventions_of_pycocotools():
    # Equal confidences are ordered by image id, so the false positive of image 0 comes first.
    assert score(make_coco_truth({5: A, 0: A[:0]}), make_results_list({5: A, 0: A}, (7,))).ap50 == 0.5
    truth = make_coco_truth({1: A})
    predictions = make_results_list({1: make_squares(*[50] * 100, 0, confidence=[0.9] * 100 + [0.1])}, (7,))
    assert (score(truth, predictions).ap50, score(truth, predictions).tp) == (0, 1)
    assert score(truth, predictions, max_detections=0).ap50 == pytest.approx(1 / 101)
    crowd_truth = make_coco_truth({1: make_squares(0, 50, class_id=[0, 1], ignore=[False, True])})
    assert score(crowd_truth, make_results_list({1: make_squares(0, 50)}, (7,))).fp == 1
