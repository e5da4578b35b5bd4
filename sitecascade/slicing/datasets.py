"""Training sets cut into tiles."""

import posixpath
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.slicing.grid import Grid, Overlap, compute_tile_grid


def slice_dataset(
    data: Dataset, tiles: str | Grid = (3, 2), overlap: Overlap = 0.2, *, ignore_fragments: bool = True
) -> Dataset:
    """Cut every image or frame into tiles, row by row. Pixels are decoded lazily.

    A box is clipped to each tile that contains its centre, and an ignore region to each tile that it overlaps.

    Parameters
    ----------
    data : Dataset
    tiles : (columns, rows), or text such as "3x2"
    overlap : float or (horizontal, vertical)
        The fraction of a tile that its neighbour also covers.
    ignore_fragments : bool, default True
        The part of an object in a tile that does not contain its centre is an ignore region. If False it is
        background, as in the slicing paper.

    Returns
    -------
    Dataset
        Separate images, without a video.

    Examples
    --------
    >>> data = Dataset([Sample("a.png", Detections([[10, 10, 120, 50]]), size=(200, 100))])
    >>> [tile.labels.column("ignore").tolist() for tile in slice_dataset(data, "2x1", overlap=0)]
    [[False], [True]]
    """
    reader = _CachedImageReader(data)
    samples = []
    for index, sample in enumerate(data):
        width, height = sample.size or reader.read_image(index).shape[1::-1]
        stem, suffix = posixpath.splitext(sample.name)
        if sample.frame is not None and not suffix:
            stem = f"{sample.frame:06d}"
        has_pixels = sample.read is not None or data.video is not None
        for number, tile in enumerate(compute_tile_grid((width, height), tiles, overlap), 1):
            left, top, right, bottom = tile.tolist()
            samples.append(
                Sample(
                    f"{stem}_tile{number}{suffix or '.jpg'}",
                    _crop_labels(sample.labels, tile, (width, height), ignore_fragments),
                    size=(right - left, bottom - top),
                    read=partial(reader.read_tile, index, left, top, right, bottom) if has_pixels else None,
                    splits=sample.splits,
                )
            )
    return Dataset(samples, data.class_names, category_ids=data.category_ids)


def _crop_labels(
    labels: Detections, tile: np.ndarray, image_size: tuple[int, int], ignore_fragments: bool
) -> Detections:
    # Half-open, so that a centre on the border of two tiles without overlap belongs to exactly one.
    centres = boxes.get_centres(boxes.clip_boxes(labels.xyxy, *image_size))
    contains_centre = ((centres >= tile[:2]) & (centres < tile[2:])).all(axis=1)
    clipped = boxes.clip_boxes(labels.xyxy - np.tile(tile[:2], 2), *boxes.get_sizes(tile))
    overlaps_tile = boxes.compute_areas(clipped) > 0
    if ignore_fragments and (is_fragment := overlaps_tile & ~contains_centre).any():
        labels = labels.replace(ignore=labels.column("ignore") | is_fragment)
    return labels.replace(xyxy=clipped)[np.where(labels.column("ignore"), overlaps_tile, contains_centre)]


class _CachedImageReader:
    """Keeps the last image and the decoder's position, so that reading the tiles in order decodes each image once."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._lock = threading.Lock()
        self._index = -1
        self._image = np.empty(0)
        self._iterator: Iterator[tuple[Sample, np.ndarray]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _CachedImageReader, (self._data,)

    def read_tile(self, index: int, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        return self.read_image(index)[top:bottom, left:right].copy()

    def read_image(self, index: int) -> np.ndarray:
        with self._lock:
            if index != self._index:
                iterator = self._iterator
                self._iterator = None  # an iterator that raises is exhausted
                if iterator is None or self._data.video is None or index < self._index:
                    iterator = self._data[index:].images()
                self._image = next(image for sample, image in iterator if sample is self._data[index])
                self._index = index
                self._iterator = iterator
            return self._image
