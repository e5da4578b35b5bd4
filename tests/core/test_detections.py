import pytest

import sitecascade as sc


def test_selecting_rows_keeps_every_column():
    detections = sc.Detections([[0, 0, 1, 1], [2, 2, 3, 3]], [0.2, 0.9], [4, 5], tracker_id=[7, 8])
    expected = sc.Detections([[2, 2, 3, 3]], [0.9], [5], tracker_id=[8])
    assert detections[detections.confidence > 0.5] == detections[1] == expected


def test_merging_fills_in_the_columns_that_a_part_lacks():
    parts = [sc.Detections([[0, 0, 1, 1]], tracker_id=[3]), sc.Detections(), sc.Detections([[0, 0, 2, 2]], ignore=[1])]
    merged = sc.Detections.merge(parts)
    assert (merged.tracker_id.tolist(), merged.ignore.tolist(), merged.velocity) == ([3, -1], [False, True], None)


@pytest.mark.parametrize(
    "columns", [{"xyxy": [0, 0, 1, 1]}, {"xyxy": [[0, 0, 1]]}, {"xyxy": [[0, 0, 1, 1]], "confidence": [1, 1]}], ids=str
)
def test_column_of_the_wrong_shape_is_rejected_by_name(columns):
    with pytest.raises(sc.InputError, match=f"{list(columns)[-1]} must have the shape"):
        sc.Detections(**columns)
