"""The validation sample in memory: images, and clips of video with the frames that initialise a pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sitecascade.core.dataset import Dataset, Frame
from sitecascade.search.config import SEARCH
from sitecascade.search.folds import mask_samples_with_objects
from sitecascade.search.validation_images import count_pixels, select_evenly

_SHRINK_FACTOR = 0.9


@dataclass(frozen=True, eq=False)
class DecodedVideo:
    """Some frames of a video, with their original numbers and times."""

    fps: float
    frames: list[Frame]

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.frames)


def load_clips(sets: Sequence[Dataset], count: int | None = None, split_count: int = 1) -> list[Dataset]:
    """Decode about `count` samples of `sets`: one data set for each clip, and one for the images of each set.

    By default, as many as the memory limit allows when `split_count` such samples are held together.
    """
    total = sum(map(len, sets))
    clips = []
    for data in filter(len, sets):
        weight = len(data) / total
        set_count = round(count * weight) if count else _count_affordable_samples(data, weight, split_count)
        clips += _decode_samples(_select_samples(data, max(set_count, 1)))
    return clips


def subsample_clips(clips: list[Dataset], fraction: float) -> list[Dataset]:
    """Select a `fraction` of the samples of `clips`, but at least `SEARCH.min_image_count`. No pixels are copied."""
    total = sum(map(len, clips))
    fraction = max(fraction, SEARCH.min_image_count / total)
    if fraction >= 1:
        return clips
    # Whole short clips are skipped, since a part of each would need as many warm-up frames as all of it.
    counts = np.diff(np.ceil(np.cumsum([0, *map(len, clips)]) * fraction)).astype(int)
    selected = [_select_samples(clip, count) for clip, count in zip(clips, counts.tolist(), strict=True) if count]
    if not any(mask_samples_with_objects(data).any() for data in selected):
        return clips
    return [clip for data in selected for clip in (_decode_samples(data) if data.video else [data])]


def _count_affordable_samples(data: Dataset, weight: float, split_count: int) -> int:
    pixel_count = count_pixels(data)
    if data.video is None:
        count = np.clip(SEARCH.max_image_pixels / pixel_count, SEARCH.min_image_count, SEARCH.max_image_count)
        return round(weight * count)
    max_frame_count = weight * SEARCH.max_video_pixels / split_count / pixel_count
    count = min(len(data), round(weight * SEARCH.max_labelled_frame_count))
    while count > weight * SEARCH.min_image_count and (
        sum(len(numbers) for _, numbers in _plan_clips(_select_samples(data, count))) > max_frame_count
    ):
        count = int(count * _SHRINK_FACTOR)
    return count


def _select_samples(data: Dataset, count: int) -> Dataset:
    """Select up to `count` samples: evenly spread images, or runs of frames around evenly spread objects."""
    if count >= len(data):
        return data
    has_objects = mask_samples_with_objects(data)
    if data.video is None:
        return data[select_evenly(has_objects, count)]
    step = np.median(np.diff([sample.frame or 0 for sample in data]))
    run_count = int(np.clip(count * step // SEARCH.clip_frame_count, 1, count))
    length = count // run_count
    anchors = np.flatnonzero(has_objects) if has_objects.any() else np.arange(len(data))
    centres = anchors[(2 * np.arange(run_count) + 1) * len(anchors) // (2 * run_count)]
    starts = np.clip(centres - length // 2, 0, len(data) - length)
    return data[np.unique(starts[:, None] + np.arange(length))]


def _plan_clips(data: Dataset) -> list[tuple[np.ndarray, list[int]]]:
    """Return the sample indices and the frame numbers of each clip. A long gap starts a new clip."""
    assert data.video is not None
    sparse_count = SEARCH.sparse_warm_up_frame_count
    sparse_offsets = np.linspace(0, SEARCH.warm_up_seconds * data.video.fps, sparse_count + 1).astype(int)
    numbers = np.array([sample.frame or 0 for sample in data])
    plan = []
    for indices in np.split(np.arange(len(data)), 1 + np.flatnonzero(np.diff(numbers) > SEARCH.max_gap_frame_count)):
        start = numbers[indices[0]] - SEARCH.dense_warm_up_frame_count
        needed = np.union1d(start - sparse_offsets, np.arange(start, numbers[indices[-1]] + 1))
        plan.append((indices, needed[needed > 0].tolist()))
    return plan


def _decode_samples(data: Dataset) -> list[Dataset]:
    if data.video is None:
        samples = [replace(sample, read=partial(np.asarray, image)) for sample, image in data.images()]
        return [replace(data, samples=samples)]
    plan = _plan_clips(data)
    needed = {number for _, numbers in plan for number in numbers}
    frames = {frame.number: frame for _, frame in data.frames() if frame.number in needed}
    return [
        replace(
            data,
            samples=[replace(sample, read=None) for sample in data[indices]],
            video=DecodedVideo(data.video.fps, [frames[number] for number in numbers if number in frames]),
        )
        for indices, numbers in plan
    ]
