import json
import math

import pytest

from sitecascade import Dataset, Detections, InputError, Sample
from sitecascade.metrics import score
from tests.metrics.build import make_image_dataset, make_squares

TRUTH = make_image_dataset(make_squares(0, 20, 40, 60))
PREDICTIONS = make_image_dataset(make_squares(0, 100, 20, 1, 120, confidence=[0.9, 0.8, 0.7, 0.6, 0.5]))


def test_a_worked_example():
    scores = score(TRUTH, PREDICTIONS)
    assert (scores.tp, scores.fp, scores.fn) == (2, 3, 2)
    assert (scores.precision, scores.recall, scores.f1, scores.accuracy) == pytest.approx((2 / 5, 2 / 4, 4 / 9, 2 / 7))
    assert scores.ap_voc == pytest.approx((3 * 1 + 3 * 2 / 3) / 11)
    assert scores.ap == pytest.approx((26 * 1 + 25 * 2 / 3) / 101)
    assert (scores.best_f1, scores.best_confidence) == pytest.approx((4 / 7, 0.7))
    assert scores.tracking is None


def test_an_operating_point_changes_the_counts_but_not_ap():
    scores = score(TRUTH, PREDICTIONS, min_confidence=0.8)
    assert (scores.tp, scores.fp, scores.fn) == (1, 1, 3)
    assert scores.confusion.tolist() == [[1, 1], [3, 0]]
    assert scores.ap == score(TRUTH, PREDICTIONS).ap


def test_the_best_threshold_never_splits_equal_confidences():
    assert score(make_image_dataset(make_squares(0)), make_image_dataset(make_squares(0, 50))).best_f1 == pytest.approx(
        2 / 3
    )


def test_predictions_inside_an_ignored_region_count_for_nothing():
    truth = Detections([[0, 0, 10, 10], [50, 0, 150, 100]], ignore=[False, True])
    scores = score(make_image_dataset(truth), make_image_dataset(make_squares(0, 60, 80, 200)))
    assert (scores.objects, scores.tp, scores.fp) == (1, 1, 1)


def test_a_class_of_nothing_but_ignored_boxes_covers_every_class():
    classes = ("worker", "unclear")
    truth = make_image_dataset(make_squares(0, 50, class_id=[0, 1], ignore=[False, True]), classes)
    assert score(truth, make_image_dataset(make_squares(0, 50), classes)).precision == 1


def test_the_confusion_matrix_has_the_truth_in_columns():
    classes = ("truck", "roller")
    truth, predictions = make_squares(0, 20, 40, class_id=[0, 0, 1]), make_squares(0, 20, 90, class_id=[0, 1, 0])
    assert score(make_image_dataset(truth, classes), make_image_dataset(predictions, classes)).confusion.tolist() == [
        [1, 0, 1],
        [1, 0, 0],
        [0, 1, 0],
    ]


def test_images_are_grouped_by_the_size_of_their_objects():
    big, tiny = make_squares(0, size=100), make_squares(200)
    labels = [big, tiny, Detections.merge([big, tiny]), Detections()]
    truth = Dataset([Sample(str(i), boxes, size=(400, 400)) for i, boxes in enumerate(labels)])
    scores = score(truth, Dataset([Sample(str(i), big) for i in range(4)]))
    assert {name: (part.images, part.tp, part.fp, part.fn) for name, part in scores.per_size.items()} == {
        "large": (1, 1, 0, 0),
        "small": (1, 0, 1, 1),
        "diverse": (1, 1, 0, 1),
    }
    assert "diverse (1)" in str(scores)
    assert score(TRUTH, PREDICTIONS).per_size == {}


@pytest.mark.parametrize("nothing", [Dataset([]), make_image_dataset(Detections())])
def test_no_predictions_score_zero_and_give_valid_json(nothing):
    values = json.loads(json.dumps(score(TRUTH, nothing).to_dict(), allow_nan=False))
    assert (values["precision"], values["recall"], values["ap50"], values["fn"]) == (None, 0, 0, 4)


def test_an_empty_scene_has_false_positives_but_no_ap():
    scores = score(make_image_dataset(Detections()), PREDICTIONS)
    assert (scores.fp, scores.precision) == (5, 0)
    assert math.isnan(scores.ap)
    assert "nan" not in str(scores)


@pytest.mark.parametrize(
    ("truth", "predictions", "iou", "cause"),
    [
        (TRUTH, PREDICTIONS, 0, "iou must be above 0"),
        (TRUTH, PREDICTIONS, math.nan, "iou must be above 0"),
        (Dataset([]), PREDICTIONS, 0.5, "no labelled image"),
        (TRUTH, make_image_dataset(make_squares(math.nan)), 0.5, "a.jpg: .* not a finite number"),
        (TRUTH, make_image_dataset(make_squares(0, class_id=[3])), 0.5, "class_id outside"),
    ],
)
def test_unusable_input_names_its_cause(truth, predictions, iou, cause):
    with pytest.raises(InputError, match=cause):
        score(truth, predictions, iou)
