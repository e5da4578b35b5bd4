import pickle

import numpy as np

from sitecascade import Dataset, Detections, Frame, Sample
from sitecascade.slicing.datasets import slice_dataset

IMAGE = np.random.default_rng(0).integers(256, size=(100, 180, 3), dtype=np.uint8)


class Clip:
    fps = 25.0
    decoded_count = 0

    def __iter__(self):
        for number in range(1, 7):
            self.decoded_count += 1
            yield Frame(IMAGE + np.uint8(number), number, number / self.fps)


def test_a_box_belongs_clipped_to_each_tile_that_holds_its_centre():
    labels = Detections([[50, 10, 104, 30], [70, 40, 110, 60], [95, 70, 150, 90]], class_id=[0, 1, 2])
    left, right = slice_dataset(
        Dataset([Sample("a.png", labels, size=(180, 100))], ("a", "b", "c")), "2x1", ignore_fragments=False
    )
    assert left.labels == Detections([[50, 10, 100, 30], [70, 40, 100, 60]], class_id=[0, 1])
    assert right.labels == Detections([[0, 40, 30, 60], [15, 70, 70, 90]], class_id=[1, 2])
    assert (left.name, right.name, left.size, left.read) == ("a_tile1.png", "a_tile2.png", (100, 100), None)


def test_a_centre_on_a_border_counts_once_and_an_ignore_region_in_every_tile_it_overlaps():
    labels = Detections([[80, 10, 100, 30], [10, 50, 100, 90]], ignore=[False, True])
    tiles = slice_dataset(
        Dataset([Sample("a.png", labels, size=(180, 100))]), (2, 1), overlap=0, ignore_fragments=False
    )
    assert [tile.labels.ignore.tolist() for tile in tiles] == [[True], [False, True]]


def test_pixels_match_and_an_unknown_size_is_read():
    tiles = slice_dataset(Dataset([Sample("a.png", Detections(), read=IMAGE.copy)]), (2, 1))
    first, second = (image for _, image in pickle.loads(pickle.dumps(tiles)).images())
    assert np.array_equal(first, IMAGE[:, :100]) and np.array_equal(second, IMAGE[:, 80:])


def test_a_video_is_decoded_once_in_order_and_can_be_read_out_of_order():
    clip = Clip()
    tiles = slice_dataset(Dataset([Sample(str(n), Detections(), n, (180, 100)) for n in (2, 5)], video=clip), (2, 1))
    images = [image for _, image in tiles.images()]
    assert clip.decoded_count == 5
    assert np.array_equal(images[3], IMAGE[:, 80:] + np.uint8(5))
    assert np.array_equal(tiles[0].read(), IMAGE[:, :100] + np.uint8(2))
    assert len({tile.name for tile in tiles}) == 4


def test_the_parts_of_an_object_in_other_tiles_are_ignore_regions():
    data = Dataset([Sample("a.png", Detections([[20, 50, 580, 150]]), size=(600, 200))])
    assert [tile.labels for tile in slice_dataset(data, "3x1", overlap=0)] == [
        Detections([[20, 50, 200, 150]], ignore=[True]),
        Detections([[0, 50, 200, 150]]),
        Detections([[0, 50, 180, 150]], ignore=[True]),
    ]
