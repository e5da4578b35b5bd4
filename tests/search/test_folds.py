from types import SimpleNamespace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sitecascade import Dataset, Detections, InputError, Sample
from sitecascade.search.folds import split_into_folds

BOX = Detections([[0, 0, 20, 20]])


def create_dataset(has_objects, fps=None):
    samples = [
        Sample(str(n), BOX if has_objects[n] else Detections(), frame=n if fps else None) for n in sorted(has_objects)
    ]
    return Dataset(samples, video=fps and SimpleNamespace(fps=fps))


def get_numbers(sets):
    return [int(sample.name) for data in sets for sample in data]


@given(
    st.dictionaries(st.integers(1, 400), st.booleans(), min_size=15),
    st.sampled_from([None, 0.5, 7, 25]),
    st.integers(2, 4),
)
def test_each_image_validates_once_and_all_but_its_neighbours_train(has_objects, fps, count):
    has_objects = has_objects if fps else dict(enumerate(has_objects.values()))
    try:
        splits = split_into_folds([create_dataset(has_objects, fps)], count)
    except InputError:
        assume(False)
    assert sorted(n for split in splits for n in get_numbers(split.validation)) == sorted(has_objects)
    for training, validation in splits:
        held_out = get_numbers(validation)
        assert get_numbers(training) == [
            n for n in sorted(has_objects) if min(abs(n - m) for m in held_out) > max(fps or 1, 1)
        ]
        assert not fps or held_out == [n for n in sorted(has_objects) if held_out[0] <= n <= held_out[-1]]


def test_every_fold_of_cropped_patches_has_both_kinds():
    splits = split_into_folds([create_dataset({n: n < 6 for n in range(12)})], 3)
    assert [get_numbers(split.validation) for split in splits] == [[0, 1, 6, 7], [2, 3, 8, 9], [4, 5, 10, 11]]


def test_a_clip_too_short_to_separate_training_from_validation_is_rejected():
    with pytest.raises(InputError, match="too few"):
        split_into_folds([create_dataset(dict.fromkeys(range(1, 40), True), 25)], 3)
