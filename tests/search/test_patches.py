import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_curve

from sitecascade.search.patches import compute_balanced_accuracy, compute_true_positive_rates
from sitecascade.search.validation_images import load_validation_images
from tests.search.rings import draw_rings


@given(st.lists(st.tuples(st.integers(-4, 4), st.booleans()), max_size=40))
def test_rates_and_accuracy_agree_with_scikit_learn_on_tied_scores(cases):
    scores, objects = map(np.array, zip(*cases, (0, True), (0, False), strict=True))
    fpr, tpr, _ = roc_curve(objects, scores, drop_intermediate=False)
    limits = np.array([0, 0.1, 0.25, 0.5, 1])
    assert compute_true_positive_rates(scores, objects, limits) == pytest.approx(
        [tpr[fpr <= limit].max() for limit in limits]
    )
    assert compute_balanced_accuracy(scores, objects) == pytest.approx(balanced_accuracy_score(objects, scores > 0))


def test_a_sample_keeps_objects_even_among_many_empty_images():
    images = load_validation_images([draw_rings(40, 0, ("disc",)), draw_rings(3, 1)], ["ring"], 30, count=6)
    assert [len(item.labels) for item in images] == [0, 0, 0, 2, 2, 2]


def test_sampled_frames_have_motion_where_the_workers_walk(site_data):
    images = load_validation_images([site_data.between(60, 100)], ["worker"], 40, count=3)
    assert len(images) == 3
    for item in images:
        cells = (item.labels.xyxy * item.motion.shape[1] / item.image.shape[1]).astype(int).clip(0)
        inside = np.mean([item.motion[top:bottom, left:right].mean() for left, top, right, bottom in cells])
        assert inside > 2 * item.motion.mean()
