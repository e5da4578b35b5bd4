from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.cascade.inference.postprocessing import apply_box_voting
from sitecascade.cascade.inference.sliding_window import Scales, plan_grids, scan_grids
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.core import boxes
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.resampling import LEFT
from sitecascade.features.window import Window
from tests import reference

windows = st.builds(Window, st.integers(3, 6), st.integers(3, 6), st.integers(0, 2), st.integers(1, 3))


def list_lattice_boxes(window, shape, centre_bounds):
    """Return the boxes at multiples of the stride, between those centred nearest to the corners of `centre_bounds`."""
    step = shape / (window.columns, window.rows) * window.stride
    first, last = np.floor((centre_bounds.reshape(2, 2) - shape / 2) / step + 0.5).astype(int)
    corners = np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T * step
    return np.hstack([corners, corners + shape])


def to_sorted_rows(xyxy, scores):
    return sorted(map(tuple, np.c_[xyxy, scores].tolist()))


def create_random_case(rng, window, channels, width, height):
    image = reference.make_random_bytes(rng, height, width, 3)
    shapes = rng.integers(6, 40, (2, 2)) / 4 * (window.columns, window.rows)  # quarters of a pixel are exact
    scales = Scales(shapes, np.array([[0.0, 0, width, height], [0.3 * width, 0.2 * height, width, 0.9 * height]]))
    xyxy = np.vstack([list_lattice_boxes(window, *scale) for scale in zip(shapes, scales.centre_bounds, strict=True)])
    patches = window.patches(Pyramid(image, channels), xyxy)
    return Pyramid(image, channels), scales, xyxy, patches, reference.make_random_ensemble(rng, patches[::7], 4, 2)


@settings(max_examples=30)
@given(
    reference.generators, windows, st.sampled_from(list(CHANNEL_SETS)), st.sampled_from([(9, 5), (700, 12), (12, 600)])
)
def test_a_scan_equals_scoring_each_window_as_a_training_patch(rng, window, channels, size):
    pyramid, scales, xyxy, patches, ensemble = create_random_case(rng, window, channels, *size)
    stage_scores = reference.compute_stage_scores(ensemble, patches)
    is_accepted = reference.compute_acceptance_mask(stage_scores, ensemble.rejection_thresholds)
    (accepted,) = scan_grids(pyramid, window, plan_grids(window, scales), [ensemble])
    assert to_sorted_rows(accepted.xyxy, accepted.scores) == to_sorted_rows(
        xyxy[is_accepted[-1]], stage_scores.sum(axis=0)[is_accepted[-1]]
    )
    assert (accepted.window_count, accepted.tree_evaluation_count) == (len(xyxy), len(xyxy) + is_accepted[:-1].sum())


@settings(max_examples=20)
@given(reference.generators, windows)
def test_region_scan_returns_the_windows_centred_in_it_with_unchanged_scores(rng, window):
    pyramid, scales, *_, ensemble = create_random_case(rng, window, "gradient", 120, 100)
    ensemble = replace(ensemble, rejection_thresholds=np.full(len(ensemble), -np.inf, np.float32))
    region = np.tile(rng.uniform(0, 40, 2), 2) + np.array([0, 0, 60, 50])
    (full,) = scan_grids(pyramid, window, plan_grids(window, scales), [ensemble])
    (partial,) = scan_grids(pyramid, window, plan_grids(window, scales, region[None]), [ensemble])
    centres = boxes.get_centres(full.xyxy)
    is_inside = ((centres >= region[:2]) & (centres <= region[2:])).all(axis=1)
    partial_rows = set(to_sorted_rows(partial.xyxy, partial.scores))
    assert set(to_sorted_rows(full.xyxy[is_inside], full.scores[is_inside])) <= partial_rows
    assert partial_rows < set(to_sorted_rows(full.xyxy, full.scores))


def test_window_count_is_proportional_to_the_region_count():
    window = Window(3, 3)
    scales = Scales(np.full((1, 2), 6.0), np.array([[0.0, 0, 300, 300]]))
    pyramid = Pyramid(np.zeros((300, 300), np.uint8), "hsv")
    regions = np.tile(np.mgrid[5:205:10, 5:205:10].reshape(2, -1).T, 2) + np.array([0, 0, 6, 4])
    for count in (0, 1, 400):
        (accepted,) = scan_grids(pyramid, window, plan_grids(window, scales, regions[:count]), [create_stump(0, 1, 1)])
        assert accepted.xyxy.shape == (4 * 3 * count, 4)


@given(st.integers(1, 8), st.integers(1, 4))
def test_a_scan_spread_over_frames_covers_each_region_in_every_frame(region_count, period):
    shapes = np.repeat([[6.0], [7.0], [8.0], [9.0]], 2, axis=1)
    regions = np.arange(region_count)[:, None] * (100, 0, 100, 0) + (40.0, 40, 60, 60)
    grids = plan_grids(Window(3, 3), Scales(shapes, np.tile([0.0, 0, 900, 100], (4, 1))), regions)
    for frame_index in range(period):
        assert set(grids[frame_index::period, LEFT] // 100) == set(range(region_count))


def create_stump(threshold, width, height):
    """Return a stump that accepts a window if the grey sum of its top-left cells is at least `threshold`."""
    features = np.array([[[0, 0, 0, 0, width, height]]], np.int16)
    leaves = np.array([[-1, 1]], np.float32)
    return TreeEnsemble(features, np.array([[threshold]], np.int32), leaves, np.zeros(1, np.float32))


def test_sums_are_exact_where_a_single_integral_image_would_overflow():
    image = np.full((3008, 3200, 3), 255, np.uint8)
    assert image[..., 0].sum(dtype=np.int64) > 2**31
    image[-16:, -16:] = 254
    scales = Scales(np.array([[16.0, 16]]), np.array([[8.0, 8, 3192, 3000]]))
    cascades = [create_stump(16 * 254, 4, 4), create_stump(16 * 255, 4, 4), create_stump(16 * 255 + 1, 4, 4)]
    window = Window(4, 4, stride=4)
    accepted = scan_grids(Pyramid(image, "hsv"), window, plan_grids(window, scales), cascades)
    assert [len(result.xyxy) for result in accepted] == [200 * 188, 200 * 188 - 1, 0]
    assert [3184, 2992, 3200, 3008] not in accepted[1].xyxy.tolist()


def test_overlapping_windows_are_merged_by_box_voting():
    xyxy = np.array([[0.0, 0, 10, 10], [50, 0, 60, 10], [2, 0, 12, 10]])
    merged, scores, support = apply_box_voting(xyxy, np.array([1, 5, 1 + 2 * np.log(3)]), 0.5, temperature=2)
    np.testing.assert_allclose(merged, [[50, 0, 60, 10], [1.5, 0, 11.5, 10]])
    np.testing.assert_allclose([scores, support], [[5, 1 + 2 * np.log(3)], [1, 4 / 3]])
