import numpy as np
import pytest
from hypothesis import given, settings
from scipy.ndimage import map_coordinates

from sitecascade.cascade.inference.postprocessing import apply_box_voting
from sitecascade.cascade.inference.scoring import ScoringConfig, apply_size_prior, compute_containment_penalty
from sitecascade.core import boxes
from sitecascade.core.nms import apply_nms, find_suppressors
from tests.reference import generators


def sample_boxes(rng):
    return boxes.from_xywh(rng.uniform((-20, -20, 10, 10), (90, 70, 50, 50), (rng.integers(30), 4)))


@settings(max_examples=40)
@given(generators)
def test_box_voting_returns_the_weighted_mean_of_the_suppressed_boxes(rng):
    xyxy = sample_boxes(rng)
    scores = rng.normal(0, 2, len(xyxy))
    means, kept_scores, support = apply_box_voting(xyxy, scores, 0.3, 0.7)
    kept = apply_nms(xyxy, scores, 0.3)
    weights = np.exp((scores - scores[kept, None]) / 0.7) * (find_suppressors(xyxy, scores, 0.3) == kept[:, None])
    np.testing.assert_array_equal(kept_scores, scores[kept])
    np.testing.assert_allclose(support, weights.sum(axis=1))
    np.testing.assert_allclose(means, weights @ xyxy / support[:, None], atol=1e-9)


@settings(max_examples=40)
@given(generators)
def test_size_prior_moves_a_box_towards_the_expected_size_at_its_position(rng):
    xyxy = sample_boxes(rng)
    cell_count = rng.integers(1, 6)
    size_map = rng.uniform((2.5, 0.2), (4, 0.6), (cell_count, cell_count, 2)).astype(np.float32)
    resized, penalties = apply_size_prior(xyxy, size_map, (100, 80), 0.1, ScoringConfig())
    x, y = (boxes.get_centres(xyxy) / (100, 80) * cell_count - 0.5).T
    log_scale, band = (map_coordinates(size_map[..., k], [y, x], order=1, mode="nearest") for k in (0, 1))
    excess = np.log(boxes.compute_areas(xyxy)) / 2 - log_scale
    size_factors = np.exp(-excess * 0.01 / (0.01 + (band / 3) ** 2))[:, None]
    expected = boxes.from_centres(boxes.get_centres(xyxy), boxes.get_sizes(xyxy) * size_factors)
    np.testing.assert_allclose(resized, expected, atol=1e-3)
    np.testing.assert_allclose(penalties, np.minimum((excess / band) ** 2, 2.5), atol=1e-4)


@pytest.mark.parametrize(("penalises_contact", "expected"), [(False, [0, 0, 0.5, 3.1, 0]), (True, [0, 2, 2.5, 5.1, 0])])
def test_containment_penalty_increases_with_coverage_by_a_better_box(penalises_contact, expected):
    best = [0, 0, 40, 40]
    touching = [38, 0, 78, 40]
    overlapping = [0, 30, 40, 70]
    contained = [5, 5, 15, 15]
    disjoint = [90, 0, 99, 9]
    xyxy = np.array([best, touching, overlapping, contained, disjoint], float)
    penalties = compute_containment_penalty(xyxy, -np.arange(5.0), penalises_contact, ScoringConfig())
    assert penalties == pytest.approx(expected)
