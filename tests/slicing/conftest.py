import cv2
import numpy as np
import pytest

from sitecascade import Detections


class RectangleDetector:
    """Detects rectangles by their unique blue level, with the size limit of a network with a small input.

    It does not detect scales under 1/16 of the image, and scores a truncated rectangle above a complete one.
    """

    class_names_ = ("truck", "excavator")

    def __init__(self):
        self.shapes = []

    def __call__(self, image):
        self.shapes.append(image.shape[:2])
        height, width = image.shape[:2]
        level = cv2.extractChannel(image, 0)
        rows = []
        for value in np.flatnonzero(cv2.calcHist([level], [0], None, [256], [0, 256]).ravel()[1:]) + 1:
            x, y, w, h = cv2.boundingRect((level == value).view(np.uint8))
            if w * h >= width * height / 16**2:
                is_truncated = x == 0 or y == 0 or x + w == width or y + h == height
                rows.append((x, y, x + w, y + h, 0.95 if is_truncated else 0.8, value // 128))
        table = np.reshape(rows, (-1, 6))
        return Detections(table[:, :4], table[:, 4], table[:, 5])


@pytest.fixture
def detector():
    return RectangleDetector()


@pytest.fixture(scope="session")
def draw_rectangles():
    def draw_rectangles(xyxy, class_id=None, size=(1920, 1080)):
        image = np.zeros((size[1], size[0], 3), np.uint8)
        for index, (left, top, right, bottom) in enumerate(xyxy):
            image[top:bottom, left:right] = 1 + index + (128 * class_id[index] if class_id else 0)
        return image

    return draw_rectangles


@pytest.fixture(scope="session")
def get_sorted_boxes():
    return lambda detections: sorted(map(tuple, detections.xyxy.tolist()))
