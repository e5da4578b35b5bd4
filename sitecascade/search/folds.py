"""Cross-validation folds that never put neighbouring images on both sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError

GAP_SECONDS = 1.0  # of video on each side of a validation block that are not trained on


class Split(NamedTuple):
    training: list[Dataset]
    validation: list[Dataset]


def split_into_folds(sets: Sequence[Dataset], count: int) -> list[Split]:
    """Cut each set into `count` consecutive blocks; a fold validates on one block of each, and trains on the others.

    Training omits the frames within `GAP_SECONDS` of the block and, since images are often exported frames, the
    images next to it.
    """
    if not isinstance(count, int | np.integer) or count < 2:
        raise InputError(f"a search needs at least 2 folds, not {count!r}")
    splits = [Split([], []) for _ in range(count)]
    for data in sets:
        positions = np.array([(sample.frame if data.video else None) or i for i, sample in enumerate(data)])
        blocks = _assign_blocks(data, count)
        gap = max(GAP_SECONDS * data.video.fps, 1) if data.video else 1
        for block, split in enumerate(splits):
            held_out = np.r_[-np.inf, positions[blocks == block], np.inf]
            after = np.searchsorted(held_out, positions)
            distances = np.minimum(held_out[after] - positions, positions - held_out[after - 1])
            for part, mask in zip(split, (distances > gap, distances == 0), strict=True):
                if mask.any():
                    part.append(data[mask])
    if not all(any(mask_samples_with_objects(data).any() for data in part) for split in splits for part in split):
        raise InputError(f"too few labelled images for {count} separated folds; give a validation set instead")
    return splits


def mask_samples_with_objects(data: Dataset) -> np.ndarray:
    """Return a mask of the samples that have a box which is not ignored."""
    return np.array([not sample.labels.column("ignore").all() for sample in data], bool)


def _assign_blocks(data: Dataset, count: int) -> np.ndarray:
    """Return the block of each sample, with equal numbers of images with objects and, outside video, without."""

    def distribute(mask: np.ndarray) -> np.ndarray:
        return np.maximum(np.cumsum(mask) - 1, 0) * count // max(mask.sum(), 1)

    has_objects = mask_samples_with_objects(data)
    if data.video and has_objects.any():
        return distribute(has_objects)
    return np.where(has_objects, distribute(has_objects), distribute(~has_objects))
