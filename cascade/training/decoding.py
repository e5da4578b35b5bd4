"""Decoding of a data set's samples, with the motion evidence that a pipeline would compute for them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.model.size_prior import MIN_SCALE_PIXELS, compute_scales
from sitecascade.cascade.training.audit import find_unusable_boxes
from sitecascade.cascade.training.config import IMAGES
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.cascade.training.unlabelled_frames import UnlabelledSample, find_changed_boxes
from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.downsampling import downsample_2x
from sitecascade.features.pyramid import Pyramid
from sitecascade.tracking.motion.background import compute_difference
from sitecascade.tracking.motion.frame_history import is_time_lapse, replay_time_lapse
from sitecascade.tracking.motion.front_end import MotionFrontEnd

log = logging.getLogger(__name__)


class DecodedSample(NamedTuple):
    """A sample, its pixels and, for a frame, its background and motion regions or its change planes."""

    sample: Sample
    pyramid: Pyramid
    background: np.ndarray | None = None
    regions: np.ndarray | None = None
    change: np.ndarray | None = None


def decode_samples(dataset: Dataset, octave: int, min_scale: float, uses_history: bool) -> Iterator[DecodedSample]:
    """Yield each sample. A video whose kind of motion evidence is not the model's is decoded without any."""
    if dataset.video is None or is_time_lapse(dataset) != uses_history:
        for sample, image in dataset.images():
            yield DecodedSample(sample, Pyramid(image, "hsv"))
    elif uses_history:
        for sample, image, change in replay_time_lapse(dataset, octave):
            if isinstance(sample, UnlabelledSample):
                cell_pixels = 2 << octave
                xyxy = np.array([[0, 0, *image.shape[1::-1]]], np.float64)
                if change is not None:
                    xyxy = cell_pixels * find_changed_boxes(change, min_scale / cell_pixels)
                sample = replace(sample, labels=Detections(xyxy, ignore=np.ones(len(xyxy), bool)))
            yield DecodedSample(sample, Pyramid(image, "hsv"), change=change)
    else:
        yield from _decode_video(dataset, dataset.video.fps, octave, min_scale)


def create_labelled_image(decoded: DecodedSample, octave: int, view: int | None) -> LabelledImage:
    """Downsample a sample and its labels `octave` times."""
    labels = _clean_labels(decoded.sample, decoded.pyramid.width, decoded.pyramid.height)
    labels = labels.replace(xyxy=labels.xyxy / 2**octave)
    is_labelled = not isinstance(decoded.sample, UnlabelledSample)
    labelled = LabelledImage(
        decoded.pyramid.get_image(octave), labels, view, motion=decoded.change, is_labelled=is_labelled
    )
    if decoded.background is None or decoded.regions is None:
        return labelled
    return attach_background(labelled, decoded.background, decoded.regions)


def attach_background(labelled: LabelledImage, background: np.ndarray, regions: np.ndarray) -> LabelledImage:
    """Add motion evidence. An object outside `regions` gets a region of its own, as its track would give it."""
    xyxy = labelled.labels.xyxy
    covered_areas = boxes.compute_intersections(xyxy, regions).max(axis=1, initial=0)
    is_covered = covered_areas > IMAGES.min_region_cover_fraction * boxes.compute_areas(xyxy)
    motion = compute_difference(downsample_2x(labelled.image), background)
    return replace(labelled, background=background, motion=motion, regions=np.vstack([regions, xyxy[~is_covered]]))


def _clean_labels(sample: Sample, width: int, height: int) -> Detections:
    """Clip the boxes, drop duplicates, ignore unusable boxes, and enlarge those just below the scanned scales."""
    labels = sample.labels
    ignore = labels.column("ignore").copy()
    for index, reason in find_unusable_boxes(labels, (width, height)):
        log.warning("%s: the box %s is %s, and is ignored", sample.name, labels.xyxy[index].round(1).tolist(), reason)
        ignore[index] = True
    xyxy = boxes.clip_boxes(labels.xyxy, width, height)
    is_small = ~ignore & (compute_scales(xyxy) < MIN_SCALE_PIXELS)
    small = xyxy[is_small]
    enlarged_sizes = boxes.get_sizes(small) * MIN_SCALE_PIXELS / compute_scales(small)[:, None]
    xyxy[is_small] = boxes.from_centres(boxes.get_centres(small), enlarged_sizes)
    _, first_indices = np.unique(np.c_[xyxy, labels.class_id, ignore], axis=0, return_index=True)
    is_used = np.isin(np.arange(len(xyxy)), first_indices) & (boxes.compute_areas(xyxy) > 0)
    return Detections(xyxy, class_id=labels.class_id, ignore=ignore)[is_used]


def _decode_video(dataset: Dataset, fps: float, octave: int, min_scale: float) -> Iterator[DecodedSample]:
    def predict_boxes(frame_number: int, next_index: int) -> np.ndarray:
        adjacent = dataset.samples[max(next_index - 1, 0) : next_index + 1]
        window = IMAGES.stationary_window_seconds
        return _select_stationary_boxes(
            [sample.labels.xyxy for sample in adjacent if abs((sample.frame or 0) - frame_number) / fps < window]
        )

    front_end = MotionFrontEnd(min_scale, octave)
    for sample, image, motion in front_end.replay_video(dataset, predict_boxes):
        yield DecodedSample(sample, Pyramid(image, "hsv"), front_end.warp_background(), motion.regions / 2**octave)


def _select_stationary_boxes(adjacent: list[np.ndarray]) -> np.ndarray:
    """Return the boxes that are in the same position in the labelled frames before and after."""
    if len(adjacent) < 2 or not all(map(len, adjacent)):
        return np.empty((0, 4))
    return adjacent[1][boxes.compute_iou(adjacent[1], adjacent[0]).max(axis=1) > IMAGES.stationary_iou]
