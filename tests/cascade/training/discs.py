"""Small synthetic images of discs, which train in a moment."""

import zlib

import cv2
import numpy as np

import sitecascade as sc

ORANGE = 20, 110, 240
SIZE = 256, 192
FAST = {"n_stages": 24, "mining_rounds": 1, "turns": "none", "n_jobs": 1}


class Clip(list):
    """A list of frames as a video."""

    def __init__(self, images, fps):
        super().__init__(sc.Frame(image, index + 1, index / fps) for index, image in enumerate(images))
        self.fps = fps


def draw_texture(rng, size=SIZE):
    coarse = rng.integers(70, 170, (size[1] // 8, size[0] // 8, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def sample_boxes(rng, count, side=28, size=SIZE):
    """Return boxes that do not touch, in random cells of a grid."""
    step = side + 20
    columns = size[0] // step
    cells = rng.choice(columns * (size[1] // step), count, replace=False)
    corners = np.c_[cells % columns, cells // columns] * step + rng.integers(6, 15, (count, 2))
    return np.hstack([corners, corners + side]).astype(float)


def draw_discs(background, xyxy, colour=ORANGE):
    image = background.copy()
    for box in np.asarray(xyxy, int):
        centre = ((box[:2] + box[2:]) // 2).tolist()
        radius = int(box[2] - box[0]) // 2
        cv2.circle(image, centre, radius, colour, -1)
        cv2.circle(image, centre, radius // 3, (255, 255, 255), -1)
    return image


def create_sample(image, xyxy, **columns):
    name = f"{zlib.crc32(image)}.png"
    return sc.Sample(name, sc.Detections(xyxy, **columns), size=image.shape[1::-1], read=lambda: image)
