import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sitecascade.core.downsampling import downsample_2x
from tests import reference


@given(reference.generators, st.integers(2, 9), st.integers(2, 300))
def test_downsampling_matches_opencv(rng, height, width):
    image = reference.make_random_bytes(rng, height, width, 3)
    even = image[: height // 2 * 2, : width // 2 * 2]
    expected = cv2.resize(even, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(downsample_2x(image), expected)
    np.testing.assert_array_equal(downsample_2x(np.asfortranarray(image)), expected)
    assert image.flags.writeable


def test_single_row_keeps_its_height():
    assert downsample_2x(np.array([[[0] * 3, [10] * 3]], np.uint8)).tolist() == [[[5, 5, 5]]]
