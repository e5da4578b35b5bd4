"""A textured synthetic view with a red square, for tests that need frames but no trained model."""

import cv2
import numpy as np

SIZE = (320, 240)


def create_background(seed=0):
    """Return grey rectangles of random sizes and levels."""
    rng = np.random.default_rng(seed)
    image = np.full((*SIZE[::-1], 3), 120, np.uint8)
    for x, y, width, height, level in rng.integers((-10, -10, 4, 4, 50), (*SIZE, 30, 30, 220), (500, 5)).tolist():
        cv2.rectangle(image, (x, y), (x + width, y + height), (level,) * 3, cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def draw_frame(background, index, centres=(), noise=3):
    """Return `background` with seeded sensor noise and a red square of 40 pixels at each of `centres`."""
    image = cv2.add(background, np.random.default_rng(index).integers(0, noise + 1, background.shape, np.uint8))
    for x, y in np.rint(centres).astype(int).reshape(-1, 2).tolist():
        cv2.rectangle(image, (x - 20, y - 20), (x + 19, y + 19), (0, 0, 255), cv2.FILLED)
    return image
