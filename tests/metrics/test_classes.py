import pytest

from sitecascade import InputError
from sitecascade.metrics import score
from tests.metrics.build import make_image_dataset, make_squares


def make_two_objects(classes, class_id=(0, 1)):
    return make_image_dataset(make_squares(0, 20, class_id=class_id), classes)


def make_one_object(class_name):
    return make_image_dataset(make_squares(0), (class_name,))


NAMED = make_two_objects(("worker", "truck"))


@pytest.mark.parametrize(
    ("predictions", "expected_names"),
    [
        (make_two_objects(("truck", "crane", "worker"), (2, 0)), ("worker", "truck")),
        (make_two_objects(("Worker", "TRUCK")), ("worker", "truck")),
        (make_two_objects(("object",), (0, 0)), ("object",)),
        (make_two_objects((), (4, 7)), ("object",)),
    ],
)
def test_classes_pair_by_name_unless_the_predictions_have_none(predictions, expected_names):
    scores = score(NAMED, predictions)
    assert (scores.f1, scores.class_names) == (1, expected_names)


@pytest.mark.parametrize("true_name", ["object", "1"])
@pytest.mark.parametrize("predicted_names", [("person", "car"), ("1", "3")])
def test_labels_without_names_require_a_selection_from_several_predicted_classes(true_name, predicted_names):
    truth, predictions = make_one_object(true_name), make_two_objects(predicted_names)
    with pytest.raises(InputError, match="--classes"):
        score(truth, predictions)
    assert score(truth, predictions, classes=predicted_names[:1]).f1 == 1
    assert score(truth, predictions, classes=predicted_names).fp == 1
    assert score(truth, predictions, one_class=True).fp == 1


def test_a_class_that_was_never_labelled_is_omitted_with_a_note():
    scores = score(make_one_object("worker"), NAMED)
    assert scores.f1 == 1
    assert "lack their class: 1 of" in scores.notes[0]


@pytest.mark.parametrize("names", [("person", "lorry"), ("1", "2"), ("2", "1"), ("0", "1")])
@pytest.mark.parametrize("order", [1, -1])
def test_classes_without_a_common_name_require_a_mapping(names, order):
    datasets = (NAMED, make_two_objects(names))[::order]
    with pytest.raises(InputError, match=r"no class is in both sets.*--class-names"):
        score(*datasets)
    assert score(*datasets, one_class=True).f1 == 1
    assert score(*datasets, class_names=dict(zip(names, ["worker", "truck"], strict=True))).f1 == 1
    assert score(*datasets, class_names=dict(zip(names, ["truck", "worker"], strict=True))).f1 == 0


def test_selected_classes_apply_after_renaming():
    scores = score(NAMED, make_two_objects(("1", "2")), classes=["truck"], class_names={1: "worker", 2: "truck"})
    assert (scores.class_names, scores.tp, scores.fp) == (("truck",), 1, 0)
    with pytest.raises(InputError, match="no class is named 'crane'"):
        score(NAMED, NAMED, classes=["crane"])


@pytest.mark.parametrize(("predicted_name", "classes"), [("person", None), ("1", None), ("1", ["1"])])
def test_a_distractor_class_is_kept_and_does_not_count_as_a_second_class(predicted_name, classes):
    truth = make_image_dataset(make_squares(0, 20, class_id=[0, 1], ignore=[False, True]), ("1", "7"))
    scores = score(truth, make_two_objects((predicted_name,), (0, 0)), classes=classes)
    assert (scores.tp, scores.fp) == (1, 0)
