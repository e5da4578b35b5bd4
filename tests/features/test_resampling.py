import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.features.integral_images import ATLAS_ROW, ATLAS_WIDTH, MAX_COLUMNS, integrate_grids
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.resampling import OCTAVE, request_tiles, resample_cells
from sitecascade.features.simd import LANES
from sitecascade.features.window import Window
from tests.reference import generators, make_random_bytes


def compute_coverage(start, step, count, size):
    """Return the (count, size) weights of source cells in grid cells, with a replicated border."""
    centres = start + (np.arange(count)[:, None] + 0.5) * step
    extent = max(step, 1)
    edges = np.r_[-np.inf, 1:size, np.inf]
    return np.diff(np.clip(edges, centres - extent / 2, centres + extent / 2), axis=1) / extent


def resample_reference(planes, grid):
    plane = planes[int(grid[OCTAVE])]
    left, top, step_x, step_y = grid[:4] / (2 << int(grid[OCTAVE]))
    row_weights = compute_coverage(top, step_y, grid[5], plane.shape[0])
    column_weights = compute_coverage(left, step_x, grid[4], plane.shape[1])
    return np.einsum("ry,cx,yxl->rcl", row_weights, column_weights, plane, optimize=True).reshape(-1, LANES)


def make_random_case(rng):
    """Make two octaves, and finer and coarser grids that lie inside them, on their border and outside."""
    planes = [make_random_bytes(rng, *rng.integers(1, 30, 2), LANES) for _ in range(2)]
    octaves = np.array([(0, *planes[0].shape[1::-1]), (planes[0].size // LANES, *planes[1].shape[1::-1])])
    origins = rng.uniform(-40, 80, (5, 2))
    steps = np.exp(rng.uniform(-1, 3, (5, 2)))
    return planes, octaves, np.c_[origins, steps, rng.integers(1, 12, (5, 2)), rng.integers(2, size=5)]


def flatten_planes(planes):
    return np.concatenate([plane.reshape(-1, LANES) for plane in planes])


@settings(max_examples=80)
@given(generators)
def test_resampling_gives_area_weighted_means(rng):
    planes, octaves, grids = make_random_case(rng)
    errors = resample_cells(flatten_planes(planes), octaves, grids) - np.concatenate(
        [resample_reference(planes, g) for g in grids]
    )
    assert np.abs(errors).max() < 2  # weights are 256ths
    assert abs(errors.mean()) < 0.25


@settings(max_examples=80)
@given(generators)
def test_resampling_reads_only_requested_tiles(rng):
    planes, octaves, grids = make_random_case(rng)
    tiles = np.zeros((2, 30, 30), np.uint8)
    assert request_tiles(grids, 0, octaves, tiles, 1, 1) == sum(1 << int(octave) for octave in set(grids[:, OCTAVE]))
    assert request_tiles(grids, 0, octaves, tiles, 1, 1) == 0
    requested = [mask[: len(plane), : plane.shape[1], None] for mask, plane in zip(tiles, planes, strict=True)]
    assert sum(map(np.sum, requested)) == tiles.sum()
    sparse = [np.where(mask, plane, ~plane) for mask, plane in zip(requested, planes, strict=True)]
    np.testing.assert_array_equal(
        resample_cells(flatten_planes(sparse), octaves, grids), resample_cells(flatten_planes(planes), octaves, grids)
    )


@settings(max_examples=50)
@given(generators, st.lists(st.tuples(st.integers(1, MAX_COLUMNS), st.integers(1, 20)), min_size=1, max_size=8))
def test_the_atlas_holds_the_integral_image_of_each_grid(rng, shapes):
    planes = [make_random_bytes(rng, rows, columns, LANES) for columns, rows in shapes]
    atlas, origins = integrate_grids(flatten_planes(planes), np.array(shapes))
    for plane, origin in zip(planes, origins, strict=True):
        expected = np.pad(plane.cumsum(axis=0).cumsum(axis=1), [(1, 0), (1, 0), (0, 0)])
        top, left = divmod(origin, ATLAS_ROW)
        actual = atlas.reshape(-1, LANES, ATLAS_WIDTH).swapaxes(1, 2)[top:, left:][: len(expected), : len(expected[0])]
        np.testing.assert_array_equal(actual, expected)


def test_patch_contains_its_box_inside_the_margin_at_any_scale():
    window = Window(4, 6, margin=2)
    for cell in (4, 8, 16, 32):
        image = np.zeros((16 * cell, 16 * cell, 3), np.uint8)
        image[4 * cell : 10 * cell, 6 * cell : 10 * cell] = 200
        patch = window.patches(Pyramid(image, "hsv"), np.array([[6.0, 4, 10, 10]]) * cell)
        np.testing.assert_array_equal(patch[0, ..., 0], np.pad(np.full((6, 4), 200), 2))
        assert (window.inside(patch)[..., 0] == 200).all()
