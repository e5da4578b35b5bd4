"""The constants in these reference implementations are part of the model format and must not change."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.color import rgb2hsv

from sitecascade.core.downsampling import downsample_2x
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.pyramid import Pyramid
from tests.reference import generators, make_random_bytes

HUES, SATURATIONS = slice(1, 6), slice(6, 11)
side_lengths = st.integers(2, 90)


def create_grid(left, top, columns, rows):
    """Return a grid that coincides with the finest cells."""
    return np.array([[2 * left, 2 * top, 2, 2, columns, rows, 0]], np.float64)


def compute_cells(image, channels, motion=None):
    pyramid = Pyramid(image, channels)
    rows, columns = image.shape[0] // 2, image.shape[1] // 2
    if motion is not None:
        pyramid.set_motion(motion)
    return pyramid.sample(create_grid(0, 0, columns, rows)).reshape(rows, columns, -1)


def sum_cells(plane):
    rows, columns = plane.shape[0] // 2, plane.shape[1] // 2
    return plane[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).sum(axis=(1, 3))


def compute_grey(image):
    return image @ np.array([0.25, 0.5, 0.25])


def compute_reference_hsv(image):
    hue, saturation, _ = np.moveaxis(rgb2hsv(image[..., ::-1]), 2, 0)
    is_chromatic = np.ptp(image, axis=2) >= 16
    hue_bin = np.where(is_chromatic, np.floor(5 * hue + 0.5 + 1e-9) % 5, -1)
    saturation_bin = np.where(is_chromatic, np.minimum(np.floor(5 * saturation + 1e-9), 4), 0)
    fractions = [63 * sum_cells(bins == k) for bins in (hue_bin, saturation_bin) for k in range(5)]
    return np.dstack([np.floor(sum_cells(compute_grey(image)) / 4), *fractions])


def compute_reference_gradient(image, motion):
    padded = np.pad(compute_grey(image), 1, mode="edge")
    gradient_x, gradient_y = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    magnitude = np.hypot(gradient_x, gradient_y)
    angle = np.arctan2(gradient_y, gradient_x)
    cos_30 = np.cos(np.pi / 6)
    gain = 9 / np.sqrt(sum_cells(magnitude) + 8)
    b, g, r = np.moveaxis(downsample_2x(image).astype(float), 2, 0)
    grey = compute_grey(downsample_2x(image))
    colour_gain = 160 / (grey + 48)
    planes = {
        "grey": grey,
        "red-green": 128 + (r - g) * colour_gain,
        "blue-yellow": 128 + (b - (r + g) / 2) * colour_gain,
        "gradient": sum_cells(magnitude) * gain,
        "chroma": np.ptp([b, g, r], axis=0) * colour_gain,
        "red": (r - np.maximum(g, b)) * colour_gain,
        "yellow": (np.minimum(r, g) - b) * colour_gain,
        "blue": (b - np.maximum(r, g)) * colour_gain,
        "motion": 20 * np.sqrt(motion.astype(float)),
        "foreground": 16 * (motion - 10.0),
    }
    for degrees in range(0, 180, 30):
        bin_weight = np.maximum(np.abs(np.cos(angle - np.radians(degrees))) - cos_30, 0) / (1 - cos_30)
        planes[f"gradient at {degrees} degrees"] = sum_cells(magnitude * bin_weight) * gain
    return np.dstack([planes[name] for name in CHANNEL_SETS["gradient"].channel_names]).clip(0, 255)


def create_noise_image(rng, height, width):
    """Noise of any contrast, so that channels neither always saturate nor always vanish."""
    noise = rng.normal(rng.uniform(0, 255, 3), rng.choice([3, 15, 100]), (height, width, 3))
    return noise.clip(0, 255).astype(np.uint8)


@settings(max_examples=60)
@given(generators, side_lengths, side_lengths)
def test_hsv_cells_equal_the_reference(rng, height, width):
    image = create_noise_image(rng, height, width)
    np.testing.assert_array_equal(
        compute_cells(image, "hsv")[..., : len(CHANNEL_SETS["hsv"].channel_names)], compute_reference_hsv(image)
    )


@settings(max_examples=60)
@given(generators, side_lengths, side_lengths)
def test_gradient_cells_are_the_reference_rounded_down(rng, height, width):
    image = create_noise_image(rng, height, width)
    motion = (make_random_bytes(rng, height // 2, width // 2) >> rng.integers(4)).astype(np.uint8)
    np.testing.assert_allclose(
        compute_cells(image, "gradient", motion) + 0.5, compute_reference_gradient(image, motion), rtol=0, atol=0.7
    )


@settings(max_examples=30)
@given(generators, st.sampled_from(list(CHANNEL_SETS)))
def test_cells_do_not_depend_on_which_were_read_before(rng, channels):
    image = create_noise_image(rng, 101, 203)
    whole = compute_cells(image, channels)
    pyramid = Pyramid(image, channels)
    for _ in range(6):
        (left, right), (top, bottom) = (np.sort(rng.choice(n + 1, 2, replace=False)) for n in (101, 50))
        part = pyramid.sample(create_grid(left, top, right - left, bottom - top))
        np.testing.assert_array_equal(part, whole[top:bottom, left:right].reshape(part.shape))


@pytest.mark.parametrize("bgr", [(20, 20, 220), (50, 20, 220), (20, 50, 220)], ids=["red", "crimson", "scarlet"])
def test_reds_on_both_sides_of_the_hue_wrap_share_a_bin(bgr):
    assert (compute_cells(np.full((4, 4, 3), bgr, np.uint8), "hsv")[..., HUES] == [252, 0, 0, 0, 0]).all()


@pytest.mark.parametrize("level", [8, 128, 247])
def test_grey_noise_has_no_hue_and_no_saturation(level):
    values = compute_cells(np.random.default_rng(0).integers(level - 6, level + 7, (32, 32, 3), np.uint8), "hsv")
    assert not values[..., HUES].any()
    assert (values[..., SATURATIONS] == [252, 0, 0, 0, 0]).all()


def test_motion_of_another_size_is_rejected():
    with pytest.raises(ValueError, match="does not fit"):
        Pyramid(np.zeros((20, 20, 3), np.uint8), "gradient").set_motion(np.zeros((9, 10), np.uint8))
