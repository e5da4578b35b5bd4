import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade import Dataset, Detections, Sample, load_labels
from sitecascade.core import boxes
from sitecascade.metrics import alignment, score
from tests.metrics.cases import CASES, CLASS, build_dataset, generate_case
from tests.metrics.files import FILE_CASES, write_file_case

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_scores_equal_those_of_pycocotools_and_trackeval(name):
    truth, predictions, frames, iou = generate_case(**CASES[name])
    scores = score(build_dataset(truth, frames), build_dataset(predictions, frames), iou).to_dict()
    assert {key: scores[key] for key in REFERENCE[name]} == pytest.approx(REFERENCE[name], abs=1e-12)


def test_a_class_scores_as_it_does_alone():
    truth, predictions, frames, _ = generate_case(**CASES["three classes"])
    together = score(build_dataset(truth, frames), build_dataset(predictions, frames))
    alone = score(*(build_dataset(rows[rows[:, CLASS] == 0], frames) for rows in (truth, predictions)))
    assert together.per_class["a"] == alone.per_class["a"]
    assert together.ap == pytest.approx(np.mean([part.ap for part in together.per_class.values()]))
    assert together.confusion.diagonal()[:3].tolist() == [part.tp for part in together.per_class.values()]
    assert together.confusion[:, :3].sum() == together.objects
    assert together.confusion[:3].sum() == together.tp + together.fp


corners = st.tuples(st.integers(-6, 6), st.integers(-6, 6), st.integers(-1, 12), st.integers(0, 12))
images = st.lists(st.tuples(st.lists(corners, max_size=6), st.lists(corners, max_size=6)), min_size=1, max_size=4)


def count_reference_matches(truth, predictions, iou):
    overlaps, unmatched = boxes.compute_iou(predictions, truth), list(range(len(truth)))
    for row in overlaps:
        candidates = [column for column in unmatched if row[column] >= iou]
        if candidates:
            unmatched.remove(max(candidates, key=lambda column: (row[column], column)))
    return len(truth) - len(unmatched)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(images, st.sampled_from([0.01, 0.25, 0.5, 1.0]), st.sampled_from([1, 3, 1000]))
def test_matching_equals_the_reference_implementation_for_any_batch_size(images, iou, pair_batch_size):
    arrays = [[boxes.from_xywh(np.reshape(role, (-1, 4)).astype(float)) for role in image] for image in images]
    truth, predictions = (
        Dataset([Sample(str(i), Detections(a[role])) for i, a in enumerate(arrays)]) for role in (0, 1)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "_PAIR_BATCH_SIZE", pair_batch_size)
        scores = score(truth, predictions, iou)
    assert scores.tp == sum(count_reference_matches(*image, iou) for image in arrays)
    assert len(scores.details.aligned.pairs.iou) == sum(np.count_nonzero(boxes.compute_iou(*image)) for image in arrays)


@pytest.mark.parametrize("name", FILE_CASES)
def test_scores_of_files_equal_those_of_the_tools_with_their_own_readers(name, tmp_path):
    truth, predictions = write_file_case(name, tmp_path)
    scores = score(load_labels(truth, results=False), load_labels(predictions, results=True)).to_dict()
    assert {key: scores[key] for key in REFERENCE[name]} == pytest.approx(REFERENCE[name], abs=1e-12)
