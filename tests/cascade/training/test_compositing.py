import cv2
import numpy as np
from hypothesis import given, settings

from sitecascade.cascade.training.compositing import PastedInstance, composite_instances
from tests.reference import generators, make_random_bytes


def composite_reference(image, instance):
    left, top, width, height = instance.xywh
    gain, *gammas, start, stop, is_vertical = instance.appearance
    pixels = cv2.resize(instance.pixels.astype(np.float32), (width, height))
    opacity = pixels[..., 3:] / 255
    strip = opacity.swapaxes(0, 1) if is_vertical else opacity
    strip[int(start * len(strip)) : int(stop * len(strip))] = 0
    background = image[top : top + height, left : left + width]
    background[:] = opacity * 255 * np.minimum(pixels[..., :3] * gain / 255, 1) ** gammas + (1 - opacity) * background


@settings(max_examples=40)
@given(generators)
def test_compositing_matches_the_reference_implementation(rng):
    image = make_random_bytes(rng, 40, 50, 3)
    instances = [
        PastedInstance(
            make_random_bytes(rng, *rng.integers(2, 20, 2), 4),
            (*rng.integers(0, 21, 2).tolist(), *rng.integers(1, 21, 2).tolist()),
            [rng.uniform(0.8, 1.2), *rng.choice([1, 1.4], 3), *np.sort(rng.random(2)), rng.integers(2)],
        )
        for _ in range(rng.integers(4))
    ]
    expected = image.astype(np.float64)
    for instance in instances:
        composite_reference(expected, instance)
    composite_instances(image, instances)
    np.testing.assert_allclose(image, expected, atol=4)
