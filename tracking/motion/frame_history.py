"""Change evidence for time-lapse: the difference from the most similar of a few earlier frames.

A background model cannot follow a scene whose illumination changes between any two frames. Local contrast
normalisation removes most of the illumination, and the minimum over several frames removes the rest where one of them
was lit alike.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.downsampling import downsample_2x
from sitecascade.core.images import as_bgr

MIN_TIME_LAPSE_INTERVAL_SECONDS = 2.5  # between frames; from here on, neither MOG2 nor a track carries over


@dataclass(frozen=True)
class FrameHistoryConfig:
    """Tuned values of the change evidence. Pixels are those of the images given to `FrameHistory.update`."""

    reference_count: int = 4
    min_age_seconds: float = 60.0  # of a reference, and between two; an object that has not left shows no change
    normalisation_window_pixels: int = 11
    noise_variance: float = 36.0  # in squared grey levels; keeps flat areas from being amplified
    pooling_window_pixels: int = 3
    alignment_window_pixels: int = 256
    min_alignment_response: float = 0.1  # of the phase correlation; unrelated views reach half of it
    luma_gain: float = 50.0  # from standard deviations to bytes
    chroma_gain: float = 100.0


HISTORY = FrameHistoryConfig()


class FrameHistory:
    """The last few frames of one camera, in memory that does not grow.

    `is_aligned` says whether the last frame could be aligned with a reference, so that both show the same view.
    """

    def __init__(self) -> None:
        self.is_aligned = False
        self._references: deque[tuple[float, np.ndarray]] = deque(maxlen=HISTORY.reference_count + 1)

    def update(self, image: np.ndarray, time: float) -> np.ndarray | None:
        """Add the (height, width, 3) BGR frame at `time` seconds.

        Returns the (height, width, 2) uint8 change of chroma and of luma, or None for the first frame.
        """
        current = _normalise_contrast(image)
        if self._references and self._references[0][1].shape != current.shape:
            self._references.clear()
        is_old = [time - reference_time >= HISTORY.min_age_seconds for reference_time, _ in self._references]
        references = [reference for _, reference in self._references][: max(sum(is_old), 1)]
        if all(is_old):
            self._references.append((time, current))
        references = references[-HISTORY.reference_count :]
        aligned = [_align_reference(reference, current) for reference in references]
        self.is_aligned = any(after is not before for before, after in zip(references, aligned, strict=True))
        return _compute_change(current, aligned) if aligned else None


def is_time_lapse(dataset: Dataset) -> bool:
    """Return whether `dataset` is a video with at least `MIN_TIME_LAPSE_INTERVAL_SECONDS` between its frames."""
    return dataset.video is not None and dataset.video.fps * MIN_TIME_LAPSE_INTERVAL_SECONDS <= 1


def replay_time_lapse(dataset: Dataset, octave: int) -> Iterator[tuple[Sample, np.ndarray, np.ndarray | None]]:
    """Yield each sample of a video data set with its frame, and its change planes at the cells of `octave`."""
    assert dataset.video is not None
    history = FrameHistory()
    warm_up_frames = (HISTORY.reference_count + 1) * (1 + HISTORY.min_age_seconds * dataset.video.fps)
    next_index = 0
    for sample, frame in dataset.frames():
        if (dataset[next_index].frame or 0) - frame.number > warm_up_frames:
            continue
        image = as_bgr(frame.image)
        for _ in range(octave + 1):
            image = downsample_2x(image)
        change = history.update(image, frame.time)
        if sample is not None:
            next_index += 1
            yield sample, frame.image, change


def _normalise_contrast(image: np.ndarray) -> np.ndarray:
    """Return YCrCb as float32, less its local mean and divided by the local standard deviation of luma."""
    window = (HISTORY.normalisation_window_pixels,) * 2
    centred = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb).astype(np.float32)
    centred -= cv2.blur(centred, window)
    deviation = cv2.sqrt(cv2.blur(np.square(centred[..., 0]), window) + HISTORY.noise_variance)
    return cv2.divide(centred, cv2.merge([deviation] * 3))


def _compute_change(current: np.ndarray, references: list[np.ndarray]) -> np.ndarray:
    to_planes = np.array([[0, HISTORY.chroma_gain, HISTORY.chroma_gain], [HISTORY.luma_gain, 0, 0]], np.float32)
    change = np.full((*current.shape[:2], 2), 255, np.uint8)
    for reference in references:
        difference = cv2.absdiff(current, reference)
        planes = cv2.convertScaleAbs(cv2.transform(difference, to_planes))
        np.minimum(change, cv2.blur(planes, (HISTORY.pooling_window_pixels,) * 2), out=change)
    return change


def _align_reference(reference: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Shift `reference` onto `current`, by phase correlation of their central parts; on failure, return it."""
    size = HISTORY.alignment_window_pixels
    top, left = (max(length - size, 0) // 2 for length in current.shape[:2])
    crops = (image[top : top + size, left : left + size, 0].copy() for image in (reference, current))
    shift, response = cv2.phaseCorrelate(*crops)
    if not response >= HISTORY.min_alignment_response:
        return reference
    return cv2.warpAffine(reference, np.c_[np.eye(2), shift], current.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
