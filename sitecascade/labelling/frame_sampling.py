"""Selects the frames of a video that are most useful to label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import UNNAMED_CLASS, Dataset, Sample, Video
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_class_names, get_min_confidence
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.io.labels.annotation_builder import format_frame_name
from sitecascade.io.labels.export import export_dataset
from sitecascade.io.labels.frame_names import format_frame_file_name
from sitecascade.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class FrameSamplingConfig:
    """Tuned values of `sample_frames`."""

    grid_size: tuple[int, int] = (16, 9)  # columns and rows of image cells
    cell_pixels: int = 12  # side of a cell in the thumbnail
    min_candidate_count: int = 500  # up to twice as many are held, however long the video is
    background_frame_count: int = 50
    foreground_threshold_levels: int = 20
    warm_up_seconds: float = 1.0  # until then, training has no background model
    uncertain_confidence_fraction: float = 0.5  # of the operating point; weaker detections are dropped
    brightness_bins_per_log_unit: float = 5.0
    position_weight: float = 1.0
    colour_weight: float = 0.3
    brightness_weight: float = 0.3
    uncertainty_weight: float = 1.0


_CONFIG = FrameSamplingConfig()


class _Candidate(NamedTuple):
    number: int
    time: float
    size: tuple[int, int]
    thumbnail: np.ndarray
    detections: Detections


def sample_frames(
    video: Video,
    count: int,
    detector: Detector | None = None,
    *,
    frames: tuple[int, int] | None = None,
    progress: Callable[[str, int, int | None], None] = lambda label, done, total: None,
) -> Dataset:
    """Select the `count` frames that together cover the most variety.

    Frames are chosen greedily for foreground in new positions and colours, for new brightness levels, for distance in
    time and, with a `detector`, for detections near its operating point.

    Parameters
    ----------
    video : Video
    count : int
    detector : Detector, optional
        Its detections become the labels. Without one, the frames have no boxes.
    frames : (first, last), optional
        The frame numbers to choose from, from 1 and inclusive.
    progress : callable, optional
        Called with a description, the current frame number and the total, if known.

    Returns
    -------
    Dataset
        The selected frames in order, with `video`.

    Examples
    --------
    >>> [sample.frame for sample in sample_frames(read_video("site.mp4"), 3)]  # doctest: +SKIP
    [13, 250, 641]
    """
    if count < 1:
        raise InputError(f"the number of frames must be 1 or more, not {count}")
    threshold = 0.0
    pipeline = None
    if detector is not None:
        threshold = get_min_confidence(detector) or 0.5
        pipeline = Pipeline(detector, video.fps, min_confidence=_CONFIG.uncertain_confidence_fraction * threshold)
    first, last = frames or (1, None)
    candidates: list[_Candidate] = []
    step = 1
    for frame in video:
        progress("Scanning frames", frame.number, last or getattr(video, "frame_count_hint", None))
        detections = pipeline.update(frame.image, frame.time).detections if pipeline else Detections()
        if frame.number >= first and (frame.number - first) % step == 0:
            size = frame.image.shape[1], frame.image.shape[0]
            candidates.append(_Candidate(frame.number, frame.time, size, _create_thumbnail(frame.image), detections))
        if len(candidates) == 2 * max(_CONFIG.min_candidate_count, count):
            candidates = candidates[::2]
            step *= 2
        if frame.number == last:
            break
    if not candidates:
        raise InputError(f"the video ends before frame {first}")
    times = np.array([candidate.time for candidate in candidates])
    indices = sorted(_select_greedily(_compute_features(candidates, threshold), times, count))
    samples = [
        Sample(format_frame_name(number), detections[detections.confidence >= threshold], number, size)
        for number, _, size, _, detections in (candidates[index] for index in indices)
    ]
    class_names = get_class_names(detector) if detector is not None else ()
    return Dataset(samples, class_names or (UNNAMED_CLASS,), video)


def save_frames(data: Dataset, output_directory: PathLike, format: str, video_name: str = "video") -> None:
    """Write the frames of `data` as images named `VIDEO_NAME_000012.jpg`, with label files for a labelling tool.

    The names, and a manifest in the directory, let `load_dataset` return the finished labels to their video.
    """
    samples = [
        # Confidences are dropped: once checked, the boxes are ground truth.
        replace(
            sample,
            name=format_frame_file_name(video_name, sample.frame or 0),
            labels=sample.labels.replace(confidence=None),
        )
        for sample in data
    ]
    export_dataset({"": replace(data, samples=samples)}, Path(output_directory), format, is_labelled=False)


def _create_thumbnail(image: np.ndarray) -> np.ndarray:
    width, height = (cell_count * _CONFIG.cell_pixels for cell_count in _CONFIG.grid_size)
    # INTER_AREA is fast only for integer factors.
    return cv2.resize(cv2.resize(image, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)


def _compute_features(candidates: list[_Candidate], threshold: float) -> np.ndarray:
    """Non-negative histograms of each candidate, of shape (candidate count, feature count)."""
    column_count, row_count = _CONFIG.grid_size
    cell = _CONFIG.cell_pixels
    brightness = np.array([candidate.thumbnail.mean() + 1 for candidate in candidates])
    gains = np.median(brightness) / brightness
    images = [cv2.convertScaleAbs(one.thumbnail, alpha=gain) for one, gain in zip(candidates, gains, strict=True)]
    background = np.median(images[:: len(images) // _CONFIG.background_frame_count + 1], axis=0).astype(np.uint8)
    positions = []
    colours = []
    for image in images:
        foreground = cv2.absdiff(image, background).max(axis=2) > _CONFIG.foreground_threshold_levels
        # Counts saturate, so that a large object does not outweigh several small ones.
        positions.append(
            np.minimum(foreground.reshape(row_count, cell, column_count, cell).sum(axis=(1, 3)), cell).ravel()
        )
        colour_bins = (image[foreground] // 64 @ (16, 4, 1)).astype(np.int64)  # 4 levels per channel
        colours.append(np.minimum(np.bincount(colour_bins, minlength=64), cell))
    brightness_bins = np.rint(_CONFIG.brightness_bins_per_log_unit * np.log(brightness)).astype(int)
    groups = [
        (_CONFIG.position_weight, np.array(positions)),
        (_CONFIG.colour_weight, np.array(colours)),
        (_CONFIG.brightness_weight, np.eye(32)[brightness_bins]),
        (_CONFIG.uncertainty_weight, np.array([_compute_uncertainty(one, threshold) for one in candidates])),
    ]
    # Scaled so that the mean gain of a frame from each group equals the group's weight.
    scaled = [group * (weight / max(np.sqrt(group).sum(axis=1).mean(), 1)) ** 2 for weight, group in groups]
    return np.hstack(scaled).astype(np.float32)


def _compute_uncertainty(candidate: _Candidate, threshold: float) -> np.ndarray:
    """Per cell, the sum over detections of 1 at the operating point, falling to 0 at confidence 0 and 1."""
    detections = candidate.detections
    uncertainty = np.interp(detections.confidence, [0, threshold, 1], [0, 1, 0])
    x, y = (boxes.get_centres(detections.xyxy) / candidate.size).T
    return np.histogram2d(x, y, _CONFIG.grid_size, [(0, 1), (0, 1)], weights=uncertainty)[0].ravel()


def _select_greedily(features: np.ndarray, times: np.ndarray, count: int) -> list[int]:
    """Greedily maximise the submodular objective `sqrt(features[selected].sum(axis=0)).sum()`.

    The gain of a frame is discounted during the warm-up and near a selected frame, whose objects it repeats.
    """
    selected: list[int] = []
    coverage = np.zeros(features.shape[1], features.dtype)
    spacing_seconds = max((times[-1] - times[0]) / count, 1e-3)
    discounts = np.minimum((times + 1e-3) / _CONFIG.warm_up_seconds, 1)
    for _ in range(min(count, len(features))):
        gains = (np.sqrt(coverage + features) - np.sqrt(coverage)).sum(axis=1) * discounts
        gains[selected] = -np.inf
        selected.append(int(gains.argmax()))
        coverage += features[selected[-1]]
        discounts = np.minimum(discounts, np.abs(times - times[selected[-1]]) / spacing_seconds)
    return selected
