import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitecascade.tracking.motion.background import compute_difference, estimate_illumination_gain, update_background
from tests.reference import generators, make_random_bytes

side_lengths = st.integers(1, 50)


@settings(max_examples=40)
@given(generators, side_lengths, side_lengths)
def test_the_difference_is_the_largest_among_the_colours(rng, height, width):
    image, background = make_random_bytes(rng, 2, height, width, 3)
    np.testing.assert_array_equal(
        compute_difference(image, background), np.abs(image.astype(int) - background).max(axis=2)
    )


@settings(max_examples=60)
@given(generators, side_lengths, side_lengths, st.integers(0, 3), st.floats(0, 2))
def test_blending_applies_the_learning_rate_outside_the_exclusion_mask(rng, height, width, octave, rate):
    image, before = make_random_bytes(rng, 2, height, width, 3)
    exclusion_mask = 255 * rng.integers(0, 2, (max(height >> octave, 1), max(width >> octave, 1)), np.uint8)
    after = before.copy()
    update_background(after, image, exclusion_mask, octave, rate)
    rows, columns = (
        len(exclusion_mask) << octave,
        len(exclusion_mask[0]) << octave,
    )  # downsampling drops an odd last row or column
    is_excluded = np.kron(exclusion_mask, np.ones((1 << octave,) * 2, np.uint8))[:height, :width] > 0
    difference, step = ((pixels.astype(int) - before)[:rows, :columns] for pixels in (image, after))
    assert not step[is_excluded].any()
    assert (np.sign(step[~is_excluded]) == np.sign(difference[~is_excluded])).all()
    assert (np.abs(step) <= np.abs(difference)).all()
    np.testing.assert_allclose(
        step[~is_excluded], min(rate, 1) * difference[~is_excluded], rtol=0, atol=3
    )  # the rate is in 128ths


@settings(max_examples=40)
@given(generators, st.floats(0.5, 1.5), st.integers(12, 200), st.integers(12, 200))
def test_the_illumination_gain_is_the_median_ratio_despite_an_occlusion(rng, gain, height, width):
    background = rng.integers(80, 160, (height, width, 3), np.uint8)
    image = np.rint(background * gain).astype(np.uint8)
    image[: height // 2, : width // 2] = make_random_bytes(rng, height // 2, width // 2, 3)
    assert estimate_illumination_gain(image, background) == pytest.approx(np.median(image / background), abs=0.011)


@pytest.mark.parametrize("case", ["unrelated", "black", "white", "one pixel"])
def test_the_illumination_gain_is_one_without_reliable_pixels(case):
    noise = make_random_bytes(np.random.default_rng(0), 2, 60, 80, 3)
    grey = np.full_like(noise[0], 100)
    image, background = {
        "unrelated": (noise[0] // 2, noise[1]),
        "black": (grey, 0 * grey),
        "white": (grey + 155, grey),
        "one pixel": (grey[:1, :1] * 2, grey[:1, :1]),
    }[case]
    assert estimate_illumination_gain(image, background) == 1
