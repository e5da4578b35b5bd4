import numpy as np

from sitecascade import Detections
from sitecascade.report.tiles import draw_merging, draw_tiles
from sitecascade.slicing.tiled import Trace

IMAGE = np.zeros((200, 360, 3), np.uint8)
TILES = np.array([[0, 0, 200, 200], [160, 0, 360, 200]])


def test_tiles_are_outlined_on_a_copy():
    columns = np.flatnonzero(draw_tiles(IMAGE, TILES)[100].any(axis=1))
    distance = np.abs(columns[:, None] - [0, 160, 200, 360])
    assert distance.min(axis=1).max() <= 5 and distance.min(axis=0).max() <= 3
    assert not IMAGE.any()


def test_fragments_show_before_merging_and_not_after():
    parts = [Detections([[120, 50, 199, 150]]), Detections([[0, 50, 100, 150]])]
    row = draw_merging(IMAGE, Trace(TILES, parts, Detections([[120, 50, 260, 150]])))[100].any(axis=1)
    assert np.flatnonzero(row[364:724]).tolist() == [120, 160, 199, 260]
    assert np.flatnonzero(row[728:]).tolist() == [120, 260]
