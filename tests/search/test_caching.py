import pickle

import numpy as np
import pytest

from sitecascade.features.pyramid import Pyramid
from sitecascade.features.window import Window
from sitecascade.search.caching import CachingPyramid, SampleCache

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def extract_patch(pyramid):
    return Window(4, 4).patches(pyramid, np.array([[8.0, 8, 40, 40]]))


@pytest.mark.parametrize("max_bytes", [0, 10**6])
def test_channels_are_cached_by_image_key_until_the_cache_is_full(max_bytes):
    cache = SampleCache(max_bytes)
    first, second = (extract_patch(Pyramid(image, "hsv")) for image in (IMAGE, ~IMAGE))
    np.testing.assert_array_equal(extract_patch(CachingPyramid(IMAGE, "hsv", "a", cache)), first)
    np.testing.assert_array_equal(extract_patch(CachingPyramid(~IMAGE, "hsv", "b", cache)), second)
    same_key = extract_patch(CachingPyramid(~IMAGE, "hsv", "a", cache))
    np.testing.assert_array_equal(same_key, first if max_bytes else second)
    assert not pickle.loads(pickle.dumps(cache)).arrays
