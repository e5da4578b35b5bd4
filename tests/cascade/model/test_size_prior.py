from dataclasses import replace

import numpy as np
import pytest

from sitecascade.cascade.model.size_prior import SizePrior
from sitecascade.core import boxes

CENTRES = np.random.default_rng(0).uniform((50, 50), (590, 430), (200, 2))
XYXY = boxes.from_centres(CENTRES, (20 + CENTRES[:, 1:] / 8) * (2**-0.5, 2**0.5))  # scale = 20 + y / 8


def test_rotated_shapes_are_scanned_only_on_request():
    assert SizePrior.fit(XYXY, 4, include_rotated=False).log_aspects == pytest.approx([np.log(0.5)])
    rotated = SizePrior.fit(XYXY, 4, include_rotated=True).log_aspects
    assert (rotated.min(), rotated.max()) == pytest.approx((np.log(0.5), np.log(2)), abs=0.05)


def test_the_perspective_map_recovers_the_plane_and_restricts_the_scan():
    prior = SizePrior.fit(XYXY, 4, include_rotated=False)
    scale_map = prior.fit_perspective_map(XYXY, 640, 480)
    expected = 20 + (np.arange(2, 14) + 0.5) * 30 / 8
    np.testing.assert_allclose(np.sqrt(scale_map.prod(axis=0))[2:14, 8], expected, rtol=0.01)
    bounds = replace(prior, maps=scale_map[None]).plan_scales(640, 480, view=0).centre_bounds
    assert bounds[0, 3] < 240 < bounds[-1, 1]
