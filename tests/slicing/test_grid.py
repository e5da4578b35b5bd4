import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade import InputError
from sitecascade.slicing.grid import choose_grid, compute_tile_grid, parse_grid

counts = st.integers(1, 12)
lengths = st.integers(1, 400)
fractions = st.floats(0, 0.9)


def test_three_by_two_follows_the_slicing_papers_formula():
    tiles = compute_tile_grid((2600, 1500), "3x2", (0.2, 0.5))
    assert tiles.tolist() == [[x, y, x + 1000, y + 1000] for y in (0, 500) for x in (0, 800, 1600)]


@settings(derandomize=True, deadline=None)
@given(st.tuples(lengths, lengths), st.tuples(counts, counts), st.tuples(fractions, fractions))
def test_equal_tiles_cover_every_pixel_and_no_more(size, grid, overlap):
    tiles = compute_tile_grid(size, grid, overlap)
    covered = np.zeros(size[::-1], bool)
    for left, top, right, bottom in tiles:
        covered[top:bottom, left:right] = True
    assert covered.all()
    assert tiles.min() == 0 and tuple(tiles[:, 2:].max(axis=0)) == size
    assert len(np.unique(tiles[:, 2:] - tiles[:, :2], axis=0)) == 1
    assert len(np.unique(tiles, axis=0)) == len(tiles)


def test_choose_grid_inverts_the_formula_and_respects_max_tiles():
    assert choose_grid((2600, 1800), 1000, 0.2) == (3, 2)
    assert choose_grid((2600, 1800), 9000, 0.2) == (1, 1)
    assert 40 <= np.prod(choose_grid((2600, 1800), 3, 0.2, max_tiles=50)) <= 50


@pytest.mark.parametrize("text", ["3x2", " 3 X 2 ", "3\u00d72", (3, 2), np.array([3, 2])])
def test_parse_grid_accepts_spelling_variants(text):
    assert parse_grid(text) == (3, 2)


@pytest.mark.parametrize("tiles", ["3", "0x2", "-1x2", "3x2x1", "", 3, (2.5, 2), "1000x1000"])
def test_invalid_grids_are_rejected(tiles):
    with pytest.raises(InputError, match="tiles"):
        parse_grid(tiles)


@pytest.mark.parametrize("overlap", [1, -0.1, 20, float("nan"), (0.1, 0.1, 0.1)])
def test_invalid_overlaps_are_rejected(overlap):
    with pytest.raises(InputError, match="overlap"):
        compute_tile_grid((100, 100), (2, 2), overlap)
